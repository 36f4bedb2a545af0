/* The heap's arithmetic, against the obvious slow way. */
#include "base/random.h"
#include "heap/common/classes.h"
#include "heap/pages/bitmap.h"
#include "heap/spans/states.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct gh_random stream = {{1, 2}, 0};

static void each_size_gets_the_smallest_class_that_holds_it(void **state) {
    (void)state;
    for (size_t size = 0; size <= GH_SLOT_MAX_BYTES - GH_CANARY_BYTES; size++) {
        unsigned size_class = gh_class_of(size, 1);
        assert_in_range(size_class, 1, GH_CLASS_COUNT - 1);
        uint32_t slot_bytes = gh_slot_bytes(size_class);
        assert_true(gh_slot_can_hold(slot_bytes, size));
        assert_true(gh_slot_bytes(size_class - 1) < size + GH_CANARY_BYTES);
        assert_true(slot_bytes <= (size + GH_CANARY_BYTES) * 9 / 8 + GH_MIN_ALIGNMENT);
        assert_int_equal(
            gh_state_size((uint16_t)(GH_STATE_FAMILY_MASK | (size & GH_STATE_SIZE_MASK)), slot_bytes), size);
    }
    assert_int_equal(gh_class_of(GH_SLOT_MAX_BYTES - GH_CANARY_BYTES + 1, 1), 0);
}

/* The fast path for aligned requests counts on this. */
static void the_class_for_a_multiple_of_an_alignment_is_one_too(void **state) {
    (void)state;
    for (size_t alignment = GH_MIN_ALIGNMENT; alignment <= GH_FAST_SLOT_BYTES; alignment *= 2)
        for (size_t bytes = alignment; bytes <= GH_UNIT_BYTES; bytes += alignment)
            assert_int_equal(gh_slot_bytes(gh_class_of_size(bytes - GH_CANARY_BYTES)) % alignment, 0);
}

static void the_reciprocal_finds_exactly_the_slot_boundaries(void **state) {
    (void)state;
    for (unsigned size_class = 1; gh_slot_bytes(size_class) <= GH_FAST_SLOT_BYTES; size_class++) {
        uint32_t slot_bytes = gh_slot_bytes(size_class);
        uint64_t reciprocal = gh_heap_books.classes[size_class].reciprocal;
        for (uint64_t offset = 0; offset < GH_UNIT_BYTES; offset++)
            if (((uint32_t)(offset * reciprocal) < reciprocal) != (offset % slot_bytes == 0) ||
                offset * reciprocal >> 32 != offset / slot_bytes)
                fail_msg("offset %llu in slots of %u", (unsigned long long)offset, slot_bytes);
    }
}

static struct gh_zone zone;

static unsigned search_slowly(unsigned start, unsigned end, unsigned wanted) {
    for (unsigned at = start, length = 0; at - length < end; at++) {
        length = zone.words[at / 64][GH_DIRTY] >> at % 64 & 1 ? length + 1 : 0;
        if (length == wanted)
            return at + 1 - wanted;
    }
    return end;
}

static void the_search_finds_the_first_stretch(void **state) {
    (void)state;
    enum { START = GH_ARENA_UNITS, END = 2 * GH_ARENA_UNITS };
    for (unsigned round = 0; round < 1000; round++) {
        memset(zone.words, 0, sizeof zone.words);
        for (unsigned at = 0; at < 3 * GH_ARENA_UNITS; at++)
            zone.words[at / 64][GH_DIRTY] |= (uint64_t)(gh_random_next(&stream) % (2 + round % 200) != 0)
                                             << at % 64;
        for (unsigned wanted = 1; wanted <= 600; wanted += 1 + wanted / 16)
            assert_int_equal(gh_bitmap_search(&zone, GH_DIRTY, START, END, wanted),
                             search_slowly(START, END, wanted));
    }
}

static void the_vector_scan_sees_every_state(void **state) {
    (void)state;
    _Alignas(64) uint16_t group[GH_GROUP_SLOTS] = {0};
    for (unsigned value = 1; value <= UINT16_MAX; value++) {
        group[value % GH_GROUP_SLOTS] = (uint16_t)value;
        assert_int_equal(gh_free_in_group(group), ~((uint64_t)1 << value % GH_GROUP_SLOTS));
        group[value % GH_GROUP_SLOTS] = 0;
    }
}

static void an_exponential_draw_is_the_logarithm_of_a_uniform_one(void **state) {
    (void)state;
    struct gh_random twin = stream;
    for (unsigned draw = 0; draw < 100000; draw++)
        assert_true(fabs(gh_random_exponential(&stream) + log((double)gh_random_next(&twin) * 0x1p-64)) <
                    1e-6);
}

int main(void) {
    gh_classes_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_size_gets_the_smallest_class_that_holds_it),
        cmocka_unit_test(the_class_for_a_multiple_of_an_alignment_is_one_too),
        cmocka_unit_test(the_reciprocal_finds_exactly_the_slot_boundaries),
        cmocka_unit_test(the_search_finds_the_first_stretch),
        cmocka_unit_test(the_vector_scan_sees_every_state),
        cmocka_unit_test(an_exponential_draw_is_the_logarithm_of_a_uniform_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
