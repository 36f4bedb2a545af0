#include "cli/common/files.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static char *resolve(const char *folder, const char *relative) {
    char *joined = xasprintf("%s/%s", folder, relative);
    char *path = realpath(joined, NULL);
    free(joined);
    return path;
}

char *gh_find_installed(const char *in_build_tree, const char *when_installed) {
    char *folder = realpath("/proc/self/exe", NULL);
    if (folder == NULL) {
        gh_say("cannot find my own executable through /proc/self/exe: %s; is /proc mounted?",
               strerror(errno));
        return NULL;
    }
    *strrchr(folder, '/') = '\0';
    char *path = resolve(folder, in_build_tree);
    if (path == NULL)
        path = resolve(folder, when_installed);
    if (path == NULL)
        gh_say("cannot find %s/%s or %s/%s: %s; build or install glassheap again", folder, in_build_tree,
               folder, when_installed, strerror(errno));
    free(folder);
    return path;
}

static char *read_to_end(int descriptor, size_t *length) {
    char *text = NULL;
    size_t capacity = 0;
    for (*length = 0;;) {
        text = gh_grow(text, &capacity, *length + 2048, 1);
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, text + *length, capacity - *length - 1));
        if (got == 0)
            return text;
        if (got < 0) {
            free(text);
            return NULL;
        }
        *length += (size_t)got;
    }
}

char *gh_read_file(size_t *length, const char *path_format, ...) {
    va_list arguments;
    va_start(arguments, path_format);
    char *path = xvasprintf(path_format, arguments);
    va_end(arguments);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    if (descriptor < 0)
        return NULL;
    size_t unused = 0;
    char *text = read_to_end(descriptor, length != NULL ? length : &unused);
    int saved_errno = errno;
    close(descriptor);
    errno = saved_errno;
    return text;
}

bool gh_file_has_text(const char *path, const char *wanted) {
    char *text = gh_read_file(NULL, "%s", path);
    bool has_it = text != NULL && strstr(text, wanted) != NULL;
    free(text);
    return has_it;
}

bool gh_reread_file(int descriptor, char *text, size_t capacity) {
    ssize_t length = descriptor >= 0 ? pread(descriptor, text, capacity - 1, 0) : -1;
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}
