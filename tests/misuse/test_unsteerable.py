"""The books are out of a program's reach, and secrets and places differ from process to process."""

import pytest


@pytest.mark.parametrize("size", [16, 48, 1000])
@pytest.mark.parametrize("name", ["poisoned_free_blocks_steer_nothing", "free_blocks_hold_no_books"])
def test_free_blocks(passes, name, size):
    passes("misuse", name, size)


@pytest.mark.parametrize("size", [20, 5000, 100001])
def test_places_and_canaries_are_random(passes, size):
    runs = [passes("misuse", "print_place_and_canary", size).split() for _ in range(12)]
    assert len({place for place, _ in runs}) >= 11
    assert len({canary for _, canary in runs}) >= 11
    assert not any(canary.startswith("00") for _, canary in runs)
