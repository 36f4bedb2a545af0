"""The checks that are always on: each stops the program at the faulty call, with a report."""

import re
import signal

import pytest
from sizes import ALL, LARGE, MIDDLE, SMALL

pytestmark = pytest.mark.parametrize("options", ["", "sample_bytes=1", "hardening=strict"])
every_size = pytest.mark.parametrize("size", ALL)


@every_size
@pytest.mark.parametrize("name", [
    "double_free", "double_free_after_other_frees", "double_free_after_release", "double_free_of_aligned",
    "double_free_second_in_another_thread", "double_free_first_in_another_thread",
    "double_free_after_its_thread_ended", "double_free_after_realloc_to_zero", "double_delete"])
def test_double_free(stopped, name, size, options):
    stopped(name, size, "double free of 0x", options=options)


def test_double_free_of_an_empty_block(stopped, options):
    stopped("double_free", 0, "double free of 0x", options=options)


@pytest.mark.parametrize("size", SMALL + MIDDLE + LARGE[:1])
def test_double_free_after_overwrite(stopped, size, options):
    stopped("double_free_after_overwrite", size, "double free of 0x", options=options,
            may_fault=size not in SMALL)


@every_size
@pytest.mark.parametrize("name", ["free_misaligned", "free_with_high_bits"])
def test_free_near_a_block(stopped, name, size, options):
    stopped(name, size, "invalid free of 0x", options=options)


@pytest.mark.parametrize("size", [size for size in ALL if size >= 32])
@pytest.mark.parametrize("call", ["free", "realloc"])
def test_inside_a_block(stopped, call, size, options):
    stopped(f"{call}_interior", size, f"invalid {call} of 0x", options=options)


@pytest.mark.parametrize("name", ["free_stack", "free_global", "free_mapping", "free_forged"])
def test_free_of_other_memory(stopped, name, options):
    stopped(name, 0, "invalid free of 0x", options=options)


@pytest.mark.parametrize("address", [1, 16, 1 << 16, 1 << 47, 1 << 48, 0x4141414141414140, (1 << 64) - 16])
@pytest.mark.parametrize("call", ["free", "realloc"])
def test_wild_address(stopped, call, address, options):
    stopped(f"{call}_address", address, f"invalid {call} of 0x", options=options)


@every_size
def test_realloc_of_a_freed_block(stopped, size, options):
    stopped("realloc_of_freed", size, "invalid realloc of 0x", options=options)


@every_size
@pytest.mark.parametrize("name", [
    "free_sized_too_small", "free_sized_minus_one", "free_sized_too_large", "free_aligned_sized_too_large",
    "delete_too_small", "delete_too_large", "delete_off_by_a_power_of_two", "delete_array_too_large",
    "delete_aligned_too_large"])
def test_wrong_size(stopped, name, size, options):
    assert re.search(rf"\b{size}\b", stopped(name, size, "wrong size", options=options))


@every_size
@pytest.mark.parametrize("name", ["free_aligned_sized_misaligned", "delete_misaligned"])
def test_wrong_alignment(stopped, name, size, options):
    stopped(name, size, "wrong alignment", options=options)


@every_size
@pytest.mark.parametrize("name", [
    "overflow_by_one_bit", "overflow_by_terminator", "overflow_then_realloc", "overflow_of_calloc",
    "overflow_then_free_in_another_thread", "overflow_of_aligned", "overflow_after_shrinking",
    "overflow_after_growing", "overflow_of_reused_memory"])
def test_overflow(stopped, name, size, options):
    report = stopped(name, size, "heap overflow", options=options, may_fault=size not in SMALL)
    assert report == "" or re.search(rf"\b{size}\b", report)


def test_overflow_at_every_size(scenario, options):
    done = scenario("misuse", "overflow_at_every_size", 300, options=options)
    assert done.returncode == 0
    assert done.stderr.count("glassheap: heap overflow") == 301


@pytest.mark.parametrize("size", LARGE)
def test_a_guard_page_is_below_a_large_block(scenario, size, options):
    assert scenario("misuse", "underflow_by_a_page", size, options=options).returncode == -signal.SIGSEGV
