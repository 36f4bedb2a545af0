"""Hosts that have broken other allocators."""

import os
import resource
import signal
from pathlib import Path

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("options", ["", "sample_bytes=1"])
@pytest.mark.parametrize("order", ["{wrapper}", "{wrapper} {library}", "{library} {wrapper}"])
def test_another_preload_allocates_in_its_wrappers(passes, program, library, order, options):
    preload = order.format(wrapper=program("field_wrapper.so"), library=library)
    assert passes("field", "small_program", options=options, LD_PRELOAD=preload) == "wrapped\n"


def test_the_library_arrives_through_dlopen(passes, library):
    passes("field", "library_arrives_through_dlopen", LD_PRELOAD="", PLUGIN=library)


def test_a_deep_bound_plugin_that_links_the_library_frees_the_hosts_block(passes, program):
    passes("field", "deep_bound_plugin_frees_the_hosts_block", PLUGIN=program("field_linked_plugin.so"))


def test_new_fails_in_a_plugin_of_a_c_host(passes, program, on):
    passes("field", "new_fails_in_a_plugin_of_a_c_host", PLUGIN=program("field_plugin.so"), **on)


@pytest.mark.parametrize("name", ["other_forms_use_the_programs_own",
                                  "nothrow_forms_catch_what_the_programs_own_throws"])
def test_the_program_replaces_some_operators(passes, on, name):
    passes("field_own_operators", name, **on)


def test_fortified_code_fills_a_block_to_its_usable_size(passes):
    passes("field_fortified", "fill_to_the_usable_size")


@pytest.mark.parametrize("size", [20000, MIB, 8 * MIB, 128 * MIB])
def test_free_keeps_errno_when_system_calls_fail(passes, on, size):
    passes("field", "free_keeps_errno_when_system_calls_fail", size, **on)


@pytest.mark.parametrize("options", ["", "sample_bytes=1", "hardening=strict"])
def test_closing_descriptors_unsharing_and_changing_user_go_as_on_glibc(passes, options):
    assert (passes("field", "host_pulls_the_floor_away", options=options)
            == passes("field", "host_pulls_the_floor_away", LD_PRELOAD=""))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may lock this much memory")
def test_all_memory_is_locked(passes, on):
    passes("field", "all_memory_is_locked", **on)


@pytest.mark.skipif(Path("/proc/sys/kernel/core_pattern").read_text()[0] in "|/@"
                    or resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY,
                    reason="this system writes no core file to the working directory")
def test_a_tiny_program_leaves_a_small_core_file(scenario, on, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = scenario("field", "tiny_program_aborts", prefix=["prlimit", "--core=unlimited"], **on)
    assert done.returncode == -signal.SIGABRT
    [core] = tmp_path.iterdir()
    assert core.stat().st_size < 16 * MIB
