"""Pages and addresses go back when the program falls silent, has locked a page or has few addresses."""

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("size, live", [(1000, ""), (300000, ""), (10 * MIB, ""), (1000, "1")])
def test_a_silent_program_keeps_little_that_the_kernel_cannot_take(figures, size, live):
    silent = figures("cycles_then_silence", size, LIVE=live)
    assert silent.kept <= max(64 * MIB, silent.live // 4)


def test_of_a_block_freed_while_locked_only_its_page_stays(figures):
    locked = figures("cycles_then_trim", 1000, LOCK="1")
    assert locked.kept <= figures("cycles_then_trim", 1000).kept + 2 * MIB
    assert locked.pages_near_lock <= 1


@pytest.mark.parametrize("size", [60 * MIB, 20 * MIB])
@pytest.mark.parametrize("how", [{"TRIM": "1"}, {"prefix": ["prlimit", f"--as={1024 * MIB}"]}],
                         ids=["own_limit_and_trim", "limit_from_the_start"])
def test_freed_addresses_serve_the_programs_own_mappings_and_threads(figures, on_glibc, how, size):
    for run in (on_glibc, figures):
        assert vars(run("addresses_after_free", size, **how)) == {"mapped": 1, "threads": 64}
