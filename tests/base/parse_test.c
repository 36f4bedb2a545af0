#include "base/parse.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct accepted {
    const char *text;
    uint64_t value;
};

struct refused {
    const char *text;
    const char *cause;
};

static void assert_cause(const struct refused *row, const char *problem) {
    if (!problem || !strstr(problem, row->cause))
        fail_msg("'%s' gave: %s", row->text, problem ? problem : "no problem");
}

static void sizes(void **state) {
    (void)state;
    static const struct accepted good[] = {{"0", 0},
                                           {"4096", 4096},
                                           {" 512k\r\n", 524288},
                                           {"1.5 GiB", 1610612736},
                                           {"2MB", 2097152},
                                           {".5m", 524288},
                                           {"+1 Ti", 1099511627776},
                                           {"0.1K", 102},
                                           {"12 bytes", 12},
                                           {"0x1000", 4096},
                                           {"010", 10},
                                           {"0.999999999999T", 1099511626676},
                                           {"18446744073709551615", UINT64_MAX}};
    static const struct refused bad[] = {{" ", "empty"},
                                         {"-1", "negative"},
                                         {"1,5M", "comma"},
                                         {"1.5", "whole"},
                                         {"2 gigs", "unit"},
                                         {"k", "number"},
                                         {"1 000", "one number"},
                                         {"1e6", "one number"},
                                         {"1.2.3k", "one number"},
                                         {"16777216T", "too large"},
                                         {"18446744073709551616", "too large"},
                                         {"0.0001k", "whole"}};
    uint64_t value = 0;
    for (size_t i = 0; i < GH_COUNT_OF(good); i++) {
        assert_null(gh_parse_size(good[i].text, strlen(good[i].text), &value));
        assert_int_equal(value, good[i].value);
    }
    value = 7;
    for (size_t i = 0; i < GH_COUNT_OF(bad); i++)
        assert_cause(&bad[i], gh_parse_size(bad[i].text, strlen(bad[i].text), &value));
    assert_int_equal(value, 7);
}

static void durations(void **state) {
    (void)state;
    static const struct accepted good[] = {
        {"100ms", 100},        {"1.5 S", 1500},    {"2min", 120000},       {"2m", 120000},
        {"7 days", 604800000}, {"1h30m", 5400000}, {"4 min 10 s", 250000}, {"0", 0}};
    static const struct refused bad[] = {{"", "empty"},
                                         {"30", "needs its unit"},
                                         {"1h30", "needs its unit"},
                                         {"5 years", "unit is unknown"},
                                         {"0.1ms", "shorter"},
                                         {"-1s", "negative"},
                                         {"0,5s", "comma"},
                                         {"999999999999999d", "too large"}};
    uint64_t value = 0;
    for (size_t i = 0; i < GH_COUNT_OF(good); i++) {
        assert_null(gh_parse_duration(good[i].text, strlen(good[i].text), 0, &value));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < GH_COUNT_OF(bad); i++)
        assert_cause(&bad[i], gh_parse_duration(bad[i].text, strlen(bad[i].text), 0, &value));
    assert_null(gh_parse_duration("0.25", 4, 1000, &value));
    assert_int_equal(value, 250);
}

static void integers(void **state) {
    (void)state;
    static const struct accepted good[] = {{" 42 ", 42},
                                           {"-1", UINT64_MAX},
                                           {"+7", 7},
                                           {"-9223372036854775808", (uint64_t)INT64_MIN},
                                           {"9223372036854775807", INT64_MAX}};
    static const struct refused bad[] = {{"", "empty"},      {"-", "number"},
                                         {"1.5", "whole"},   {"12x", "whole"},
                                         {"1,000", "comma"}, {"9223372036854775808", "too large"}};
    int64_t value = 0;
    for (size_t i = 0; i < GH_COUNT_OF(good); i++) {
        assert_null(gh_parse_integer(good[i].text, strlen(good[i].text), &value));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < GH_COUNT_OF(bad); i++)
        assert_cause(&bad[i], gh_parse_integer(bad[i].text, strlen(bad[i].text), &value));
}

static void truth_values(void **state) {
    (void)state;
    static const struct accepted good[] = {{"1", 1},    {"0", 0},  {"TRUE\r\n", 1}, {"False", 0},
                                           {" yes", 1}, {"no", 0}, {"On", 1},       {"off", 0}};
    static const struct refused bad[] = {
        {"", "empty"}, {"2", "1 or 0"}, {"tru", "1 or 0"}, {"1 true", "1 or 0"}};
    bool value = false;
    for (size_t i = 0; i < GH_COUNT_OF(good); i++) {
        assert_null(gh_parse_bool(good[i].text, strlen(good[i].text), &value));
        assert_int_equal(value, good[i].value);
    }
    for (size_t i = 0; i < GH_COUNT_OF(bad); i++)
        assert_cause(&bad[i], gh_parse_bool(bad[i].text, strlen(bad[i].text), &value));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(sizes), cmocka_unit_test(durations),
                                       cmocka_unit_test(integers), cmocka_unit_test(truth_values)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
