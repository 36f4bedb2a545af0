"""Each guarantee that hardening=strict adds."""

import signal

import pytest
from sizes import ALL, LARGE, MIDDLE, SMALL

STRICT = "hardening=strict"
MISMATCHES = ["malloc_then_delete", "malloc_then_delete_array", "new_then_free", "new_then_realloc",
              "new_then_delete_array", "new_array_then_delete", "new_array_then_free"]


@pytest.mark.parametrize("size", SMALL + MIDDLE)
def test_a_freed_block_is_wiped_or_unreadable(scenario, size):
    done = scenario("misuse", "freed_block_is_wiped", size, options=STRICT)
    assert done.returncode in ([0] if size in SMALL else [0, -signal.SIGSEGV]), done.stderr


@pytest.mark.parametrize("size", ALL)
@pytest.mark.parametrize("name", ["not_reused_soon", "not_reused_soon_among_frees"])
def test_a_freed_block_is_not_reused_within_64_allocations(passes, name, size):
    passes("misuse", name, size, options=STRICT)


@pytest.mark.parametrize("size", SMALL + MIDDLE)
@pytest.mark.parametrize("name", ["write_after_free_at_start", "write_after_free_at_end",
                                  "write_after_free_then_other_sizes", "write_after_quarantine",
                                  "write_after_free_after_a_trim"])
def test_write_after_free(stopped, name, size):
    stopped(name, size, "write after free", options=STRICT, may_fault=size in MIDDLE)


@pytest.mark.parametrize("size", LARGE[:2])
@pytest.mark.parametrize("name", ["read_after_free", "write_after_free_at_start", "write_after_free_at_end"])
def test_a_freed_large_block_cannot_be_touched(scenario, name, size):
    done = scenario("misuse", name, size, options=STRICT)
    assert (done.returncode, len(done.stdout.split())) == (-signal.SIGSEGV, 1)


@pytest.mark.parametrize("size", [24, 200, 1000])
def test_slots_are_picked_at_random(passes, size):
    runs = [passes("misuse", "print_slot_order", size, options=STRICT).split() for _ in range(4)]
    assert all(int(adjacent) < 300 for adjacent, *_ in runs)
    assert len({tuple(places) for _, *places in runs}) == len(runs)


@pytest.mark.parametrize("size", [48, 1000, 20000])
def test_guards_stand_between_spans(scenario, size):
    done = scenario("misuse", "read_across_spans", size, options=STRICT)
    assert (done.returncode, len(done.stdout.split())) == (-signal.SIGSEGV, 1)


@pytest.mark.parametrize("size", [24, MIDDLE[1], LARGE[0]])
@pytest.mark.parametrize("name", MISMATCHES)
def test_mismatched_families_are_reported_in_strict_mode_only(stopped, passes, name, size):
    stopped(name, size, "mismatched", options=STRICT)
    passes("misuse", name, size)
