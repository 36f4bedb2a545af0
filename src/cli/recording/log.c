/* The write-ahead log: when it is folded into the file, when that waits for the disk, and what bounds it.
 *
 * A short run must not pay for the disk, so in its first seconds nothing is synced and each commit is folded
 * in at once. From then on SQLite syncs around each folding, which keeps the file whole through a loss of
 * power, and foldings are rare, since the program may be waiting for the recorder. */
#include "cli/common/message.h"
#include "cli/recording/writer_state.h"

enum { UNSYNCED_MS = 5000, FOLD_MS = 10000, FULL_PAGES = 4096 };

static int note_pages(void *log, sqlite3 *handle, const char *name, int pages) {
    (void)handle, (void)name;
    ((struct gh_writer_log *)log)->pages = pages;
    return SQLITE_OK;
}

void gh_writer_start_log(struct gh_writer *writer) {
    gh_database_execute(&writer->database,
                        "PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 4194304; BEGIN IMMEDIATE");
    if (writer->database.error == 0)
        sqlite3_wal_hook(writer->database.handle, note_pages, &writer->log);
}

/* True if a reader still needs the file as it was, so that some of the log must stay. */
static bool fold_is_blocked(const struct gh_database *database) {
    int pages = 0, folded = 0;
    int code = sqlite3_wal_checkpoint_v2(database->handle, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages, &folded);
    return code == SQLITE_OK && folded < pages;
}

/* The open transaction then holds each page once, however often it changes, so the log grows no further than
 * by the size of the file. Our own connection cannot fold meanwhile. */
static bool must_hold(struct gh_writer *writer) {
    struct gh_writer_log *log = &writer->log;
    if (!log->is_held || writer->info.finished)
        return false;
    if (log->prober.handle == NULL) {
        gh_database_open(&log->prober, writer->path, "mode=rw");
        gh_database_execute(&log->prober, "PRAGMA schema_version");
    }
    if (log->prober.error != 0 || !fold_is_blocked(&log->prober))
        return false;
    if (!log->hold_said)
        gh_say("another process keeps a transaction open on %s; new readings show once it ends that",
               writer->path);
    log->hold_said = true;
    return true;
}

void gh_writer_commit_log(struct gh_writer *writer, uint64_t time_ms) {
    struct gh_database *database = &writer->database;
    struct gh_writer_log *log = &writer->log;
    if (must_hold(writer))
        return;
    gh_database_close(&log->prober);
    gh_database_execute(database, "COMMIT");
    bool is_due = !log->is_synced || log->pages >= FULL_PAGES || time_ms >= log->folded_ms + FOLD_MS;
    if (!log->is_synced && time_ms >= UNSYNCED_MS) {
        gh_database_execute(database, "PRAGMA synchronous = NORMAL");
        log->is_synced = true;
    }
    if (is_due && database->error == 0) {
        log->is_held = fold_is_blocked(database) && log->pages >= FULL_PAGES;
        log->folded_ms = time_ms;
    }
    gh_database_execute(database, "BEGIN IMMEDIATE");
}
