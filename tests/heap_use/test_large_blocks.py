"""What a large block costs in memory, copying, mappings and locked pages."""

import pytest

MIB = 1 << 20
MAX_MAP_COUNT = 65530


@pytest.mark.parametrize("size", [2 * MIB, 16 * MIB, 29 * MIB])
def test_calloc_makes_no_untouched_page_resident(figures, size):
    assert figures("tables_that_stay_nearly_empty", size).peak <= 32 * MIB


def test_a_buffer_that_grows_in_small_steps_is_copied_a_few_times(figures):
    assert figures("buffers_that_grow_side_by_side", 30 * MIB).moved <= 3 * 30 * MIB


def test_buffers_that_double_leave_no_copies_resident(figures):
    assert figures("buffers_that_double_side_by_side", 20 * MIB).peak <= 1.2 * 20 * MIB


def test_the_host_keeps_most_of_its_mappings(figures):
    mappings = figures("thousands_of_large_blocks", 5900)
    assert mappings.while_live < MAX_MAP_COUNT // 2
    assert mappings.afterwards < MAX_MAP_COUNT // 16


@pytest.mark.parametrize("size", [MIB, 6 * MIB])
def test_a_lock_ends_with_its_block(figures, on_glibc, size):
    assert figures("a_locked_block_is_freed", size).locked == on_glibc("a_locked_block_is_freed", size).locked


def test_gaps_between_arenas_do_not_keep_a_block_from_the_cache(figures):
    assert figures("a_long_block_among_gaps", 40 * MIB).unmaps == 0


def test_a_child_grows_an_inherited_block_without_a_copy(figures):
    assert figures("a_child_grows_an_inherited_block", 80 * MIB).faults < 200
