"""A program or script written for Scudo works unchanged. Each test runs on Debian's Scudo too, so it also
pins the differences that docs/scudo.md lists."""

import platform
import re
import signal
import subprocess
from xml.etree import ElementTree

import pytest

SCUDO = f"/usr/lib/llvm-19/lib/clang/19/lib/linux/libclang_rt.scudo_standalone-{platform.machine()}.so"
MIB = 1 << 20
SIZES = [40, 3000, 200000, 8 * MIB]
QUARANTINE = "quarantine_size_kb=256:thread_local_quarantine_size_kb=64:quarantine_max_chunk_size=2048"
PURGE, PURGE_ALL, PURGE_FAST = 101, 104, 105


class Allocator:
    def __init__(self, scenario, is_ours):
        self.scenario, self.is_ours = scenario, is_ours

    def run(self, name, size=0, options="", program="scudo_client"):
        if self.is_ours:
            return self.scenario(program, name, size, SCUDO_OPTIONS=options)
        # GWP-ASan would move a random few blocks to pages of its own.
        options = f"GWP_ASAN_Enabled=0:{options}"
        return self.scenario(program, name, size, LD_PRELOAD=SCUDO, SCUDO_OPTIONS=options)

    def prints(self, *arguments, **keywords):
        done = self.run(*arguments, **keywords)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    def stops(self, *arguments, **keywords):
        done = self.run(*arguments, **keywords)
        assert done.returncode in (0, -signal.SIGABRT), done.stderr
        opening = "glassheap: " if self.is_ours else "Scudo ERROR: "
        assert done.returncode == 0 or done.stderr.startswith(opening)
        return done.returncode != 0

    def statistics(self, name):
        done = self.run(name)
        assert (done.returncode, done.stdout) == (0, "")
        return done.stderr


@pytest.fixture(params=["scudo", "glassheap"])
def either(request, scenario):
    return Allocator(scenario, request.param == "glassheap")


@pytest.fixture
def ours(scenario):
    return Allocator(scenario, True)


def number_after(label, text):
    return int(re.search(rf"{re.escape(label)} *(\d+)", text)[1])


# ---- The same on both ----

@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("option, fill", [("zero_contents", "0000"), ("pattern_fill_contents", "0xab")])
def test_fill_options(either, option, fill, size):
    if option == "pattern_fill_contents" and size > 65536 and not either.is_ours:
        fill = "mixed" if size < MIB else "0000"
    assert either.prints("print_fill", size, f"{option}=true") == fill


@pytest.mark.parametrize("name, fill", [("zero", "0000"), ("pattern", "0xab")])
def test_fill_functions(either, name, fill):
    turned_on, turned_off = either.prints(f"print_fill_after_set_{name}", 100).split()
    assert turned_on == fill and turned_off != fill


@pytest.mark.parametrize("size", SIZES)
def test_zero_contents_covers_what_realloc_adds(ours, size):
    ours.prints("realloc_zeroes_what_it_adds", size, "zero_contents=1")


def test_built_in_options_apply_and_the_environment_overrides_them(either):
    program = "scudo_client_with_defaults"
    assert either.prints("print_fill", 100, program=program) == "0xab"
    assert either.stops("new_then_free", 100, program=program)
    assert not either.stops("new_then_free", 100, "dealloc_type_mismatch=false", program=program)


@pytest.mark.parametrize("name", ["new_then_free", "malloc_then_delete", "new_array_then_delete"])
def test_dealloc_type_mismatch(either, name):
    assert not either.stops(name, 100)
    assert either.stops(name, 100, "dealloc_type_mismatch=true")


def test_delete_size_mismatch(either):
    assert either.stops("delete_too_large", 100)
    assert not either.stops("delete_too_large", 100, "delete_size_mismatch=false")


def test_may_return_null(either):
    assert either.prints("print_impossible_malloc") == "null"
    assert either.stops("print_impossible_malloc", 0, "may_return_null=false")


def test_the_quarantine_holds_blocks_up_to_its_chunk_size(either):
    assert int(either.prints("print_reuse_distance", 1000)) < 128 * 1024
    assert int(either.prints("print_reuse_distance", 1000, QUARANTINE)) > 200 * 1024
    assert int(either.prints("print_reuse_distance", 8000, QUARANTINE)) < 200 * 1024
    assert either.stops("double_free_after_other_frees", 1000, QUARANTINE)


@pytest.mark.parametrize("code", [100, PURGE, PURGE_ALL, 200, 201])
def test_mallopt_accepts(either, code):
    assert either.prints("print_mallopt", code) == "1"


def test_mallopt_refuses_an_unknown_code(either):
    assert either.prints("print_mallopt", 999) == "0"


def test_a_negative_interval_keeps_free_pages(either):
    assert int(either.prints("print_left_after_spike", 0, "release_to_os_interval_ms=-1")) >= 60
    assert int(either.prints("print_left_without_decay")) >= 60


@pytest.mark.parametrize("code", [PURGE, PURGE_ALL])
def test_a_purge_releases_them(either, code):
    assert int(either.prints("print_left_after_spike", code, "release_to_os_interval_ms=-1")) <= 4


