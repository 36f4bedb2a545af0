#include "cli/outputs/html/bundle.h"

#include "base/compiler.h"
#include "cli/common/memory.h"

#include <libdeflate.h>

/* Up to this size the data stays plain JSON, which grep can search. */
enum { MOST_PLAIN_BYTES = 2 * GH_MIB };

__asm__(".pushsection .rodata\n"
        ".globl gh_page_bundle\n"
        ".hidden gh_page_bundle\n"
        "gh_page_bundle:\n"
        ".incbin \"" GH_PAGE_PATH "\"\n"
        ".byte 0\n"
        ".popsection");
extern GH_HIDDEN const char gh_page_bundle[];

bool gh_page_is_built(void) {
    return gh_page_bundle[0] != '\0';
}

/* In JSON a `<` can only be inside a string, where its escape means the same and cannot end the element. */
static void write_plain(FILE *out, const char *json) {
    (void)fputs("<script id=\"data\" type=\"application/json\">", out);
    for (; *json != '\0'; json++) {
        if (*json == '<')
            (void)fputs("\\u003c", out);
        else
            (void)fputc(*json, out);
    }
}

static void write_base64(FILE *out, const uint8_t *bytes, size_t length) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (size_t at = 0; at < length; at += 3) {
        size_t taken = GH_MIN(length - at, 3);
        uint32_t group = 0;
        for (size_t i = 0; i < taken; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        for (size_t i = 0; i < 4; i++)
            (void)fputc(i <= taken ? digits[(group >> (18 - 6 * i)) & 63] : '=', out);
    }
}

static void write_packed(FILE *out, const char *json, size_t length) {
    enum { LEVEL = 4 };
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(LEVEL);
    if (compressor == NULL)
        xmalloc_failed(length);
    size_t capacity = libdeflate_zlib_compress_bound(compressor, length);
    uint8_t *packed = xmalloc(capacity);
    size_t packed_bytes = libdeflate_zlib_compress(compressor, json, length, packed, capacity);
    libdeflate_free_compressor(compressor);
    (void)fputs("<script id=\"data\" type=\"application/zlib\">", out);
    write_base64(out, packed, packed_bytes);
    free(packed);
}

void gh_write_page(FILE *out, const json_t *data) {
    char *json = json_dumps(data, JSON_COMPACT);
    if (json == NULL)
        xmalloc_failed(0);
    size_t length = strlen(json);
    (void)fputs(gh_page_bundle, out);
    if (length <= MOST_PLAIN_BYTES)
        write_plain(out, json);
    else
        write_packed(out, json, length);
    (void)fputs("</script>\n</body>\n</html>\n", out);
    free(json);
}
