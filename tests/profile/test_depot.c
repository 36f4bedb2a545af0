#include "base/sys.h"
#include "profile/books.h"
#include "profile/depot.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const struct gh_depot_books *const books = &gh_profile_books.depot;

/* Stacks from a random tree: most share outer frames, and many are an outer part of another. */
static size_t random_stack(unsigned seed, uint64_t *frames) {
    size_t depth = 1 + (size_t)rand_r(&seed) % GH_MAX_FRAMES;
    for (size_t i = 0; i < depth; i++)
        frames[depth - 1 - i] = 0x400000 + 16 * (i % 7) + (rand_r(&seed) % 24 == 0);
    return depth;
}

static uint64_t *flat_words(void) {
    uint64_t *words = calloc(books->words.count, sizeof *words);
    for (uint64_t i = 0; i < books->words.count; i++)
        words[i] = *(uint64_t *)gh_log_entry(&books->words, i, sizeof *words);
    return words;
}

static int refuse_mmap(long number) {
    return number == SYS_mmap ? ENOMEM : 0;
}

static void without_memory_a_stack_is_dropped_and_counted(void **state) {
    (void)state;
    uint64_t frame = 0x1234;
    gh_sys_fault_hook = refuse_mmap;
    assert_int_equal(gh_depot_put(&frame, 1), 0);
    gh_sys_fault_hook = NULL;
    assert_int_equal(books->dropped, 1);
    assert_int_equal(books->starts.count, 0);
    assert_int_equal(gh_depot_put(&frame, 1), 1);
    assert_in_range(books->bytes, 1, 9 * GH_KIB);
}

static void stacks_come_back_as_they_went_in(void **state) {
    (void)state;
    enum { STACKS = 30000 };
    static uint32_t ids[STACKS];
    uint64_t frames[GH_MAX_FRAMES];
    uint64_t back[GH_MAX_FRAMES];
    for (unsigned i = 0; i < STACKS; i++)
        ids[i] = gh_depot_put(frames, random_stack(i, frames));
    struct gh_depot_books before = *books;
    uint64_t *words = flat_words();
    for (unsigned i = 0; i < STACKS; i++) {
        size_t depth = random_stack(i, frames);
        assert_int_equal(gh_depot_put(frames, depth), ids[i]);
        assert_int_equal(gh_depot_get(ids[i], back, GH_MAX_FRAMES), depth);
        assert_memory_equal(back, frames, depth * sizeof *frames);
        uint32_t start = *(uint32_t *)gh_log_entry(&books->starts, ids[i] - 1, sizeof start);
        memset(back, 0, sizeof back);
        assert_int_equal(gh_depot_unpack(words, books->words.count, start, back), depth);
        assert_memory_equal(back, frames, depth * sizeof *frames);
    }
    assert_memory_equal(&before, books, sizeof before);
    assert_int_equal(gh_depot_get(0, back, 1), 0);
    assert_int_equal(gh_depot_get((uint32_t)books->starts.count + 1, back, 1), 0);
    free(words);
}

static void outer_frames_are_stored_once(void **state) {
    (void)state;
    enum { DEPTH = 41, STACKS = 1000 };
    uint64_t frames[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        frames[i] = 0x900000 + i;
    gh_depot_put(frames, DEPTH);
    uint64_t words_before = books->words.count;
    for (size_t i = 0; i < STACKS; i++) {
        frames[0] = 0xa00000 + i;
        gh_depot_put(frames, DEPTH);
    }
    /* A head, eleven positions and one new group. */
    assert_in_range(books->words.count - words_before, 11 * STACKS, 11 * STACKS + 20);
}

static void a_corrupt_copy_cannot_trap_its_reader(void **state) {
    (void)state;
    uint64_t one = (uint64_t)1 << 32;
    uint64_t frames[GH_MAX_FRAMES];
    static const uint64_t endless[100] = {UINT64_MAX};
    assert_int_equal(gh_depot_unpack(endless, GH_COUNT_OF(endless), 0, frames), GH_MAX_FRAMES);
    assert_int_equal(gh_depot_unpack((uint64_t[]){4 * one, 2, 7}, 3, 0, frames), 1);
    assert_int_equal(gh_depot_unpack((uint64_t[]){4 * one, UINT32_MAX, 7}, 3, 0, frames), 0);
    assert_int_equal(gh_depot_unpack((uint64_t[]){7, 7, 4 * one}, 3, 2, frames), 0);
    assert_int_equal(gh_depot_unpack((uint64_t[]){one, 2, 7}, 3, UINT32_MAX, frames), 0);
}

/* Among four million stacks, about four thousand pairs have the same hash. */
static void it_tells_all_stacks_apart_up_to_its_cap(void **state) {
    (void)state;
    uint64_t dropped_before = books->dropped;
    uint64_t frame = (uint64_t)1 << 40;
    for (uint64_t id = books->starts.count + 1; id <= GH_DEPOT_MAX_STACKS; id++) {
        frame++;
        if (gh_depot_put(&frame, 1) != id)
            fail_msg("stack %lu got another's id", id);
    }
    assert_int_equal(gh_depot_put(&frame, 1), GH_DEPOT_MAX_STACKS);
    frame++;
    assert_int_equal(gh_depot_put(&frame, 1), 0);
    assert_int_equal(books->dropped, dropped_before + 1);
    assert_int_equal(books->starts.count, GH_DEPOT_MAX_STACKS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_memory_a_stack_is_dropped_and_counted),
        cmocka_unit_test(stacks_come_back_as_they_went_in),
        cmocka_unit_test(outer_frames_are_stored_once),
        cmocka_unit_test(a_corrupt_copy_cannot_trap_its_reader),
        cmocka_unit_test(it_tells_all_stacks_apart_up_to_its_cap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
