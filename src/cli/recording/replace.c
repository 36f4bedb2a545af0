#include "cli/recording/replace.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The last to close a recording folds its log in and removes it. */
static bool has_log(const char *path) {
    char *log = concat(path, "-wal", NULL);
    bool exists = access(log, F_OK) == 0;
    free(log);
    return exists;
}

bool gh_replacement_begin(struct gh_replacement *replacement, const char *path) {
    *replacement = (struct gh_replacement){.path = realpath(path, NULL)};
    if (!replacement->path || stat(replacement->path, &replacement->status) != 0 || access(path, W_OK) != 0) {
        gh_say("cannot change %s: %s; work on a copy of it", path, strerror(errno));
        return false;
    }
    if (has_log(replacement->path)) {
        gh_say("%s is still being written, or another program has it open; try again when that has ended",
               path);
        return false;
    }
    struct gh_database *copy = &replacement->copy;
    gh_database_open(copy, replacement->path, "mode=ro&immutable=1");
    gh_database_move_to_memory(copy);
    gh_database_distrust(copy);
    if (copy->error != 0)
        gh_say("cannot read the recording %s: %s", path, gh_database_problem(copy));
    return copy->error == 0;
}

/* With a list, the mode's bits for the group are only a limit on its entries. Without one, the new file must
 * not keep the list that its folder gave it. */
static bool copy_access_list(int file, const char *path) {
    static const char name[] = "system.posix_acl_access";
    char *list = xmalloc(XATTR_SIZE_MAX);
    ssize_t bytes = getxattr(path, name, list, XATTR_SIZE_MAX);
    (void)fremovexattr(file, name);
    bool is_copied = bytes < 0 || fsetxattr(file, name, list, (size_t)bytes, 0) == 0;
    free(list);
    return is_copied;
}

static bool fill(int file, const struct gh_replacement *replacement, const uint8_t *content, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(file, content + done, bytes - done);
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    /* Only root can give a file away. One that stays ours must not open to a group that it was closed to. */
    const struct stat *old = &replacement->status;
    bool has_group = fchown(file, old->st_uid, old->st_gid) == 0 || fchown(file, (uid_t)-1, old->st_gid) == 0;
    bool has_list = copy_access_list(file, replacement->path);
    (void)fchmod(file, old->st_mode & (has_group && has_list ? 0777U : 0707U));
    return fsync(file) == 0;
}

static bool is_unchanged(const struct gh_replacement *replacement) {
    const struct stat *then = &replacement->status;
    struct stat now;
    return stat(replacement->path, &now) == 0 && now.st_ino == then->st_ino && now.st_size == then->st_size &&
           now.st_mtim.tv_sec == then->st_mtim.tv_sec && now.st_mtim.tv_nsec == then->st_mtim.tv_nsec &&
           !has_log(replacement->path);
}

/* Where the file system allows, the new file has no name until it is whole, so a kill leaves nothing behind.
 */
static bool write_as(const char *name, const struct gh_replacement *replacement, const uint8_t *content,
                     size_t bytes) {
    char *folder = xstrndup(name, (size_t)(lbasename(name) - name));
    int file = access("/proc/self/fd", X_OK) == 0 ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600) : -1;
    bool is_nameless = file >= 0;
    free(folder);
    if (!is_nameless)
        file = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    char *link = xasprintf("/proc/self/fd/%d", file);
    bool is_whole = fill(file, replacement, content, bytes) &&
                    (!is_nameless || linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0);
    int error = errno;
    free(link);
    close(file);
    errno = error;
    return is_whole;
}

bool gh_replacement_commit(struct gh_replacement *replacement) {
    sqlite3_int64 bytes = 0;
    uint8_t *content =
        replacement->copy.error == 0 ? sqlite3_serialize(replacement->copy.handle, "main", &bytes, 0) : NULL;
    if (!content) {
        gh_database_check(&replacement->copy, SQLITE_NOMEM);
        gh_say("cannot change %s: %s; it is as it was", replacement->path,
               gh_database_problem(&replacement->copy));
        return false;
    }
    const char *path = replacement->path;
    char *name = xasprintf("%.*s.glassheap-%d.new", (int)(lbasename(path) - path), path, getpid());
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    /* Past the limit on a file's size, the write then fails and nothing more happens. */
    struct sigaction on_limit;
    sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = SIG_IGN}, &on_limit);
    bool is_written = write_as(name, replacement, content, (size_t)bytes);
    bool is_in_use = is_written && !is_unchanged(replacement);
    bool is_done = is_written && !is_in_use && rename(name, path) == 0;
    if (!is_done) {
        gh_say("cannot write the new %s: %s; the recording is as it was", path,
               is_in_use        ? "another program has opened or changed it meanwhile"
               : errno == EBUSY ? "it is mounted by itself, so work on a copy or mount its folder"
                                : strerror(errno));
        unlink(name);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sigaction(SIGXFSZ, &on_limit, NULL);
    free(name);
    sqlite3_free(content);
    return is_done;
}

void gh_replacement_end(struct gh_replacement *replacement) {
    gh_database_close(&replacement->copy);
    free(replacement->path);
}
