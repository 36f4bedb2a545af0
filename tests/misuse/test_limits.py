"""What docs/guarantees.md says is caught only by chance, or not at all."""

from collections import Counter

import pytest


def test_chances_of_a_short_overflow(passes):
    counts = Counter(map(int, passes("misuse", "print_first_canary_bytes", 24).split()))
    assert sorted(counts) == list(range(0x80, 0xc0))
    assert max(counts.values()) < 2 * counts.total() / 64


@pytest.mark.parametrize("options", ["", "hardening=strict"])
@pytest.mark.parametrize("name", ["second_free_after_reuse", "read_of_a_freed_slot", "read_past_a_block",
                                  "write_beyond_the_canary", "overflow_of_a_block_that_stays"])
def test_what_is_not_caught(passes, name, options):
    passes("misuse", name, 1000, options=options)
