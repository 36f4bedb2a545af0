/* Opens a recording, and tells a file that is not one from one that is damaged. */
#include "cli/common/message.h"
#include "cli/recording/reader_state.h"

#include <endian.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* The start of every SQLite file. Numbers are big-endian. */
struct header {
    char magic[16];
    uint16_t page_bytes;
    uint8_t write_version, read_version;
    uint32_t unused[2];
    uint32_t page_count;
    uint32_t also_unused[7];
    uint32_t user_version;
    uint32_t vacuum_mode;
    uint32_t application_id;
};
_Static_assert(offsetof(struct header, application_id) == 68, "as SQLite's file format has it");
enum { LOGGED_VERSION = 2 };

static bool is_readable_file(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        gh_say("cannot open the recording %s: %s", path, strerror(errno));
    else if (!S_ISREG(status.st_mode))
        gh_say("%s is not a recording: it is %s", path,
               S_ISDIR(status.st_mode) ? "a directory" : "not a regular file; save it to one first");
    else
        return true;
    return false;
}

static bool has_log(const struct gh_database *database) {
    return access(sqlite3_filename_wal(sqlite3_db_filename(database->handle, "main")), F_OK) == 0;
}

/* Read through SQLite's descriptor: closing another would drop the locks that this process has on the file.
 * No query has run yet, so a foreign database is never written to. */
static bool check_header(struct gh_recording *recording, struct header *header) {
    const char *path = recording->path;
    sqlite3_file *file = NULL;
    sqlite3_int64 file_bytes = 0;
    sqlite3_file_control(recording->database.handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    int code = file->pMethods->xRead(file, header, sizeof *header, 0);
    if (code == SQLITE_OK || code == SQLITE_IOERR_SHORT_READ)
        code = file->pMethods->xFileSize(file, &file_bytes);
    bool is_sqlite = memcmp(header->magic, "SQLite format 3", sizeof header->magic) == 0;
    bool has_header = file_bytes >= (sqlite3_int64)sizeof *header;
    sqlite3_int64 whole_bytes = (sqlite3_int64)be32toh(header->page_count) * be16toh(header->page_bytes);

    if (code != SQLITE_OK)
        gh_say("cannot read the recording %s: %s", path, strerror(errno));
    else if (file_bytes == 0)
        gh_say("%s is empty, not a recording; `glassheap run` or `glassheap record` makes one", path);
    else if (!is_sqlite || (has_header && be32toh(header->application_id) != GH_RECORDING_APPLICATION_ID))
        gh_say("%s is not a glassheap recording; `glassheap run` or `glassheap record` makes one", path);
    else if (be32toh(header->user_version) > GH_RECORDING_FORMAT)
        gh_say(
            "%s is in format %u, from a newer glassheap; version %s reads up to format %d. Upgrade glassheap",
            path, be32toh(header->user_version), GH_VERSION, GH_RECORDING_FORMAT);
    else if (!has_header || (file_bytes < whole_bytes && !has_log(&recording->database)))
        gh_say("the recording %s is truncated: it ends after %lld bytes; copy it again", path, file_bytes);
    else
        return true;
    return false;
}

static void prepare_for_reading(struct gh_recording *recording, const struct header *header) {
    struct gh_database *database = &recording->database;
    bool is_logged = header->read_version == LOGGED_VERSION;
    /* With no log there is no writer, and SQLite must not need to make one: the folder may be read-only. */
    if (is_logged && !has_log(database)) {
        gh_database_close(database);
        gh_database_open(database, recording->path, "mode=ro&immutable=1");
    }
    uint64_t format = be32toh(header->user_version);
    /* A private copy does not change, does not hold up the writer's log, and can be upgraded. */
    if (is_logged || format < GH_RECORDING_FORMAT)
        gh_database_move_to_memory(database);
    gh_database_distrust(database);
    gh_schema_upgrade(database, format);
}

static struct gh_recording *new_recording(const char *path) {
    struct gh_recording *recording = xcalloc(1, sizeof *recording);
    recording->path = xstrdup(path);
    return recording;
}

/* Closes it and gives NULL on failure. */
static struct gh_recording *begin_reading(struct gh_recording *recording) {
    struct gh_database *database = &recording->database;
    struct gh_recording_info *info = &recording->info;
    gh_database_execute(database, "PRAGMA query_only = ON; BEGIN");
    gh_database_get(gh_database_select(database, &gh_recording_table, "", 0, 0), NULL, info);
    if (info->version == NULL || info->command == NULL || info->host == NULL)
        gh_database_check(database, SQLITE_CORRUPT);
    if (gh_recording_check(recording))
        return recording;
    gh_recording_close(recording);
    return NULL;
}

struct gh_recording *gh_recording_open(const char *path) {
    if (!is_readable_file(path))
        return NULL;
    struct gh_recording *recording = new_recording(path);
    /* For writing where that is allowed, so that the log of a recorder that was killed gets folded in. */
    gh_database_open(&recording->database, path, "mode=rw");
    struct header header = {0};
    if (gh_recording_check(recording) && check_header(recording, &header)) {
        prepare_for_reading(recording, &header);
        return begin_reading(recording);
    }
    gh_recording_close(recording);
    return NULL;
}

struct gh_recording *gh_recording_take_over(struct gh_database *database, const char *path) {
    /* The program may have removed the file, and its user must hear of that. */
    int has_moved = true;
    if (database->error == 0)
        sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (has_moved) {
        gh_database_close(database);
        return gh_recording_open(path);
    }
    struct gh_recording *recording = new_recording(path);
    recording->database = *database;
    *database = (struct gh_database){0};
    return begin_reading(recording);
}

const char *gh_recording_path(const struct gh_recording *recording) {
    return recording->path;
}

void gh_recording_close(struct gh_recording *recording) {
    if (recording == NULL)
        return;
    gh_database_close(&recording->database);
    for (size_t i = 0; i < recording->list_count; i++)
        free(recording->lists[i]);
    free(recording->lists);
    for (size_t i = 0; i < GH_KEPT_SNAPSHOTS; i++)
        gh_recording_free_snapshot(recording->kept[i].snapshot);
    free(recording->frames);
    if (recording->stacks != NULL)
        htab_delete(recording->stacks);
    free(recording->path);
    free(recording);
}

bool gh_recording_check(struct gh_recording *recording) {
    int error = recording->database.error;
    if (error == 0 || recording->damage_said)
        return error == 0;
    recording->damage_said = true;
    const char *problem = gh_database_problem(&recording->database);
    if (error == SQLITE_CORRUPT || error == SQLITE_NOTADB || error == SQLITE_ERROR)
        gh_say("the recording %s is damaged: %s; copy it again, or try sqlite3's .recover", recording->path,
               problem);
    else
        gh_say("cannot read the recording %s: %s", recording->path, problem);
    return false;
}

bool gh_recording_is_damaged(const struct gh_recording *recording) {
    return recording->database.error != 0;
}

const struct gh_recording_info *gh_recording_info(const struct gh_recording *recording) {
    return &recording->info;
}
