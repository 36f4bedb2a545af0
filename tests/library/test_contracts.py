"""The malloc family and the C++ operators keep their contracts, however the library gets into the program."""

import signal
from xml.etree import ElementTree

import pytest

# glibc passes these too, which shows that they ask for nothing more than programs rely on.
SHARED_WITH_GLIBC = [
    "malloc_serves_every_size", "empty_blocks_are_distinct", "null_is_accepted", "calloc_zeroes_used_memory",
    "calloc_leaves_fresh_memory_untouched", "realloc_keeps_contents", "realloc_grows_and_shrinks_in_steps",
    "every_alignment_is_served", "aligned_blocks_can_be_reallocated", "page_aligned_forms", "odd_alignments",
    "impossible_sizes", "libc_allocates_from_the_same_heap", "mallinfo2_follows_the_heap",
    "glibc_tunings_are_accepted", "plain_forms_at_every_size",
    "aligned_forms_at_every_size_and_alignment", "delete_accepts_null", "new_fails_as_the_standard_says",
    "new_handler_runs_until_it_gives_up", "new_handler_may_throw"]
OURS = ["usable_size_is_the_requested_size", "sized_frees"]
LINKED = ["contracts_shared", "contracts_static", "contracts_all_static"]


@pytest.mark.parametrize("name", SHARED_WITH_GLIBC)
def test_control_on_glibc(passes, name):
    passes("contracts", name, LD_PRELOAD="")


@pytest.mark.parametrize("options", ["", "sample_bytes=1", "hardening=strict"])
@pytest.mark.parametrize("name", SHARED_WITH_GLIBC + OURS)
def test_preloaded(passes, name, options):
    passes("contracts", name, options=options)


# Not in strict mode, whose quarantine rightly keeps what was freed since the last 64 allocations.
@pytest.mark.parametrize("control", [{}, {"LD_PRELOAD": ""}], ids=["default", "glibc"])
def test_malloc_trim_releases(passes, control):
    passes("contracts", "malloc_trim_releases", **control)


@pytest.mark.parametrize("linked", LINKED)
@pytest.mark.parametrize("name", OURS + [
    "libc_allocates_from_the_same_heap", "impossible_sizes", "mallinfo2_follows_the_heap",
    "new_fails_as_the_standard_says", "new_handler_runs_until_it_gives_up", "new_handler_may_throw"])
def test_linked(passes, linked, name):
    passes(linked, name, LD_PRELOAD="")


@pytest.mark.parametrize("linked", LINKED)
def test_a_linked_library_reports_misuse(scenario, linked):
    done = scenario(linked, "free_twice", LD_PRELOAD="")
    assert done.returncode == -signal.SIGABRT
    assert done.stderr.startswith("glassheap: double free of 0x")


@pytest.mark.parametrize("linked", LINKED)
def test_linked_with_threads_and_every_block_sampled(passes, linked):
    passes(linked, "work_between_markers", options="sample_bytes=1", LD_PRELOAD="")


@pytest.mark.parametrize("linked", LINKED[:2])
def test_linked_and_preloaded_at_once(passes, linked):
    passes(linked, "libc_allocates_from_the_same_heap")


def test_malloc_info_is_xml(passes):
    document = ElementTree.fromstring(passes("contracts", "print_malloc_info"))
    assert document.tag == "malloc" and len(document) > 0


def test_malloc_stats_writes_to_standard_error(scenario):
    done = scenario("contracts", "print_malloc_stats")
    assert (done.returncode, done.stdout) == (0, "")
    assert "inuse:" in done.stderr
