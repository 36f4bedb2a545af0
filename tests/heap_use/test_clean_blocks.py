"""A new block inherits nothing from the blocks that had its memory before."""

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("size", [20, 1000, 100001, 5 * MIB + 1])
@pytest.mark.parametrize("after", ["free", "another_threads_free", "growth", "shrinking"])
def test_no_canary_can_be_read_from_a_block(figures, after, size):
    canaries = figures(f"canaries_after_{after}", size)
    assert canaries.looked > 0
    assert canaries.found == 0


@pytest.mark.parametrize("aligned, size", [("1", MIB), ("1", 5 * MIB), ("1", 40 * MIB), ("", 5 * MIB)])
@pytest.mark.parametrize("name", ["freed_with_wipe_on_fork", "freed_with_dont_fork", "freed_read_only"])
def test_settings_of_pages_end_with_the_block(scenario, name, aligned, size):
    for control in ({"LD_PRELOAD": ""}, {}):
        done = scenario("heap_use", name, size, ALIGNED=aligned, **control)
        assert (done.returncode, done.stderr) == (0, ""), control


@pytest.mark.parametrize("size", [1000, MIB, 6 * MIB])
@pytest.mark.parametrize("how", [{}, {"ALL_ADVICE": "1"}, {"options": "hardening=strict"}],
                         ids=["dont_need", "all_advice", "strict"])
def test_calloc_gives_zeroes_where_madvise_does_nothing(figures, how, size):
    assert figures("calloc_where_advice_is_ignored", size, **how).dirty == 0
