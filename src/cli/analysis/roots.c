#include "cli/analysis/roots.h"

#include "base/print.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "inspect/cgroup.h"

#include <errno.h>
#include <fts.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

char *gh_cgroup_folder(const char *path) {
    static const char *const mounts[] = {"", "/sys/fs/cgroup/", "/sys/fs/cgroup/memory/",
                                         "/sys/fs/cgroup/unified/"};
    for (size_t i = 0; i < GH_COUNT_OF(mounts); i++) {
        char *list = concat(mounts[i], path, "/cgroup.procs", NULL);
        bool is_group = access(list, R_OK) == 0;
        free(list);
        if (is_group)
            return concat(mounts[i], path, NULL);
    }
    return NULL;
}

static bool has_file(const char *folder, size_t length, const char *name) {
    char *path = xasprintf("%.*s/%s", (int)length, folder, name);
    bool is_there = access(path, F_OK) == 0;
    free(path);
    return is_there;
}

struct gh_cgroup gh_read_cgroup(const char *folder) {
    struct gh_cgroup_place place = {0};
    char *real = realpath(folder, NULL);
    bool fits = real && gh_format(place.folder, sizeof place.folder, "%s", real) == strlen(real);
    free(real);
    if (!fits)
        return GH_NO_CGROUP;
    place.mount_length = strlen(place.folder);
    place.version = has_file(place.folder, place.mount_length, "memory.usage_in_bytes") ? 1 : 2;
    /* A group above it may have the tighter limit. */
    for (const char *slash; (slash = memrchr(place.folder, '/', place.mount_length)) > place.folder &&
                            has_file(place.folder, (size_t)(slash - place.folder), "cgroup.procs");)
        place.mount_length = (size_t)(slash - place.folder);
    struct gh_source source;
    struct gh_lines lines;
    gh_source_of_self(&source);
    return gh_cgroup_read(&place, &source, &lines);
}

void gh_list_cgroup(const char *folder, struct gh_pid_list *list) {
    FTS *tree = fts_open((char *[]){(char *)folder, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (tree == NULL)
        return;
    for (const FTSENT *entry = fts_read(tree); entry != NULL; entry = fts_read(tree)) {
        char *text = entry->fts_info == FTS_D ? gh_read_file(NULL, "%s/cgroup.procs", entry->fts_path) : NULL;
        for (char *at = text, *end = NULL; at != NULL; at = end) {
            long pid = strtol(at, &end, 10);
            if (end == at)
                break;
            /* One in another PID namespace is listed as 0. */
            if (pid > 0)
                *GH_APPEND(list->items, list->count, list->capacity) = (pid_t)pid;
        }
        free(text);
    }
    fts_close(tree);
}

/* PostgreSQL and others write more lines after the pid. An empty file is one that is being written. */
static const char *parse_pidfile(const char *path, pid_t *pid, struct stat *file) {
    enum { LARGEST_BYTES = 4096 };
    if (stat(path, file) != 0)
        return errno == ENOENT ? NULL : strerror(errno);
    if (!S_ISREG(file->st_mode) || file->st_size > LARGEST_BYTES)
        return "it is not a small regular file";
    char *text = gh_read_file(NULL, "%s", path);
    if (text == NULL)
        return strerror(errno);
    text[strcspn(text, "\r\n")] = '\0';
    const char *problem =
        *text != '\0' && gh_parse_pid(text, pid) != NULL ? "its first line is not a process id" : NULL;
    free(text);
    return problem;
}

bool gh_check_pidfile(const char *path) {
    pid_t pid = 0;
    struct stat file;
    const char *problem = parse_pidfile(path, &pid, &file);
    if (problem != NULL)
        gh_say("cannot follow the pid file %s: %s", path, problem);
    else if (gh_read_pidfile(path) == 0)
        gh_say("%s names no running process yet; waiting until it does", path);
    return problem == NULL;
}

pid_t gh_read_pidfile(const char *path) {
    /* The clock may have been set since, and start times are counted from boot. */
    enum { SLACK_SECONDS = 60 };
    pid_t pid = 0;
    struct stat file;
    struct gh_process_status status;
    struct timespec since_boot = {0};
    if (parse_pidfile(path, &pid, &file) != NULL || pid == 0 || !gh_process_status(pid, &status))
        return 0;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    time_t started = time(NULL) - since_boot.tv_sec + (time_t)status.start_ticks / sysconf(_SC_CLK_TCK);
    return started <= file.st_mtime + SLACK_SECONDS ? pid : 0;
}
