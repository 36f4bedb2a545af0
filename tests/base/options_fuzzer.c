/* Any list of options leaves valid values, and nothing that is printed about it can steer a terminal. */
#include "base/options.h"
#include "base/parse.h"
#include "base/sys.h"

#include <stdlib.h>
#include <string.h>

static void require(bool condition) {
    if (!condition)
        abort();
}

/* In place of base/sys.c, so that no input makes a file. */
long gh_syscall6(long number, long a, long b, long c, long d, long e, long f) {
    (void)b, (void)c, (void)d, (void)e, (void)f;
    if (number != SYS_getcwd)
        return -1;
    memcpy((char *)a, "/srv", sizeof "/srv");
    return sizeof "/srv";
}

bool gh_write_all(int descriptor, const void *data, size_t bytes) {
    (void)descriptor;
    for (const unsigned char *next = data; bytes-- > 0; next++)
        require(*next == '\n' || (*next >= ' ' && *next != 0x7f));
    return true;
}

/* The parsers get the bytes with no terminator, so that reading past the end is seen. */
static void parse_values(const char *text, size_t length) {
    uint64_t amount = 7;
    require(!gh_parse_size(text, length, &amount) || amount == 7);
    amount = 7;
    require(!gh_parse_duration(text, length, 1000, &amount) || amount == 7);
    int64_t integer = 7;
    require(!gh_parse_integer(text, length, &integer) || integer == 7);
    bool truth = true;
    require(!gh_parse_bool(text, length, &truth) || truth);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    parse_values((const char *)data, size);
    struct gh_options defaults = gh_options;
    char *list = strndup((const char *)data, size);
    gh_options_load(list);
    free(list);
    require(gh_options.sample_bytes <= (uint64_t)1 << 40);
    require(gh_options.sample_freq > 0 && gh_options.quarantine_size_kb >= 0);
    require(gh_is_power_of_two((uint64_t)gh_options.cache_line_size));
    const char *path = gh_options.log_path;
    require(strnlen(path, GH_OPTION_TEXT) < GH_OPTION_TEXT);
    require(!*path || *path == '/' || strcmp(path, "stderr") == 0 || strcmp(path, "stdout") == 0);
    gh_options = defaults;
    return 0;
}
