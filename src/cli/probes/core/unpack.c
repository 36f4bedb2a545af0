/* Compressed cores. */
#include "cli/common/libraries.h"
#include "cli/probes/core/state.h"

#include <errno.h>
#include <fcntl.h>
#include <lz4frame.h>
#include <lzma.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum { CHUNK_BYTES = 1 << 20, HOLE_BYTES = 4096, MOST_WINDOW_BITS = 31 };

#define ZSTD_FUNCTIONS(each)                                                                           \
    each(ZSTD_createDCtx) each(ZSTD_DCtx_setParameter) each(ZSTD_decompressStream) each(ZSTD_freeDCtx) \
        each(ZSTD_isError)
#define LZ4_FUNCTIONS(each)                                                                         \
    each(LZ4F_createDecompressionContext) each(LZ4F_decompress) each(LZ4F_freeDecompressionContext) \
        each(LZ4F_isError)

static struct {
    ZSTD_FUNCTIONS(GH_LIBRARY_POINTER)
    LZ4_FUNCTIONS(GH_LIBRARY_POINTER)
} later;
#define ENTRY(name) {#name, (void **)&later.name},

/* What a step has left to read, and the room that it has left. */
struct window {
    uint8_t *data;
    size_t bytes, at;
};

struct decoder {
    z_stream gzip;
    lzma_stream xz;
    ZSTD_DCtx *zstd;
    LZ4F_dctx *lz4;
};

struct format {
    const char *name, *magic;
    size_t magic_bytes;
    /* Gives NULL, or what is wrong. */
    const char *(*begin)(struct decoder *decoder);
    /* False if the data is damaged. */
    bool (*step)(struct decoder *decoder, struct window *in, struct window *out);
};

static const char *check_memory(bool has_memory) {
    return has_memory ? NULL : strerror(ENOMEM);
}

static const char *begin_gzip(struct decoder *decoder) {
    return check_memory(inflateInit2(&decoder->gzip, MAX_WBITS + 16) == Z_OK);
}

static bool step_gzip(struct decoder *decoder, struct window *in, struct window *out) {
    z_stream *stream = &decoder->gzip;
    stream->next_in = in->data + in->at;
    stream->avail_in = (uInt)(in->bytes - in->at);
    stream->next_out = out->data + out->at;
    stream->avail_out = (uInt)(out->bytes - out->at);
    int result = inflate(stream, Z_NO_FLUSH);
    in->at = in->bytes - stream->avail_in;
    out->at = out->bytes - stream->avail_out;
    /* Another member may follow. */
    return result == Z_STREAM_END ? inflateReset(stream) == Z_OK : result == Z_OK || result == Z_BUF_ERROR;
}

static const char *begin_xz(struct decoder *decoder) {
    return check_memory(
        lzma_stream_decoder(&decoder->xz, UINT64_C(1) << MOST_WINDOW_BITS, LZMA_CONCATENATED) == LZMA_OK);
}

static bool step_xz(struct decoder *decoder, struct window *in, struct window *out) {
    lzma_stream *stream = &decoder->xz;
    stream->next_in = in->data + in->at;
    stream->avail_in = in->bytes - in->at;
    stream->next_out = out->data + out->at;
    stream->avail_out = out->bytes - out->at;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    in->at = in->bytes - stream->avail_in;
    out->at = out->bytes - stream->avail_out;
    return result == LZMA_OK || result == LZMA_STREAM_END || result == LZMA_BUF_ERROR;
}

static const char *begin_zstd(struct decoder *decoder) {
    const char *problem = GH_LOAD_LIBRARY("libzstd.so.1", ZSTD_FUNCTIONS(ENTRY));
    if (problem)
        return problem;
    decoder->zstd = later.ZSTD_createDCtx();
    return check_memory(decoder->zstd && !later.ZSTD_isError(later.ZSTD_DCtx_setParameter(
                                             decoder->zstd, ZSTD_d_windowLogMax, MOST_WINDOW_BITS)));
}

static bool step_zstd(struct decoder *decoder, struct window *in, struct window *out) {
    ZSTD_inBuffer from = {in->data, in->bytes, in->at};
    ZSTD_outBuffer to = {out->data, out->bytes, out->at};
    size_t result = later.ZSTD_decompressStream(decoder->zstd, &to, &from);
    in->at = from.pos;
    out->at = to.pos;
    return !later.ZSTD_isError(result);
}

static const char *begin_lz4(struct decoder *decoder) {
    const char *problem = GH_LOAD_LIBRARY("liblz4.so.1", LZ4_FUNCTIONS(ENTRY));
    return problem ? problem
                   : check_memory(!later.LZ4F_isError(
                         later.LZ4F_createDecompressionContext(&decoder->lz4, LZ4F_VERSION)));
}

static bool step_lz4(struct decoder *decoder, struct window *in, struct window *out) {
    size_t in_bytes = in->bytes - in->at, out_bytes = out->bytes - out->at;
    size_t result = later.LZ4F_decompress(decoder->lz4, out->data + out->at, &out_bytes, in->data + in->at,
                                          &in_bytes, NULL);
    in->at += in_bytes;
    out->at += out_bytes;
    return !later.LZ4F_isError(result);
}

static void end_decoder(struct decoder *decoder) {
    inflateEnd(&decoder->gzip);
    lzma_end(&decoder->xz);
    if (decoder->zstd)
        later.ZSTD_freeDCtx(decoder->zstd);
    if (decoder->lz4)
        later.LZ4F_freeDecompressionContext(decoder->lz4);
}

