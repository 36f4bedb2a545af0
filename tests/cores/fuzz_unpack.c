/* Packs a known file, damages or cuts it, and has it unpacked. What comes out of a cut one is a start of that
 * file, and a whole one is the file or a refusal.
 *
 * The first byte chooses the packer and whether to cut, two more say where, and each three of the rest change
 * a byte. */
#include "cli/probes/core/state.h"

#include <lz4frame.h>
#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

/* It crosses the end of a chunk, and has holes. */
enum { PLAIN_BYTES = (1 << 20) + 70001, PACKED_BYTES = 1 << 16, PACKERS = 4 };

static uint8_t plain[PLAIN_BYTES], packed[PACKERS][PACKED_BYTES];
static size_t lengths[PACKERS];

static void require(bool condition) {
    if (!condition)
        abort();
}

static void pack(void) {
    for (size_t at = 0; at < PLAIN_BYTES; at += at % 64 == 63 ? 20001 : 1)
        plain[at] = (uint8_t)(at * 2654435761U >> 13);
    memcpy(plain, (const uint8_t[]){ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3}, SELFMAG);

    z_stream gzip = {
        .next_in = plain, .avail_in = PLAIN_BYTES, .next_out = packed[0], .avail_out = PACKED_BYTES};
    require(deflateInit2(&gzip, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY) == Z_OK &&
            deflate(&gzip, Z_FINISH) == Z_STREAM_END);
    lengths[0] = gzip.total_out;
    deflateEnd(&gzip);

    require(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, plain, PLAIN_BYTES, packed[1], &lengths[1],
                                    PACKED_BYTES) == LZMA_OK);

    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    lengths[2] = ZSTD_compress2(zstd, packed[2], PACKED_BYTES, plain, PLAIN_BYTES);
    require(!ZSTD_isError(lengths[2]));
    ZSTD_freeCCtx(zstd);

    static uint8_t room[2 * PLAIN_BYTES];
    LZ4F_preferences_t lz4 = {.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled};
    lengths[3] = LZ4F_compressFrame(room, sizeof room, plain, PLAIN_BYTES, &lz4);
    require(lengths[3] <= PACKED_BYTES);
    memcpy(packed[3], room, lengths[3]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static uint8_t input[PACKED_BYTES], output[PLAIN_BYTES + 1];
    static int file = -1;
    if (file < 0) {
        pack();
        file = memfd_create("packed", MFD_CLOEXEC);
    }
    if (size < 3)
        return 0;
    size_t packer = data[0] % PACKERS, whole = lengths[packer];
    size_t length = data[0] & 4 ? (data[1] | (size_t)data[2] << 8) % whole : whole;
    memcpy(input, packed[packer], whole);
    for (size_t at = 3; at + 3 <= size; at += 3)
        input[(data[at] | (size_t)data[at + 1] << 8) % whole] ^= data[at + 2];
    bool is_changed = memcmp(input, packed[packer], length) != 0;
    require(pwrite(file, input, length, 0) == (ssize_t)length && ftruncate(file, (off_t)length) == 0);

    char *problem = NULL;
    int copy = gh_core_unpack(file, &problem);
    require((copy < 0) == (problem != NULL));
    ssize_t bytes = copy >= 0 && copy != file ? pread(copy, output, sizeof output, 0) : 0;
    require(is_changed || length < whole || bytes == PLAIN_BYTES);
    require(is_changed || !problem || !strstr(problem, "damaged"));
    require(is_changed || memcmp(output, plain, (size_t)bytes) == 0);
    if (copy >= 0 && copy != file)
        close(copy);
    free(problem);
    return 0;
}
