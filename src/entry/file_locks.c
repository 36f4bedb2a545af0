#include "entry/file_locks.h"

#include "base/print.h"
#include "base/sys.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>

enum { MOST_DESCRIPTORS = 256 }; /* bash has as many */

/* The caller's stack may be small. */
struct stream {
    long file, at, end; /* a negative end is an error */
    char text[512];
};

static bool open_stream(struct stream *stream, const char *path) {
    stream->file = GH_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    stream->at = stream->end = 0;
    return stream->file >= 0;
}

/* 0 at the end. */
static char next_character(struct stream *stream) {
    if (stream->at == stream->end) {
        stream->at = 0;
        stream->end = GH_SYSCALL(SYS_read, stream->file, stream->text, sizeof stream->text);
    }
    if (stream->at >= stream->end)
        return '\0';
    return stream->text[stream->at++];
}

/* The first character of `label` must not recur in it. */
static bool skip_past(struct stream *stream, const char *label) {
    for (const char *wanted = label; *wanted != '\0';) {
        char next = next_character(stream);
        if (next == '\0')
            return false;
        wanted = next == *wanted ? wanted + 1 : label + (next == *label);
    }
    return true;
}

static uint64_t number_after(struct stream *stream, const char *label) {
    if (!skip_past(stream, label))
        return UINT64_MAX;
    uint64_t number = 0;
    for (char next; gh_is_digit(next = next_character(stream));)
        number = number * 10 + (uint64_t)(next - '0');
    return number;
}

static bool may_have_locked(struct stream *stream, int descriptor) {
    char path[40];
    gh_format(path, sizeof path, "/proc/thread-self/fdinfo/%d", descriptor);
    if (!open_stream(stream, path))
        return stream->file != -ENOENT;
    bool may_have = skip_past(stream, ": POSIX") || stream->end < 0;
    GH_SYSCALL(SYS_close, stream->file);
    return may_have;
}

bool gh_may_hold_fcntl_lock(void) {
    struct stream stream;
    if (!open_stream(&stream, "/proc/thread-self/status"))
        return true;
    uint64_t count = number_after(&stream, "\nFDSize:\t");
    /* Another could take a lock at any moment. */
    bool is_only_thread = number_after(&stream, "\nThreads:\t") == 1;
    bool has_filter = number_after(&stream, "\nSeccomp:\t") != 0;
    GH_SYSCALL(SYS_close, stream.file);
    if (!is_only_thread || count > MOST_DESCRIPTORS)
        return true;
    for (int descriptor = 0; descriptor < (int)count; descriptor++) {
        /* /proc takes far longer to say that one is closed. */
        bool is_closed = !has_filter && GH_SYSCALL(SYS_fcntl, descriptor, F_GETFD) < 0;
        if (!is_closed && may_have_locked(&stream, descriptor))
            return true;
    }
    return false;
}