static const struct format *format_of(const uint8_t *start, size_t bytes) {
    static const struct format formats[] = {{"gzip", "\x1f\x8b", 2, begin_gzip, step_gzip},
                                            {"xz", "\xfd\x37\x7a\x58\x5a", 5, begin_xz, step_xz},
                                            {"zstd", "\x28\xb5\x2f\xfd", 4, begin_zstd, step_zstd},
                                            /* pzstd starts with a frame to be skipped. */
                                            {"zstd", "\x50\x2a\x4d\x18", 4, begin_zstd, step_zstd},
                                            {"lz4", "\x04\x22\x4d\x18", 4, begin_lz4, step_lz4}};
    for (const struct format *format = formats; format < formats + GH_COUNT_OF(formats); format++)
        if (bytes >= format->magic_bytes && memcmp(start, format->magic, format->magic_bytes) == 0)
            return format;
    return NULL;
}

bool gh_is_packed(const uint8_t *start, size_t bytes) {
    return format_of(start, bytes) != NULL;
}

static bool is_hole(const uint8_t *data, size_t bytes) {
    return data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0;
}

/* Other programs need the disk too, and a small file can unpack to any size. */
static bool leaves_room(int copy) {
    enum { SPARED_SHARE = 20, MOST_SPARED_BYTES = 1 << 30 };
    struct statvfs disk;
    if (fstatvfs(copy, &disk) != 0 || disk.f_blocks == 0)
        return true;
    uint64_t spared_bytes = GH_MIN(disk.f_blocks * disk.f_frsize / SPARED_SHARE, (uint64_t)MOST_SPARED_BYTES);
    errno = ENOSPC;
    return disk.f_bavail * disk.f_frsize >= spared_bytes + CHUNK_BYTES;
}

/* Most of a core is zeroes, which take no room as holes. */
static bool write_sparsely(int copy, const struct window *out, uint64_t offset) {
    for (size_t at = 0, end; at < out->at; at = end) {
        end = at;
        while (end < out->at && !is_hole(out->data + end, GH_MIN(out->at - end, (size_t)HOLE_BYTES)))
            end = GH_MIN(end + HOLE_BYTES, out->at);
        for (ssize_t done; at < end; at += (size_t)done)
            if ((done = pwrite(copy, out->data + at, end - at, (off_t)(offset + at))) <= 0)
                return false;
        end += HOLE_BYTES;
    }
    return ftruncate(copy, (off_t)(offset + out->at)) == 0;
}

/* /tmp is often in memory, and a core is large. */
static const char *scratch_folder(void) {
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static char *cannot_write(void) {
    return xasprintf("it cannot be unpacked into %s: %s; set TMPDIR to a folder with room", scratch_folder(),
                     strerror(errno));
}

/* Data that ends early gives a truncated core. Damaged data gives none, since what came before the damage
 * was noticed may be wrong. */
static char *pour(const struct format *format, struct decoder *decoder, int packed, int copy, uint8_t *room) {
    struct window in = {room, 0, 0}, out = {room + CHUNK_BYTES, CHUNK_BYTES, 0};
    uint64_t read_bytes = 0, written_bytes = 0;
    for (bool has_ended = false; !has_ended;) {
        if (in.at == in.bytes) {
            ssize_t bytes = pread(packed, in.data, CHUNK_BYTES, (off_t)read_bytes);
            if (bytes < 0)
                return xstrdup(strerror(errno));
            in = (struct window){room, (size_t)bytes, 0};
            read_bytes += in.bytes;
        }
        size_t before = in.at + out.at;
        if (!format->step(decoder, &in, &out))
            return xasprintf("its %s data is damaged; copy the file again", format->name);
        has_ended = in.at + out.at == before;
        if (out.at < out.bytes && !has_ended)
            continue;
        if (written_bytes == 0 && out.at < SELFMAG)
            return xasprintf("its %s data is empty, or truncated before anything can be unpacked",
                             format->name);
        if (written_bytes == 0 && memcmp(out.data, ELFMAG, SELFMAG) != 0)
            return xasprintf(
                "it is compressed with %s and holds no core file; unpack it if it is a recording",
                format->name);
        if (!leaves_room(copy) || !write_sparsely(copy, &out, written_bytes))
            return cannot_write();
        written_bytes += out.at;
        out.at = 0;
    }
    return NULL;
}

/* A core has its process's secrets, so the copy is ours alone and goes with us. */
static int open_unnamed(void) {
    int copy = open(scratch_folder(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (copy >= 0)
        return copy;
    char *path = xasprintf("%s/glassheap-core-XXXXXX", scratch_folder());
    copy = mkostemp(path, O_CLOEXEC);
    if (copy >= 0)
        unlink(path);
    free(path);
    return copy;
}

int gh_core_unpack(int descriptor, char **problem) {
    uint8_t start[8];
    ssize_t bytes = pread(descriptor, start, sizeof start, 0);
    const struct format *format = format_of(start, (size_t)GH_MAX(bytes, 0));
    if (!format)
        return descriptor;
    struct decoder decoder = {0};
    uint8_t *room = xmalloc(2 * (size_t)CHUNK_BYTES);
    int copy = open_unnamed();
    const char *obstacle = copy >= 0 ? format->begin(&decoder) : NULL;
    if (copy < 0)
        *problem = cannot_write();
    else if (obstacle)
        *problem = xasprintf("its %s data cannot be unpacked: %s", format->name, obstacle);
    else
        *problem = pour(format, &decoder, descriptor, copy, room);
    end_decoder(&decoder);
    free(room);
    if (*problem && copy >= 0)
        close(copy);
    return *problem ? -1 : copy;
}
