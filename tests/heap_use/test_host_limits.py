"""A program that fits a limit on glibc fits it here too."""

import resource
import subprocess

import pytest

MIB = 1 << 20
CURRENT, FUTURE, ON_FAULT = 1, 2, 4

may_lock = pytest.mark.skipif(0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < 8 * MIB,
                              reason="needs the usual 8 MiB of locked memory")


@pytest.fixture
def figures(passes, read_figures):
    return lambda *arguments, **keywords: read_figures(passes("host_limits", *arguments, **keywords))


@pytest.fixture
def on_glibc(figures):
    return lambda *arguments, **keywords: figures(*arguments, LD_PRELOAD="", **keywords)


@may_lock
@pytest.mark.parametrize("when", [{}, {"LATE": "1"}], ids=["early", "late"])
@pytest.mark.parametrize("flags", [CURRENT, FUTURE, CURRENT | FUTURE, CURRENT | FUTURE | ON_FAULT])
def test_a_daemon_can_lock_its_memory_under_8_mib(figures, on_glibc, flags, when):
    for run in (on_glibc, figures):
        run("a_daemon_locks_its_memory", flags, **when)


@may_lock
@pytest.mark.parametrize("how", [{}, {"GROWN": "1"}], ids=["at_once", "grown"])
def test_a_freed_block_does_not_count_against_the_lock(figures, on_glibc, how):
    for run in (on_glibc, figures):
        run("a_daemon_locks_after_a_large_block", 8 * MIB, **how)


@may_lock
@pytest.mark.parametrize("how", [{}, {"LATE": "1"}, {"LATE": "1", "INHERITED": "1"}],
                         ids=["early", "late", "first_call_is_free"])
def test_a_locked_daemon_can_start_its_threads(figures, on_glibc, how):
    for run in [on_glibc] + [figures] * 30:
        run("a_locked_daemon_has_threads", 24, **how)


@may_lock
def test_unused_slots_do_not_count_against_the_lock(figures, on_glibc):
    for run in (on_glibc, figures):
        run("a_daemon_locks_after_reading_its_settings", 2 * MIB)


@may_lock
def test_a_locked_heap_grows_as_one_mapping(figures):
    assert figures("a_locked_heap_grows", 2 * MIB, options="sample_bytes=0").mappings <= 4


@may_lock
def test_a_locked_heap_serves_every_size(figures):
    figures("a_locked_heap_serves_every_size")


@pytest.mark.parametrize("size, most", [(1000, 2.5 * MIB), (8 * MIB, 5 * MIB), (100 * MIB, 12 * MIB)])
def test_addresses_are_taken_in_proportion(figures, on_glibc, size, most):
    ours, glibcs = (run("addresses_beside_the_blocks", size).beside for run in (figures, on_glibc))
    assert ours <= glibcs + most


def test_ls_runs_with_few_addresses(preloaded, root):
    outputs = [subprocess.run(["prlimit", f"--as={8 * MIB}", "ls", root], env=preloaded(LC_ALL="C", **more),
                              check=True, capture_output=True).stdout for more in ({}, {"LD_PRELOAD": ""})]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("options", ["", "hardening=strict"])
@pytest.mark.parametrize("distance", [MIB, 12 * MIB, 32 * MIB, 50 * MIB])
def test_the_heap_grows_round_a_mapping_of_the_programs(figures, distance, options):
    figures("a_mapping_in_the_way", distance, options=options)


@pytest.mark.parametrize("size", [64 * MIB, 100 * MIB])
def test_a_prefaulted_heap_takes_almost_no_faults(figures, on_glibc, size):
    for run in (on_glibc, figures):
        assert run("a_prefaulted_heap", size).faults < 100


def test_large_blocks_leave_no_guard_marker(figures):
    figures("large_blocks_leave_no_marker", 7000)


@pytest.mark.parametrize("options", ["", "sample_bytes=1", "hardening=strict"])
def test_calls_fit_a_small_stack(figures, options):
    assert figures("calls_on_a_small_stack", options=options).stack <= 2048
