#include "base/print.h"

#include <limits.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define ASSERT_AS_LIBC(...)                                             \
    do {                                                                \
        char ours[2048];                                                \
        char theirs[2048];                                              \
        assert_int_equal(gh_format(ours, sizeof ours, __VA_ARGS__),     \
                         snprintf(theirs, sizeof theirs, __VA_ARGS__)); \
        assert_string_equal(ours, theirs);                              \
    } while (0)

static void conversions_match_libc(void **state) {
    ASSERT_AS_LIBC("%d %d %u %x %c %% %p", INT_MIN, 0, UINT_MAX, 0xbeefU, 'x', (void *)state);
    ASSERT_AS_LIBC("%ld %lld %zu %lx", LONG_MIN, LLONG_MAX, SIZE_MAX, ULONG_MAX);
    ASSERT_AS_LIBC("[%5d] [%-5d] [%05d] [%03u] [%2d] [%016lx]", -12, -12, -12, 34U, 12345, 0xabcUL);
    ASSERT_AS_LIBC("[%*s] [%*s] [%.*s] [%-6.2s] [%.*s] [%3c]", 6, "ab", -6, "ab", 2, "abc", "abc", -1, "abc",
                   'c');
    ASSERT_AS_LIBC("%1500s|", "longer than the printer's buffer");
}

static void a_short_buffer_is_terminated(void **state) {
    (void)state;
    char text[] = "........";
    assert_int_equal(gh_format(text, 0, "%d", 1), 0);
    assert_int_equal(gh_format(text, 4, "%d", 123456), 3);
    assert_memory_equal(text, "123\0....", 8);
}

static void sizes_round_into_the_next_unit(void **state) {
    (void)state;
    static const struct {
        uint64_t bytes;
        const char *text;
    } rows[] = {
        {0, "0 B"},           {1023, "1023 B"},          {1024, "1.0 KiB"},          {10239, "10 KiB"},
        {1048575, "1.0 MiB"}, {412 * GH_MIB, "412 MiB"}, {1536 * GH_MIB, "1.5 GiB"}, {UINT64_MAX, "16 EiB"}};
    char text[GH_SIZE_TEXT];
    for (size_t i = 0; i < GH_COUNT_OF(rows); i++)
        assert_string_equal(gh_format_size(text, rows[i].bytes), rows[i].text);
}

static void text_cannot_steer_a_terminal(void **state) {
    (void)state;
    static const char *const rows[][2] = {{"caf\xc3\xa9 \xf0\x9f\x99\x82", "caf\xc3\xa9 \xf0\x9f\x99\x82"},
                                          {"\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f"},
                                          {"\xc2\x9b \x9b", "\\xc2\\x9b \\x9b"},
                                          {"\xe0\x80\x9b", "\\xe0\\x80\\x9b"},
                                          {"\xe2\x82", "\\xe2\\x82"}};
    for (size_t i = 0; i < GH_COUNT_OF(rows); i++) {
        struct gh_printer printer;
        gh_printer_to_descriptor(&printer, -1);
        gh_print_text(&printer, rows[i][0], strlen(rows[i][0]));
        assert_int_equal(printer.used, strlen(rows[i][1]));
        assert_memory_equal(printer.buffer, rows[i][1], printer.used);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_match_libc), cmocka_unit_test(a_short_buffer_is_terminated),
        cmocka_unit_test(sizes_round_into_the_next_unit), cmocka_unit_test(text_cannot_steer_a_terminal)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
