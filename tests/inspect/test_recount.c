/* A recount gives what smaps gives, or declines. The test is its own subject, so it compares the mappings
 * that it made and then leaves alone. */
#include "inspect/recount.h"
#include "inspect/residency.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { BALLAST_PAGES = 32768, PAGES = 64 };

static struct gh_source source;
static struct gh_lines lines;
static struct gh_mappings exact, recounted, truth;
static struct gh_residency residency;
static size_t page_bytes;

/* Between two pages that keep it from merging. */
static char *map_pages(size_t pages, int protection, int flags, int file) {
    char *room = mmap(NULL, (pages + 2) * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(room, MAP_FAILED);
    char *start = mmap(room + page_bytes, pages * page_bytes, protection, flags | MAP_FIXED, file, 0);
    assert_ptr_not_equal(start, MAP_FAILED);
    return start;
}

static char *map_anonymous(size_t pages) {
    return map_pages(pages, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static int make_file(size_t pages) {
    int file = memfd_create("recounted", 0);
    assert_int_equal(ftruncate(file, (off_t)(pages * page_bytes)), 0);
    return file;
}

static void read_pages(const volatile char *start, size_t pages) {
    for (size_t page = 0; page < pages; page++)
        (void)start[page * page_bytes];
}

static bool recount(void) {
    return gh_recount(&recounted, &exact, &source, &lines);
}

static void read_smaps(void) {
    assert_int_equal(gh_mappings_read(&truth, &source, &lines, true), 0);
    if (residency.method != GH_RESIDENCY_SCAN || truth.swap_bytes != 0)
        skip();
    gh_recount_keep(&exact, &truth);
}

static void expect_same(const char *start, size_t resident_pages, size_t anonymous_pages) {
    assert_true(recount());
    assert_int_equal(gh_mappings_read(&truth, &source, &lines, true), 0);
    const struct gh_mapping *ours = gh_mapping_at(&recounted, (uintptr_t)start),
                            *kernels = gh_mapping_at(&truth, (uintptr_t)start);
    assert_int_equal(ours->resident_bytes, resident_pages * page_bytes);
    assert_int_equal(ours->anonymous_bytes, anonymous_pages * page_bytes);
    assert_int_equal(ours->kind, kernels->kind);
    assert_int_equal(ours->resident_bytes, kernels->resident_bytes);
    assert_int_equal(ours->anonymous_bytes, kernels->anonymous_bytes);
    assert_int_equal(ours->private_bytes, kernels->private_bytes);
    assert_int_equal(ours->shared_bytes, kernels->shared_bytes);
    assert_int_equal(ours->pss_bytes, kernels->pss_bytes);
    assert_int_equal(ours->huge_bytes, kernels->huge_bytes);
    assert_in_range(recounted.pss_bytes, truth.pss_bytes / 100 * 98, truth.pss_bytes / 100 * 102);
}

static void anonymous_pages_come_and_go(void **state) {
    (void)state;
    read_smaps();
    char *start = map_anonymous(PAGES);
    madvise(start, PAGES * page_bytes, MADV_NOHUGEPAGE);
    read_pages(start, PAGES);
    expect_same(start, 0, 0);
    memset(start, 1, 40 * page_bytes);
    expect_same(start, 40, 40);
    madvise(start, 10 * page_bytes, MADV_DONTNEED);
    expect_same(start, 30, 30);
}

static void a_write_takes_a_page_from_its_file(void **state) {
    (void)state;
    char *start = map_pages(PAGES, PROT_READ | PROT_WRITE, MAP_PRIVATE, make_file(PAGES));
    read_pages(start, PAGES);
    read_smaps();
    memset(start, 1, 5 * page_bytes);
    expect_same(start, PAGES, 5);
}

static void a_file_that_is_mapped_twice_has_its_share(void **state) {
    (void)state;
    int file = make_file(PAGES);
    char *first = map_pages(PAGES, PROT_READ, MAP_SHARED, file);
    read_pages(first, PAGES);
    read_pages(map_pages(PAGES, PROT_READ, MAP_SHARED, file), PAGES);
    read_smaps();
    expect_same(first, PAGES, 0);
}

static void new_pages_of_code_may_be_shared_or_patched(void **state) {
    (void)state;
    const size_t third = GH_MIB / page_bytes;
    int file = make_file(3 * third);
    char *code = map_pages(3 * third, PROT_READ | PROT_EXEC, MAP_PRIVATE, file);
    read_smaps();
    read_pages(code, third);
    expect_same(code, third, 0);
    char *twin = map_pages(2 * third, PROT_READ, MAP_SHARED, file);
    assert_int_equal(munmap(twin, GH_MIB), 0);
    read_pages(twin + GH_MIB, third);
    read_pages(code, 3 * third);
    expect_same(code, 3 * third, 0);
    assert_int_equal(mprotect(code, 3 * GH_MIB, PROT_READ | PROT_WRITE), 0);
    memset(code + 2 * GH_MIB, 1, GH_MIB);
    assert_int_equal(mprotect(code, 3 * GH_MIB, PROT_READ | PROT_EXEC), 0);
    expect_same(code, 3 * third, third);
    assert_int_equal(madvise(code + GH_MIB / 2, GH_MIB, MADV_DONTNEED), 0);
    expect_same(code, 2 * third, third);
}

/* More runs of pages than one scan gives, each across the border of two mappings. */
static void neighbours_get_only_their_own_pages(void **state) {
    (void)state;
    enum { MAPPINGS = 150, EACH = 8 };
    read_smaps();
    char *first = map_anonymous((size_t)MAPPINGS * EACH);
    madvise(first, page_bytes * MAPPINGS * EACH, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < MAPPINGS; i++) {
        char *start = first + i * EACH * page_bytes;
        memset(start, 1, (1 + i % 5) * page_bytes);
        start[(EACH - 1) * page_bytes] = 1;
        assert_int_equal(mprotect(start, EACH * page_bytes, i % 2 ? PROT_READ : PROT_NONE), 0);
    }
    assert_true(recount());
    for (size_t i = 0; i < MAPPINGS; i++)
        assert_int_equal(gh_mapping_at(&recounted, (uintptr_t)first + i * EACH * page_bytes)->resident_bytes,
                         (2 + i % 5) * page_bytes);
    munmap(first, page_bytes * MAPPINGS * EACH);
}

/* The mapping is longer than a scan looks ahead, and the next one has more of the same runs. */
static void scattered_pages_of_code_are_counted_once(void **state) {
    (void)state;
    enum { RUNS = 300, STRIDE = 32, RUN = 3 };
    const size_t pages = (size_t)RUNS * STRIDE;
    read_smaps();
    char *code = map_pages(2 * pages, PROT_READ | PROT_WRITE, MAP_PRIVATE, make_file(2 * pages));
    for (size_t run = 0; run < 2 * (size_t)RUNS; run++)
        memset(code + run * STRIDE * page_bytes, 1, RUN * page_bytes);
    assert_int_equal(mprotect(code, pages * page_bytes, PROT_READ | PROT_EXEC), 0);
    expect_same(code, (size_t)RUNS * RUN, (size_t)RUNS * RUN);
    expect_same(code + pages * page_bytes, (size_t)RUNS * RUN, (size_t)RUNS * RUN);
    munmap(code, 2 * pages * page_bytes);
}

static void guard_markers_are_not_swap(void **state) {
    (void)state;
    enum { GUARD_INSTALL = 102 };
    read_smaps();
    char *start = map_anonymous(PAGES);
    memset(start, 1, PAGES * page_bytes);
    if (madvise(start, 3 * page_bytes, GUARD_INSTALL) != 0)
        skip();
    if (gh_guard_marker_below(&residency, (uintptr_t)start, (uintptr_t)start + PAGES * page_bytes) != 0)
        expect_same(start, PAGES - 3, PAGES - 3);
    else
        assert_false(recount());
    munmap(start, PAGES * page_bytes);
}

static void it_declines_a_file_whose_pages_lie_in_many_runs(void **state) {
    (void)state;
    enum { RUNS = 3000 };
    char *start =
        map_pages(2 * (size_t)RUNS, PROT_READ | PROT_WRITE, MAP_SHARED, make_file(2 * (size_t)RUNS));
    madvise(start, 2 * page_bytes * RUNS, MADV_NOHUGEPAGE);
    read_smaps();
    for (size_t run = 0; run < RUNS; run++)
        start[2 * run * page_bytes] = 1;
    assert_false(recount());
    read_smaps();
    expect_same(start, RUNS, 0);
}

static void it_declines_while_a_fork_lives(void **state) {
    (void)state;
    read_smaps();
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    bool has_counted = recount();
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_false(has_counted);
    assert_true(recount());
}

static void it_declines_when_many_shared_pages_come_or_go(void **state) {
    (void)state;
    int file = make_file(BALLAST_PAGES / 2);
    char *first = map_pages(BALLAST_PAGES / 2, PROT_READ, MAP_SHARED, file);
    char *second = map_pages(BALLAST_PAGES / 2, PROT_READ, MAP_SHARED, file);
    read_smaps();
    read_pages(first, BALLAST_PAGES / 2);
    expect_same(first, BALLAST_PAGES / 2, 0);
    read_pages(second, BALLAST_PAGES / 2);
    assert_false(recount());
    read_smaps();
    assert_true(recount());
    munmap(second, BALLAST_PAGES / 2 * page_bytes);
    assert_false(recount());
}

int main(void) {
    page_bytes = (size_t)getpagesize();
    gh_source_of_process(&source, getpid());
    if (gh_residency_open(&residency, &source, &truth) != 0)
        return 1;
    /* So that the pages of libc, which other programs share, are a small part. */
    memset(map_anonymous(BALLAST_PAGES), 1, BALLAST_PAGES * page_bytes);
    const struct CMUnitTest tests[] = {cmocka_unit_test(anonymous_pages_come_and_go),
                                       cmocka_unit_test(a_write_takes_a_page_from_its_file),
                                       cmocka_unit_test(a_file_that_is_mapped_twice_has_its_share),
                                       cmocka_unit_test(new_pages_of_code_may_be_shared_or_patched),
                                       cmocka_unit_test(neighbours_get_only_their_own_pages),
                                       cmocka_unit_test(scattered_pages_of_code_are_counted_once),
                                       cmocka_unit_test(guard_markers_are_not_swap),
                                       cmocka_unit_test(it_declines_a_file_whose_pages_lie_in_many_runs),
                                       cmocka_unit_test(it_declines_while_a_fork_lives),
                                       cmocka_unit_test(it_declines_when_many_shared_pages_come_or_go)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
