"""Functions and options that hosts rely on."""

import platform
import signal

import pytest

MIB = 1 << 20


@pytest.mark.parametrize("options", ["", "sample_bytes=1", "hardening=strict"])
@pytest.mark.parametrize("name", ["enabled_while_the_disabler_allocates", "enabled_after_the_disabler_ended",
                                  "forks_while_disabled"])
def test_malloc_enable_from_another_thread(passes, name, options):
    passes("runtimes_host", name, 100, options=options)


@pytest.mark.parametrize("options, scudo_options, stops", [
    ("hardening=strict", "", True),
    ("hardening=strict:dealloc_type_mismatch=0", "", False),
    ("dealloc_type_mismatch=0:hardening=strict", "", False),
    ("hardening=strict", "dealloc_type_mismatch=false", False),
    ("hardening=default", "hardening=strict", False),
])
def test_strict_obeys_dealloc_type_mismatch(scenario, options, scudo_options, stops):
    done = scenario("runtimes_cxx_host", "new_then_free_beside_a_plain_plugin", options=options,
                    SCUDO_OPTIONS=scudo_options)
    assert done.returncode == (-signal.SIGABRT if stops else 0)


@pytest.mark.parametrize("size", [50000, MIB, 10 * MIB, 100 * MIB])
def test_mallinfo2_as_glibcs_users_read_it(passes, on, size):
    passes("runtimes_host", "mallinfo2_counts_each_block_once", size, **on)


@pytest.mark.parametrize("name", ["closes_and_reopens_descriptors", "a_childs_closed_pipe_ends"])
@pytest.mark.parametrize("kernel", ["new", "old"])
def test_profile_memory_leaves_the_descriptors_alone(passes, tmp_path, name, kernel):
    path = tmp_path / "profile"
    passes("runtimes_host", name if kernel == "new" else "without_close_range", 3,
           options=f"profile_memory={path}", PROFILE=str(path), THEN=name)


def test_profile_memory_stops_where_it_would_share_the_descriptors(scenario, tmp_path):
    done = scenario("runtimes_host", "without_close_range", 2, options=f"profile_memory={tmp_path}/profile",
                    THEN="a_childs_closed_pipe_ends")
    assert done.returncode == 0 and done.stderr.count("allows close_range or unshare") == 1


@pytest.mark.parametrize("options, processes", [("", 0), ("allow_inspect=1", 2)])
def test_allow_inspect_asks_yama_in_each_process(passes, library, tmp_path, options, processes):
    """long_machine.py has its effect on a kernel with Yama."""
    trace = tmp_path / "trace"
    passes("runtimes_host", "forks", options=options, LD_PRELOAD="",
           prefix=["strace", "-f", "-e", "prctl", "-o", trace, "-E", f"LD_PRELOAD={library}"])
    askers = {line.split()[0] for line in trace.read_text().splitlines() if "PR_SET_PTRACER_ANY" in line}
    assert len(askers) == processes


def test_syscall_is_libcs(passes, on):
    passes("runtimes_host", "syscall_passes_everything_on", **on)
    passes("runtimes_host", "probes_a_feigned_seccomp", **on)
    if platform.machine() == "x86_64":
        passes("runtimes_host", "syscall_returns_on_a_new_stack", **on)


@pytest.mark.parametrize("order", [1, -1])
def test_exec_beside_a_preload_that_wraps_main(passes, build, library, order):
    preloads = ":".join(map(str, [library, build / "tests/bin/libruntimes_main_wrapper.so"][::order]))
    passes("runtimes_host", "syscall_passes_everything_on", prefix=["env", "sh", "-c", 'exec "$@"', "sh"],
           LD_PRELOAD=preloads)


def test_valgrind_finds_no_fault_in_a_correct_program(passes, on):
    valgrind = ["valgrind", "-q", "--error-exitcode=9"]
    passes("runtimes_host", "each_way_to_allocate", 100, prefix=valgrind, **on)
