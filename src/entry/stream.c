#include "entry/stream.h"

#include "base/sys.h"
#include "base/text.h"

#include <fcntl.h>

bool gh_stream_open(struct gh_stream *stream, const char *path) {
    stream->file = GH_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    stream->at = stream->end = 0;
    return stream->file >= 0;
}

/* 0 at the end. */
static char next_character(struct gh_stream *stream) {
    if (stream->at == stream->end) {
        stream->at = 0;
        stream->end = GH_SYSCALL(SYS_read, stream->file, stream->text, sizeof stream->text);
    }
    if (stream->at >= stream->end)
        return '\0';
    return stream->text[stream->at++];
}

bool gh_stream_skip_past(struct gh_stream *stream, const char *label) {
    for (const char *wanted = label; *wanted != '\0';) {
        char next = next_character(stream);
        if (next == '\0')
            return false;
        wanted = next == *wanted ? wanted + 1 : label + (next == *label);
    }
    return true;
}

uint64_t gh_stream_number_after(struct gh_stream *stream, const char *label) {
    if (!gh_stream_skip_past(stream, label))
        return UINT64_MAX;
    uint64_t number = 0;
    for (char next; gh_is_digit(next = next_character(stream));)
        number = number * 10 + (uint64_t)(next - '0');
    return number;
}

void gh_stream_close(const struct gh_stream *stream) {
    GH_SYSCALL(SYS_close, stream->file);
}
