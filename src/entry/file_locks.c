#include "entry/file_locks.h"

#include "base/print.h"
#include "base/sys.h"
#include "entry/stream.h"

#include <errno.h>
#include <fcntl.h>

enum { MOST_DESCRIPTORS = 256 }; /* bash has as many */

static bool may_have_locked(struct gh_stream *stream, int descriptor) {
    char path[40];
    gh_format(path, sizeof path, "/proc/thread-self/fdinfo/%d", descriptor);
    if (!gh_stream_open(stream, path))
        return stream->file != -ENOENT;
    bool may_have = gh_stream_skip_past(stream, ": POSIX") || stream->end < 0;
    gh_stream_close(stream);
    return may_have;
}

bool gh_may_hold_fcntl_lock(void) {
    struct gh_stream stream;
    if (!gh_stream_open(&stream, "/proc/thread-self/status"))
        return true;
    uint64_t count = gh_stream_number_after(&stream, "\nFDSize:\t");
    /* Another could take a lock at any moment. */
    bool is_only_thread = gh_stream_number_after(&stream, "\nThreads:\t") == 1;
    bool has_filter = gh_stream_number_after(&stream, "\nSeccomp:\t") != 0;
    gh_stream_close(&stream);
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
