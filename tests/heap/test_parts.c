/* The heap's arithmetic, against the obvious slow way. */
#include "base/random.h"
#include "heap/bitmap.h"
#include "heap/classes.h"
#include "heap/states.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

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
        uint64_t reciprocal = UINT32_MAX / slot_bytes + 1;
        for (uint64_t offset = 0; offset < GH_UNIT_BYTES; offset++)
            if (((uint32_t)(offset * reciprocal) < reciprocal) != (offset % slot_bytes == 0) ||
                offset * reciprocal >> 32 != offset / slot_bytes)
                fail_msg("offset %llu in slots of %u", (unsigned long long)offset, slot_bytes);
    }
}

static unsigned search_slowly(const uint64_t *bits, unsigned wanted) {
    for (unsigned at = 0, length = 0; at < GH_ARENA_UNITS; at++) {
        length = bits[at / 64] >> at % 64 & 1 ? length + 1 : 0;
        if (length == wanted)
            return at + 1 - wanted;
    }
    return GH_ARENA_UNITS;
}

static void the_search_finds_the_first_stretch(void **state) {
    (void)state;
    for (unsigned round = 0; round < 3000; round++) {
        uint64_t bits[GH_ARENA_UNITS / 64] = {0};
        for (unsigned at = 0; at < GH_ARENA_UNITS; at++)
            bits[at / 64] |= (uint64_t)(gh_random_next(&stream) % (2 + round % 60) != 0) << at % 64;
        for (unsigned wanted = 1; wanted <= GH_RUN_MAX_UNITS; wanted++)
            assert_int_equal(gh_bitmap_search(bits, wanted), search_slowly(bits, wanted));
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
