"""Once a heap is warm, freed pages serve the next blocks. Keeping pages for each size apart would also save
the faults, so the peak is bounded too."""

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("name, size", [("grown_buffer_per_request", 16 * MIB),
                                        ("zeroed_buffer_per_request", 8 * MIB)])
def test_a_large_buffer_for_each_request_is_not_faulted_in_again(figures, on_glibc, name, size):
    for run in (on_glibc, figures):
        warm = run(name, size)
        assert warm.faulted <= warm.written // 100
        assert warm.peak <= 3 * size


def test_buffers_of_5_to_25_mib_share_their_pages(figures):
    warm = figures("buffers_replaced_at_random", 25 * MIB)
    assert warm.faulted <= warm.written // 10
    assert warm.peak <= 1.5 * warm.most_live


def test_small_and_large_blocks_share_their_pages(figures):
    warm = figures("phases_of_other_sizes", 48 * MIB)
    assert warm.faulted <= warm.written // 4
    assert warm.peak <= 2 * warm.most_live
