/* The recording's file as the user sees it: its name, and what is said about it at the end. */
#include "cli/recorder/recorder_state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char plain_characters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-./";

static bool create_new(const char *path) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}

void gh_remove_output(const char *path) {
    static const char *const suffixes[] = {"", "-wal", "-shm", "-journal"};
    for (size_t i = 0; i < GH_COUNT_OF(suffixes); i++) {
        char *name = concat(path, suffixes[i], NULL);
        unlink(name);
        free(name);
    }
}

/* SQLite holds a lock on a file for as long as it has its log open. */
static bool is_in_use(const char *path) {
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool is_locked = fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(descriptor);
    return is_locked;
}

/* ext4 writes a file out at the first close after a truncation. This close comes while it is still empty. */
static bool make_empty(const char *path) {
    int descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}

static bool is_the_machines_fault(int error) {
    return error == ENOSPC || error == EDQUOT || error == EIO || error == EROFS || error == EMFILE ||
           error == ENFILE || error == ENOMEM;
}

/* An empty file, as mktemp makes, holds nothing that could be lost. */
static bool is_free_name(const char *path, bool force) {
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (strcmp(path, "-") == 0 || (exists && !S_ISREG(status.st_mode))) {
        gh_say("cannot record to %s: a recording must be a regular file; name one with -o FILE", path);
        return false;
    }
    if (exists && status.st_size != 0 && !force) {
        gh_say("%s already exists; choose another name, or add --force to replace it", path);
        return false;
    }
    if (exists && is_in_use(path)) {
        gh_say("%s is in use by another process; choose another name", path);
        return false;
    }
    return true;
}

static void say_not_created(const char *path) {
    gh_say("cannot create the recording %s: %s; choose another place with -o FILE", path, strerror(errno));
}

bool gh_check_named_output(const char *path, bool force) {
    if (!is_free_name(path, force))
        return false;
    bool exists = access(path, F_OK) == 0;
    if (exists ? access(path, W_OK) == 0 : create_new(path) && unlink(path) == 0)
        return true;
    say_not_created(path);
    return false;
}

static bool create_named(const char *path, bool force, bool *is_refused) {
    *is_refused = true;
    if (!is_free_name(path, force))
        return false;
    bool is_made = access(path, F_OK) == 0 ? make_empty(path) : create_new(path);
    *is_refused = !is_made && !is_the_machines_fault(errno);
    if (is_made)
        return true;
    say_not_created(path);
    return false;
}

/* "python3-20250131-142233.glassheap" in `folder`, which is empty or ends in a slash. */
static char *create_fresh(const char *folder, const char *name) {
    char stem[GH_NAME_TEXT], stamp[32];
    name += strspn(name, "-.");
    gh_format(stem, sizeof stem, "%s", *name != '\0' ? name : "program");
    for (char *at = stem; *at != '\0'; at++) {
        if (*at == '/' || strchr(plain_characters, *at) == NULL)
            *at = '_';
    }
    struct tm local = {0};
    localtime_r(&(time_t){time(NULL)}, &local);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", &local);
    char *path = xasprintf("%s%s-%s" GH_RECORDING_SUFFIX, folder, stem, stamp);
    for (int number = 2; !create_new(path); number++) {
        free(path);
        if (errno != EEXIST)
            return NULL;
        path = xasprintf("%s%s-%s-%d" GH_RECORDING_SUFFIX, folder, stem, stamp, number);
    }
    return path;
}

char *gh_create_named_output(const struct gh_recorder_options *options, bool *is_refused) {
    return create_named(options->path, options->force, is_refused) ? xstrdup(options->path) : NULL;
}

char *gh_create_fresh_output(const char *name, bool is_temporary) {
    const char *temporary = getenv("TMPDIR");
    char *folder = is_temporary
                       ? concat(temporary != NULL && *temporary != '\0' ? temporary : "/tmp", "/", NULL)
                       : xstrdup("");
    char *path = create_fresh(folder, name);
    if (path == NULL)
        gh_say("cannot create a recording in %s: %s; choose a place with -o FILE",
               is_temporary ? folder : "the working directory", strerror(errno));
    free(folder);
    return path;
}

/* As a shell takes it, and as `report` takes it for a file; to free. */
static char *quote_path(const char *path) {
    const char *start = path[0] == '-' ? "./" : "";
    if (path[strspn(path, plain_characters)] == '\0')
        return concat(start, path, NULL);
    char *quoted = xmalloc(strlen(path) * strlen("'\\''") + sizeof "'./'");
    char *end = stpcpy(stpcpy(quoted, "'"), start);
    for (const char *at = path; *at != '\0'; at++)
        end = *at == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, at, 1);
    memcpy(end, "'", sizeof "'");
    return quoted;
}

static void say_out_of_memory(const struct gh_recorder *recorder) {
    char limit[GH_SIZE_TEXT];
    char *who = recorder->oom_pid == recorder->root ? xasprintf("%s (pid %d)", recorder->name, recorder->root)
                                                    : xasprintf("process %d", recorder->oom_pid);
    if (gh_is_measured(recorder->oom_limit_bytes))
        gh_say("%s ran out of memory: the kernel's OOM killer ended it under its cgroup's limit of %s", who,
               gh_format_size(limit, recorder->oom_limit_bytes));
    else
        gh_say("%s ran out of memory: the kernel's OOM killer ended it", who);
    free(who);
}

void gh_print_closing_lines(const struct gh_recorder *recorder, bool has_report) {
    if (recorder->oom_pid != 0)
        say_out_of_memory(recorder);
    if (recorder->root_signal != 0 && recorder->oom_pid != recorder->root) {
        const char *short_name = sigabbrev_np(recorder->root_signal);
        gh_say("%s (pid %d) was ended by signal %d (%s%s)", recorder->name, recorder->root,
               recorder->root_signal, short_name != NULL ? "SIG" : "",
               short_name != NULL ? short_name : "real-time");
    }
    if (recorder->starts_root && recorder->left_running != 0)
        gh_say("%zu %s still running; with --follow, the recording goes on until all have ended",
               recorder->left_running,
               recorder->left_running == 1 ? "process that it started is" : "processes that it started are");
    if (recorder->marks_lost != 0)
        gh_say("marks not stored: %zu; their process could not be read, or had stopped waiting",
               recorder->marks_lost);
    if (!has_report)
        return;
    char *quoted = quote_path(recorder->path);
    gh_say("%s; for more, run: glassheap report %s", recorder->is_writing ? "recorded" : "recorded in part",
           quoted);
    free(quoted);
}
