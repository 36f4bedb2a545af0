"""Heaps that are very large, very sparse or up against a limit. glibc is the control where it passes."""

import pytest

MIB = 1 << 20
LIMITED = ["prlimit", f"--as={256 * MIB}"]


def test_a_small_program_runs_in_256_mib_of_addresses(passes, on):
    passes("field", "small_program", prefix=LIMITED, **on)


def test_a_freed_blocks_addresses_serve_another_thread_unless_they_are_in_quarantine(passes, on):
    output = passes("field", "print_second_threads_block", 150 * MIB, prefix=LIMITED, **on)
    assert output == ("null\n" if "options" in on else "block\n")


def test_exhaustion_gives_null_and_enomem(passes, on):
    passes("field", "exhaust_the_address_space", prefix=LIMITED, **on)


@pytest.mark.parametrize("control", [{}, {"LD_PRELOAD": ""}], ids=["default", "glibc"])
@pytest.mark.parametrize("size", [50000, MIB, 16 * MIB])
def test_a_freed_heap_no_longer_counts_as_committed(passes, control, size):
    passes("field", "freed_heap_is_not_committed", size, **control)


def test_mappings_stay_far_below_the_limit(passes):
    passes("field", "every_other_buffer_freed", 200000)


def test_one_class_grows_past_4_gib(passes):
    passes("field", "one_class_past_4_gib", 60000)


@pytest.mark.parametrize("size", [500, 16 * MIB])
def test_a_spike_of_1_gib_is_returned_without_a_thread(passes, size):
    passes("field", "spike_is_returned", size)


@pytest.mark.parametrize("size", [200, 20000, 300000])
def test_a_spike_is_returned_in_any_order(passes, size):
    passes("field", "shuffled_spike_is_returned", size)


@pytest.mark.parametrize("size", [100000, MIB])
def test_survivors_of_many_rounds_share_their_pages(passes, size):
    passes("field", "survivors_share_their_pages", size)


@pytest.mark.parametrize("size", [500, 100000])
def test_a_sparse_heap_does_not_balloon_under_huge_pages(passes, size):
    passes("field", "sparse_heap_under_huge_pages", size)


@pytest.mark.parametrize("size", [MIB + 1, 8 * MIB + 1])
def test_canaries_bring_in_no_huge_pages(passes, size):
    passes("field", "untouched_blocks_under_huge_pages", size)