@pytest.mark.parametrize("size", [0, *SIZES])
def test_usable_size_is_the_requested_size(either, size):
    assert either.prints("print_usable_size", size) == str(size)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["iterate_visits_live_blocks_in_range", "disable_holds_other_threads",
                                  "another_thread_enables"])
def test_inspection_functions(either, name, size):
    either.prints(name, size)


@pytest.mark.parametrize("size", SIZES)
def test_uordblks_has_large_blocks_on_scudo_only(either, size):
    is_counted = either.prints("mallinfo_follows_the_heap", size) == "1"
    assert is_counted == (size <= 4 * MIB or not either.is_ours)


def test_malloc_info_counts_blocks_by_size(either):
    document = ElementTree.fromstring(either.prints("print_malloc_info", 100))
    assert {"size": "100", "count": "77"} in [element.attrib for element in document.iter("alloc")]


def test_class_statistics(either):
    [line] = [line for line in either.statistics("print_class_stats").splitlines()
              if re.search(r"inuse: *300\b", line)]
    labels = ["mapped:", "popped:", "pushed:", "inuse:", "total:",
              "releases attempted:" if either.is_ours else "releases:", "last released:",
              "latest pushed bytes:", "region:"]
    assert re.search(".*".join(labels), line)
    assert number_after("popped:", line) - number_after("pushed:", line) == 300
    assert number_after("popped:", line) >= 1000
    assert number_after("total:", line) >= 300
    assert number_after("mapped:", line) * 1024 >= 300 * 3000
    assert number_after(labels[5], line) >= 1 and number_after("last released:", line) > 0
    assert bool(re.search(r"Latest release: \d+:\d{3} seconds ago", line)) == either.is_ours


def test_m_log_stats(either):
    text = either.statistics("log_stats")
    assert "inuse:" in text and "Stats: MapAllocator:" in text and "Latest release" not in text


def test_cache_statistics(either):
    first, second = either.statistics("print_cache_stats").split("----\n")
    assert "Stats: CacheRetrievalStats: SuccessRate: 3/4 (75.00%)" in first
    assert f"SuccessRate: 4/{9 if either.is_ours else 8}" in second
    assert "Stats: MapAllocator: allocated 4 times" in first
    assert "Stats: MapAllocatorCache: EntriesCount: 2, MaxEntriesCount: 2, MaxEntrySize: 33554432" in second


# ---- In later releases of Scudo than Debian's ----

def test_unmaps_by_reason_and_entries_from_the_most_recent(ours):
    text = ours.statistics("print_cache_stats").split("----\n")[1]
    assert number_after("Total Unmaps:", text) == 3
    assert number_after("Unmapped (exceeded MaxEntrySize):", text) == 1
    assert number_after("Unmapped (exceeded DefaultMaxEntriesCount):", text) == 2
    entries = text.split("Cache Entry Info (Most Recent -> Least Recent):")[1]
    assert [int(size) // MIB for size in re.findall(r"BlockSize: (\d+)", entries)] == [24, 16]


def test_m_purge_fast(either):
    assert either.prints("print_mallopt", PURGE_FAST) == ("1" if either.is_ours else "0")


def test_m_purge_fast_releases(ours):
    assert int(ours.prints("print_left_after_spike", PURGE_FAST, "release_to_os_interval_ms=-1")) <= 4


def test_dealloc_align_mismatch(either, ours):
    assert either.stops("delete_misaligned", 100) == either.is_ours
    assert not ours.stops("delete_misaligned", 100, "dealloc_align_mismatch=false")


# ---- Different on purpose ----

@pytest.mark.parametrize("name", ["print_aligned_alloc_of_odd_size", "print_memalign_of_odd_alignment"])
def test_what_glibc_accepts_is_accepted(either, name):
    assert either.prints(name) == ("block" if either.is_ours else "null")


@pytest.mark.parametrize("code", [102, 103])
def test_mallopt_codes_for_what_only_scudo_has(either, code):
    assert either.prints("print_mallopt", code) == ("0" if either.is_ours else "1")


@pytest.mark.parametrize("code", [1, 3, 8])
def test_mallopt_codes_of_glibc(either, code):
    assert either.prints("print_mallopt", code) == ("1" if either.is_ours else "0")


def test_a_spike_goes_back_at_once(ours):
    assert int(ours.prints("print_left_after_spike", 0)) <= 16


def test_only_three_functions_of_scudos_are_missing(library):
    def functions(file):
        listing = subprocess.check_output(["nm", "-D", "--defined-only", file], text=True)
        return set(re.findall(r" [TW] (\w+)", listing))

    assert functions(SCUDO) - functions(library) == {
        "malloc_disable_memory_tagging", "malloc_set_add_large_allocation_slack",
        "malloc_set_track_allocation_stacks"}


def test_an_overflow_by_one_byte_is_caught(either):
    assert either.stops("overflow_by_terminator", 100) == either.is_ours


@pytest.mark.parametrize("option", ["allocation_ring_buffer_size=10", "GWP_ASAN_PerfectlyRightAlign=1"])
def test_an_option_without_meaning_gets_one_warning(ours, option):
    done = ours.run("print_usable_size", 5, option)
    assert (done.returncode, done.stdout) == (0, "5\n")
    [warning] = done.stderr.splitlines()
    assert warning.startswith("glassheap: ") and option in warning
