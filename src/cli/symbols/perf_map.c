#include "cli/symbols/perf_map.h"

#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/process.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    MOST_READ_BYTES = 256 << 20, /* of a longer file, the end is read */
    CHUNK_BYTES = 64 << 10,      /* a longer line is passed over */
    MOST_NAME_BYTES = 1024,
    MOST_MATCHES = 1 << 24,
};

/* ---- The file ---- */

/* The last number of a line of /proc/PID/status. */
static long last_number(const char *status, const char *key, long otherwise) {
    const char *line = strstr(status, key);
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
    return last ? strtol(last, NULL, 10) : otherwise;
}

static time_t start_time(const struct gh_process_status *process) {
    struct timespec up = {0};
    clock_gettime(CLOCK_BOOTTIME, &up);
    return time(NULL) - up.tv_sec + (time_t)(process->start_ticks / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* If /tmp is a link, it must not lead out of the process's root. */
static int open_tmp(int root) {
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int folder = openat(root, "tmp", (int)how.flags | O_NOFOLLOW);
    return folder >= 0 ? folder : (int)syscall(SYS_openat2, root, "tmp", &how, sizeof how);
}

static bool is_our_tmp(int folder) {
    struct stat theirs, ours;
    return fstat(folder, &theirs) == 0 && stat("/tmp", &ours) == 0 && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
}

bool gh_perf_map_open(struct gh_perf_map *map, pid_t pid, uid_t user, time_t since) {
    *map = (struct gh_perf_map){.folder = -1, .own_pid = pid, .user = user, .since = since};
    struct gh_process_status process;
    char *path = xasprintf("/proc/%d/root", pid), *status = gh_read_file(NULL, "/proc/%d/status", pid);
    int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool lives = root >= 0 && status && gh_process_status(pid, &process);
    if (lives) {
        map->folder = open_tmp(root);
        map->own_pid = map->folder >= 0 ? (pid_t)last_number(status, "\nNSpid:", pid) : 0;
        map->user = (uid_t)last_number(status, "\nUid:", user);
        map->since = start_time(&process);
    }
    if (map->folder >= 0 && is_our_tmp(map->folder)) {
        close(map->folder);
        map->folder = -1;
    }
    if (root >= 0)
        close(root);
    free(status);
    free(path);
    return lives;
}

void gh_perf_map_close(struct gh_perf_map *map) {
    if (map->folder >= 0)
        close(map->folder);
    *map = (struct gh_perf_map){.folder = -1};
}

struct place {
    int folder;
    char name[sizeof "/tmp/perf--2147483648.map"];
    struct stat status; /* zeroes if nothing is there */
};

static struct place look(const struct gh_perf_map *map) {
    struct place place = {.folder = map->folder >= 0 ? map->folder : AT_FDCWD};
    (void)snprintf(place.name, sizeof place.name, "%sperf-%d.map", map->folder >= 0 ? "" : "/tmp/",
                   map->own_pid);
    if (map->own_pid == 0 || fstatat(place.folder, place.name, &place.status, AT_SYMLINK_NOFOLLOW) != 0)
        place.status = (struct stat){0};
    return place;
}

bool gh_perf_map_changed(const struct gh_perf_map *map) {
    struct stat now = look(map).status;
    return now.st_ino != map->status.st_ino || now.st_size != map->status.st_size ||
           now.st_ctim.tv_sec != map->status.st_ctim.tv_sec ||
           now.st_ctim.tv_nsec != map->status.st_ctim.tv_nsec;
}

static bool is_trusted(const struct gh_perf_map *map, const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_nlink == 1 &&
           (status->st_uid == map->user || status->st_uid == 0) &&
           status->st_mtim.tv_sec + GH_CLOCK_SLACK_SECONDS >= map->since &&
           (map->until == 0 || status->st_mtim.tv_sec <= map->until + GH_CLOCK_SLACK_SECONDS);
}

/* Checked before, so that no device is opened, and after, since it may have been exchanged. */
static int open_trusted(struct gh_perf_map *map) {
    struct place place = look(map);
    map->status = place.status;
    if (!is_trusted(map, &place.status))
        return -1;
    int file = openat(place.folder, place.name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (file < 0 || (fstat(file, &map->status) == 0 && is_trusted(map, &map->status)))
        return file;
    close(file);
    return -1;
}

/* ---- Names ---- */

/* Takes ":12" off the end. */
static uint32_t cut_number(char *text) {
    char *colon = strrchr(text, ':');
    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")])
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* V8's "JS:*load /srv/app.js:12:5": a kind, a sign for the tier, a name that may be empty or have spaces, and
 * where the function starts. */
static bool parse_javascript(char *text, struct gh_frame *frame) {
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    static const char *const file_starts[] = {" /", " file://", " node:"};
    char *name = NULL, *space = NULL;
    for (size_t i = 0; i < GH_COUNT_OF(kinds) && !name; i++)
        name = strncmp(text, kinds[i], strlen(kinds[i])) == 0 ? text + strlen(kinds[i]) : NULL;
    if (!name)
        return false;
    name += strspn(name, "*~^+'");
    for (size_t i = 0; i < GH_COUNT_OF(file_starts) && !space; i++)
        space = strstr(name, file_starts[i]);
    space = space ? space : strrchr(name, ' ');
    if (space) {
        *space = '\0';
        char *file =
            space + 1 + (strncmp(space + 1, "file://", strlen("file://")) == 0 ? strlen("file://") : 0);
        uint32_t last = cut_number(file), before = cut_number(file);
        frame->line = before ? before : last;
        frame->file = file[0] ? xstrdup(file) : NULL;
    }
    frame->function = xstrdup(name[0] ? name : "(anonymous)");
    frame->language = "javascript";
    return true;
}

/* HotSpot's "void shop.Cart.add(int, java.lang.String)". */
static bool parse_java(char *text, struct gh_frame *frame) {
    char *name = strchr(text, ' '), *parameters = strchr(text, '(');
    if (!name || !parameters || parameters < name || text[strlen(text) - 1] != ')')
        return false;
    size_t length = (size_t)(parameters - ++name);
    if (memchr(name, ' ', length) || !memchr(name, '.', length))
        return false;
    frame->function = xstrndup(name, length);
    frame->language = "java";
    return true;
}

/* Where a name lies in the file. */
struct match {
    off_t at;
    size_t bytes;
};

static void read_name(int file, struct match match, struct gh_frame *frame) {
    char text[MOST_NAME_BYTES + 1] = "";
    ssize_t bytes = match.bytes ? pread(file, text, GH_MIN(match.bytes, sizeof text - 1), match.at) : 0;
    /* A file that is being written again has something else there. */
    bool is_named = bytes > 0 && text[0] && !strchr(text, '\n');
    frame->why_unnamed = is_named ? NULL : GH_NOT_IN_MAP;
    if (is_named && !parse_javascript(text, frame) && !parse_java(text, frame))
        frame->function = xstrdup(text);
}

/* ---- Lines ---- */

struct scan {
    const struct gh_frame *frames;
    struct match *matches;
    size_t count, match_count;
};

static bool take_number(char **text, uint64_t *number) {
    if (!isxdigit((unsigned char)**text))
        return false;
    *number = strtoull(*text, text, 16);
    size_t spaces = strspn(*text, " \t");
    *text += spaces;
    return spaces > 0;
}

static void take_line(struct scan *scan, char *line, off_t line_at) {
    uint64_t start = 0, bytes = 0;
    char *name = line;
    if (!take_number(&name, &start) || !take_number(&name, &bytes))
        return;
    size_t low = 0;
    for (size_t high = scan->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (scan->frames[middle].address < start)
            low = middle + 1;
        else
            high = middle;
    }
    struct match match = {line_at + (name - line), strlen(name)};
    for (; low < scan->count && scan->frames[low].address - start < bytes; low++, scan->match_count++)
        scan->matches[low] = match;
}

/* A last line that has no end is still being written. */
static void scan_file(struct scan *scan, int file, off_t file_bytes) {
    char *chunk = xmalloc(CHUNK_BYTES);
    off_t at = file_bytes > MOST_READ_BYTES ? file_bytes - MOST_READ_BYTES : 0;
    bool is_mid_line = at > 0;
    for (ssize_t bytes = 0; at < file_bytes && (bytes = pread(file, chunk, CHUNK_BYTES, at)) > 0;) {
        char *line = chunk;
        for (char *end = NULL; (end = memchr(line, '\n', (size_t)(chunk + bytes - line))); line = end + 1) {
            *end = '\0';
            if (!is_mid_line && scan->match_count < MOST_MATCHES)
                take_line(scan, line, at + (line - chunk));
            is_mid_line = false;
        }
        is_mid_line = line == chunk;
        at += is_mid_line ? bytes : line - chunk;
    }
    free(chunk);
}

void gh_perf_map_name(struct gh_perf_map *map, struct gh_frame *frames, size_t count) {
    int file = open_trusted(map);
    if (file < 0) {
        for (size_t i = 0; i < count; i++)
            frames[i].why_unnamed = map->status.st_mode ? GH_MAP_REFUSED : GH_NO_MAP;
        return;
    }
    struct scan scan = {.frames = frames, .matches = xcalloc(count, sizeof *scan.matches), .count = count};
    scan_file(&scan, file, map->status.st_size);
    /* An earlier line may be about code that is gone, so a scan that was cut short names nothing. */
    for (size_t i = 0; i < count; i++)
        read_name(file, scan.match_count < MOST_MATCHES ? scan.matches[i] : (struct match){0}, &frames[i]);
    free(scan.matches);
    close(file);
}
