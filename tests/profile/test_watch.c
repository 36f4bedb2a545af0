#include "base/options.h"
#include "base/sys.h"
#include "profile/profile.h"
#include "profile/samples.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { BLOCKS = 200000, SIZE_BYTES = 100 };

static char *pages;
static size_t isolated;

static char *block_number(size_t number) {
    return pages + 2 * gh_page_bytes() * number;
}

/* As src/entry does it. */
static GH_NOINLINE void allocate(size_t number) {
    double chance = 0;
    bool wanted = gh_profile_wants_isolation(SIZE_BYTES, __builtin_return_address(0), &chance);
    gh_profile_record(block_number(number), SIZE_BYTES, SIZE_BYTES, __builtin_return_address(0));
    if (wanted)
        gh_profile_isolate(block_number(number), SIZE_BYTES, chance);
    isolated += wanted;
}

static size_t count_mappings(void) {
    size_t lines = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        abort();
    for (int letter = getc(maps); letter != EOF; letter = getc(maps))
        lines += letter == '\n';
    fclose(maps);
    return lines;
}

static double estimated_blocks(size_t first, size_t end) {
    double blocks = 0;
    for (size_t i = 0; i < GH_MAX_WATCHED; i++) {
        const struct gh_watched_block *entry = &gh_profile_books.watched[i];
        if (entry->block >= (uintptr_t)block_number(first) && entry->block < (uintptr_t)block_number(end))
            blocks += entry->weight;
    }
    return blocks;
}

static int start(void **state) {
    (void)state;
    gh_options.sample_bytes = 1;
    gh_options.cold = true;
    gh_profile_start();
    pages = gh_map_books(2 * gh_page_bytes() * BLOCKS);
    return pages ? 0 : -1;
}

static void thinning_bounds_the_mappings_and_favours_neither_old_nor_new(void **state) {
    (void)state;
    size_t mappings_before = count_mappings();
    for (size_t i = 0; i < BLOCKS; i++) {
        allocate(i);
        if (i == 999)
            assert_true(estimated_blocks(0, BLOCKS) == 1000);
    }
    assert_in_range(count_mappings() - mappings_before, GH_MAX_WATCHED / 2, 2 * GH_MAX_WATCHED + 200);
    /* A quarter holds at least 500 watched blocks, so this allows over five standard deviations. */
    for (size_t first = 0; first < BLOCKS; first += BLOCKS / 4)
        assert_true(fabs(4 * estimated_blocks(first, first + BLOCKS / 4) / (double)BLOCKS - 1) < 0.25);
    for (size_t i = 0; i < BLOCKS; i++)
        gh_profile_forget(block_number(i));
    assert_true(estimated_blocks(0, BLOCKS) == 0);
    assert_true(count_mappings() < mappings_before + 200);
}

static void churn_is_rarely_watched_and_does_not_starve_lasting_blocks(void **state) {
    (void)state;
    isolated = 0;
    for (size_t i = 1; i <= BLOCKS; i++) {
        allocate(0);
        gh_profile_forget(block_number(0));
        if (i % 200 == 0)
            allocate(i / 200);
    }
    assert_true(estimated_blocks(0, BLOCKS) == 1000);
    assert_in_range(isolated, 1000, BLOCKS / 4);
}

static size_t bytes_left_out_of_core_files(void) {
    size_t bytes = 0, size_kib = 0;
    char line[512];
    FILE *smaps = fopen("/proc/self/smaps", "re");
    if (!smaps)
        abort();
    while (fgets(line, sizeof line, smaps)) {
        if (strncmp(line, "Size:", 5) == 0)
            size_kib = strtoul(line + 5, NULL, 10);
        if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " dd"))
            bytes += size_kib * GH_KIB;
    }
    fclose(smaps);
    return bytes;
}

static void only_the_program_decides_what_a_core_file_holds(void **state) {
    (void)state;
    enum { SECRETS = 100, OTHERS = 10 * GH_MAX_WATCHED };
    size_t expected_bytes = bytes_left_out_of_core_files() + SECRETS * gh_page_bytes();
    for (size_t i = 0; i < SECRETS; i++) {
        allocate(i);
        assert_int_equal(madvise(block_number(i), gh_page_bytes(), MADV_DONTDUMP), 0);
    }
    assert_true(estimated_blocks(0, SECRETS) == SECRETS);
    for (size_t i = SECRETS; i < OTHERS; i++)
        allocate(i);
    size_t still_watched = 0;
    for (size_t i = 0; i < SECRETS; i++)
        still_watched += estimated_blocks(i, i + 1) > 0;
    assert_in_range(still_watched, 0, SECRETS / 2);
    assert_int_equal(bytes_left_out_of_core_files(), expected_bytes);
    for (size_t i = 0; i < OTHERS; i++)
        gh_profile_forget(block_number(i));
    assert_int_equal(bytes_left_out_of_core_files(), expected_bytes);
    assert_int_equal(madvise(block_number(0), 2 * gh_page_bytes() * SECRETS, MADV_DODUMP), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_program_decides_what_a_core_file_holds),
        cmocka_unit_test(thinning_bounds_the_mappings_and_favours_neither_old_nor_new),
        cmocka_unit_test(churn_is_rarely_watched_and_does_not_starve_lasting_blocks),
    };
    return cmocka_run_group_tests(tests, start, NULL);
}
