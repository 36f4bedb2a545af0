"""Programs that bring an allocator run as without the library, and the report says whose heap it is."""

import json
import signal
import subprocess

import pytest

from recorder.support import eventually

MIB = 1 << 20
SIZES = [100, 20000, 5 * MIB]


@pytest.mark.parametrize("name", ["reallocarray_uses_its_realloc", "operators_use_its_malloc"])
def test_the_programs_own_malloc(passes, on, name):
    passes("runtimes_own_malloc", name, **on)


@pytest.mark.parametrize("name", ["reallocarray_uses_its_realloc", "operators_use_its_malloc"])
def test_a_malloc_that_is_preloaded_first(passes, program, library, name):
    passes("runtimes_pool_user", name, LD_PRELOAD=f"{program('libruntimes_pool.so')} {library}")


def test_the_report_says_that_the_heap_is_the_programs(recorded, program):
    summary, text, report = recorded(program("runtimes_own_malloc"), "hold", 30)
    assert (report["malloc_from"], report["malloc_replaced"]) == ("[program]", None)
    assert report["rss"]["parts"]["other_anonymous"] >= 30 * MIB
    for words in summary, text, " ".join(report["notes"]):
        assert "has its own malloc, in the program" in words and "No findings" not in words


def test_what_a_wrapper_passes_on_is_reported(recorded, program):
    _, _, report = recorded(program("runtimes_wrapping_host"), "hold", 30)
    assert report["malloc_from"] == "[program]" and report["heap"]["live_bytes"] // MIB == 30


@pytest.mark.parametrize("host", ["runtimes_host", "runtimes_fixed_host", "runtimes_linked_host"])
def test_nothing_is_said_of_a_program_without_an_allocator(recorded, program, host):
    _, text, report = recorded(program(host), "not_deep", 100)
    assert (report["malloc_from"], report["malloc_replaced"]) == (None, None)
    assert "own malloc" not in text and "replaced" not in text


def test_a_replaced_malloc_in_a_file_of_the_old_layout(recorded, program):
    _, _, report = recorded(program("runtimes_pool_user"), "hold", 30)
    assert report["malloc_replaced"] == "libruntimes_pool.so" and report["heap"]["live_bytes"] // MIB == 30


def test_free_by_the_handle_of_a_replaced_malloc(passes, program, library):
    passes("runtimes_host", "free_by_a_files_handle", 100, FILE=program("libruntimes_pool.so"),
           LD_PRELOAD=f"{library} {program('libruntimes_pool.so')}")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", ["blocks_cross_over", "flags_are_obeyed"])
@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_jemallocs_functions(passes, on, binding, name, size):
    passes(f"runtimes_jemalloc_{binding}", name, size, **on)


def test_an_arena_of_the_programs_stays_jemallocs(passes, on):
    passes("runtimes_jemalloc_now", "own_arena_stays_jemallocs", 20000, **on)


@pytest.mark.parametrize("name, opening", [("free_of_a_global", "invalid free"),
                                           ("double_dallocx", "double free")])
def test_misuse_is_still_caught_beside_jemalloc(scenario, name, opening):
    done = scenario("runtimes_jemalloc_now", name, 100)
    assert done.returncode == -signal.SIGABRT and done.stderr.startswith(f"glassheap: {opening}")


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("allocator", ["tcmalloc", "mimalloc"])
def test_prefixed_functions(passes, on, allocator, size):
    passes(f"runtimes_{allocator}", "blocks_cross_over", size, **on)
    passes(f"runtimes_{allocator}", "rarer_functions_take_either_block", size, **on)


def test_the_report_says_that_jemalloc_was_replaced(recorded, program):
    summary, text, report = recorded(program("runtimes_jemalloc_now"), "hold", 30)
    assert (report["malloc_from"], report["malloc_replaced"]) == (None, "libjemalloc.so.2")
    assert report["heap"]["live_bytes"] // MIB == 30 and report["sites"][0]["frames"][0]["function"] == "hold"
    for words in summary, text:
        assert "glassheap replaced the malloc of libjemalloc.so.2" in words


@pytest.mark.parametrize("name, words", [("runtimes_own_malloc", "malloc is that of [program]"),
                                         ("runtimes_jemalloc_now", "replaced the malloc of libjemalloc")])
def test_a_process_says_so_in_its_own_report(scenario, name, words):
    assert words in scenario(name, "hold", 1, options="report_at_exit=1").stderr


def test_a_live_redis(glassheap, preloaded, tmp_path):
    with subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", "socket", "--logfile", "log"],
                          cwd=tmp_path, env=preloaded("allow_inspect=1")) as server:
        try:
            eventually((tmp_path / "socket").exists)
            report = json.loads(subprocess.check_output([glassheap, "report", str(server.pid), "--json"]))
        finally:
            server.kill()
    assert report["malloc_replaced"] == "libjemalloc.so.2" and "replaced" in report["notes"][0]
