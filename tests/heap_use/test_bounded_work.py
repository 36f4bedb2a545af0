"""No call on a small block does much work, however large the heap. The `latency` benchmark has the times.

Each limit is about what a fast machine does in 2 ms."""

import pytest

MIB = 1 << 20
CASES = {
    "fresh-grow_thin_and_change_size": ("grow_thin_and_change_size", 1024 * MIB, {}),
    **{f"cycled-{name}": (name, 256 * MIB, {"CYCLED": "1"})
       for name in ("grow_thin_and_change_size", "thin_and_work_lightly", "empty_sleep_and_wake")},
}


@pytest.mark.parametrize("slept", CASES.values(), ids=CASES.keys(), indirect=True)
def test_one_call_does_bounded_work(slept):
    assert slept.released <= 16 * MIB
    assert slept.system_calls <= 512
    assert slept.faulted <= 4 * MIB
