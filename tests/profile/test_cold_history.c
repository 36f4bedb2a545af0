#include "cli/probes/cold/history.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PAGE_BYTES ((uint64_t)4096)
#define AT(page) (0x100000 + (page) * PAGE_BYTES)
#define MAPPING(first, pages, touched) \
    {.start = AT(first), .end = AT((first) + (pages)), .touched_bytes = (touched) * PAGE_BYTES}

static const struct gh_watched_block watched[] = {
    {.block = AT(0), .size_bytes = 100, .serial = 9, .weight = 30, .site = 1},
    {.block = AT(2), .size_bytes = 100, .serial = 4, .weight = 10, .site = 1},
    {.block = AT(10), .size_bytes = 10 * PAGE_BYTES, .serial = 5, .weight = 1, .site = 2},
};

static void add_window(struct gh_cold_history *history, struct gh_wss_mapping *mappings, size_t count) {
    struct gh_profile_snapshot profile = {.watched = watched, .watched_count = GH_COUNT_OF(watched)};
    gh_history_add(history, &profile,
                   &(struct gh_wss_reading){.mappings = mappings, .count = count, .window_ms = 500});
}

static void a_block_is_cold_only_after_the_whole_idle_time(void **state) {
    (void)state;
    struct gh_cold_history history = {0};
    for (int window = 1; window <= 12; window++) {
        struct gh_wss_mapping mappings[] = {MAPPING(2, 1, window == 7), MAPPING(0, 1, 0), MAPPING(1, 1, 1)};
        add_window(&history, mappings, GH_COUNT_OF(mappings));
        assert_int_equal(gh_history_windows(&history, 2000), window < 4 ? 0 : 4);
        assert_int_equal(gh_history_cold_bytes(&history, &watched[0], 4), window < 5 ? 0 : 100);
        bool is_cold = window == 5 || window == 6 || window >= 11;
        assert_int_equal(gh_history_cold_bytes(&history, &watched[1], 4), is_cold ? 100 : 0);
    }
    struct gh_watched_block successor = {.block = AT(0), .size_bytes = 100, .serial = 10};
    assert_int_equal(gh_history_cold_bytes(&history, &successor, 4), 0);
    gh_history_clear(&history);
}

static void a_large_block_counts_by_its_pages(void **state) {
    (void)state;
    struct gh_cold_history history = {0};
    add_window(&history, NULL, 0);
    add_window(&history, (struct gh_wss_mapping[]){MAPPING(10, 4, 1), MAPPING(14, 6, 2), MAPPING(20, 9, 9)},
               3);
    assert_int_equal(gh_history_cold_bytes(&history, &watched[2], 1), 7 * PAGE_BYTES);
    assert_int_equal((uint64_t)history.partly_touched_bytes, 10 * PAGE_BYTES);
    add_window(&history, (struct gh_wss_mapping[]){MAPPING(10, 10, 2)}, 1);
    assert_int_equal(gh_history_cold_bytes(&history, &watched[2], 2), 5 * PAGE_BYTES);
    add_window(&history, (struct gh_wss_mapping[]){MAPPING(9, 30, 0)}, 1);
    assert_int_equal(gh_history_cold_bytes(&history, &watched[2], 1), 0);
    gh_history_clear(&history);
}

static void sites_get_the_weighted_share(void **state) {
    (void)state;
    struct gh_site sites[] = {{0}, {.live_bytes = 8000}, {.live_bytes = 50000}, {.live_bytes = 1}};
    struct gh_watched_block blocks[] = {watched[0],
                                        watched[1],
                                        watched[2],
                                        {.size_bytes = 5, .weight = NAN, .site = 1},
                                        {.size_bytes = 5, .weight = 1, .site = 4}};
    struct gh_profile_snapshot profile = {
        .sites = sites, .site_count = 4, .watched = blocks, .watched_count = 5};
    gh_estimate_cold_sites(&profile, (uint64_t[]){100, 0, 10 * PAGE_BYTES, 5, 5});
    assert_int_equal(sites[0].cold_bytes, 0);
    assert_int_equal(sites[1].cold_bytes, 6000);
    assert_int_equal(sites[2].cold_bytes, 50000);
    assert_int_equal(sites[3].cold_bytes, GH_UNMEASURED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_cold_only_after_the_whole_idle_time),
        cmocka_unit_test(a_large_block_counts_by_its_pages),
        cmocka_unit_test(sites_get_the_weighted_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
