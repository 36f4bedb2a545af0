"""The books are out of a program's reach, and secrets and places differ from process to process."""

import pytest

# Sets the personality ADDR_NO_RANDOMIZE.
NOT_RANDOMISED = ["setarch", "--addr-no-randomize"]


@pytest.mark.parametrize("size", [16, 48, 1000])
@pytest.mark.parametrize("name", ["poisoned_free_blocks_steer_nothing", "free_blocks_hold_no_books"])
def test_free_blocks(passes, name, size):
    passes("misuse", name, size)


def test_the_kernels_randomisation_can_be_turned_off(passes):
    """The control for the next test: glibc's places come from the kernel alone."""
    runs = [passes("misuse", "print_place_and_canary", 20, prefix=NOT_RANDOMISED, LD_PRELOAD="")
            for _ in range(3)]
    assert len({run.split()[0] for run in runs}) == 1


@pytest.mark.parametrize("size", [20, 5000, 100001])
@pytest.mark.parametrize("prefix", [[], NOT_RANDOMISED], ids=["randomised", "not_randomised"])
def test_places_and_canaries_are_random(passes, prefix, size):
    runs = [passes("misuse", "print_place_and_canary", size, prefix=prefix).split() for _ in range(12)]
    assert len({place for place, _ in runs}) >= 11
    # A random slot in a fixed arena would pass the line above.
    assert len({int(place, 16) >> 25 for place, _ in runs}) >= 9
    assert len({canary for _, canary in runs}) >= 11
    assert not any(canary.startswith("00") for _, canary in runs)
