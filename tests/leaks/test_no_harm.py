"""The process goes on as before, and nothing that it holds is called lost."""

import os
import platform
import random
import re
import select
import signal
import subprocess
import time
from pathlib import Path

import pytest

BOTH_WAYS = pytest.mark.parametrize("mebibytes", [0, 24], ids=["stopped", "copied"])
ON_X86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="calls are mended only on x86-64")
KERNEL = [*map(int, re.findall(r"\d+", platform.release())[:2])]


def status(pid, field):
    return re.search(rf"{field}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text())[1]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def children(pid):
    return "".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))


@BOTH_WAYS
def test_pointers_in_odd_places(mebibytes, started, scan, program):
    with started(program("leaks_hosts"), "odd_roots", mebibytes) as process:
        before = [int(status(process.pid, field)) for field in ("RssAnon", "VmPTE")]
        report = scan(process.pid)
        after = [int(status(process.pid, field)) for field in ("RssAnon", "VmPTE")]
    assert report["leaks"]["lost_blocks"] == 0 and report["leaks"]["reachable_blocks"] > 26
    assert after[0] < before[0] + 512 and after[1] < before[1] + 64
    if platform.machine() == "x86_64" and status("self", "Seccomp") == "0":
        assert (report["leaks"]["why_paused"] is None) == (mebibytes > 0)


@pytest.mark.parametrize("name, number", [("stack_in_frame", 0), ("handler_in_frame", 0),
                                          ("carved_stack", 0), ("carved_stack", 1)])
def test_frames_below_the_stack_pointer_may_be_live(name, number, started, scan, program):
    with started(program("leaks_hosts"), name, number) as process:
        assert scan(process.pid)["leaks"]["lost_blocks"] == 0


@ON_X86
def test_dead_stack_hides_nothing(started, scan, program):
    with started(program("leaks_hosts"), "dead_stacks", 0) as process:
        tasks = [*Path(f"/proc/{process.pid}/task").glob("*/syscall")]
        wait_until(lambda: any(task.read_text().startswith("34 ") for task in tasks))  # pause
        assert scan(process.pid)["leaks"]["lost_bytes"] == 2000


@ON_X86
@BOTH_WAYS
@pytest.mark.skipif(KERNEL < [6, 13], reason="no guard markers")
def test_nor_does_an_ended_stack_above_a_guard_marker(mebibytes, started, scan, program):
    with started(program("leaks_hosts"), "marked_stack", mebibytes) as process:
        assert scan(process.pid)["leaks"]["lost_bytes"] == 1000


@BOTH_WAYS
def test_pointers_that_only_epoll_has(mebibytes, started, scan, program):
    with started(program("leaks_hosts"), "epoll_data", mebibytes) as process:
        report = scan(process.pid)
    assert report["leaks"]["lost_blocks"] == 0
    assert [holder["bytes"] for holder in report["holders"] if "epoll" in holder["name"]] == [2000]


@BOTH_WAYS
@pytest.mark.parametrize("options", ["", "guard_bytes=1"])
def test_pointers_that_move_among_threads_that_come_and_go(options, mebibytes, started, scan, program):
    with started(program("leaks_hosts"), "moving", mebibytes, options=options) as process:
        assert [scan(process.pid)["leaks"]["lost_blocks"] for _ in range(8)] == [0] * 8


@ON_X86
@BOTH_WAYS
@pytest.mark.parametrize("name", ["blocked", "filtered", "signals", "interrupted"])
def test_calls_and_signals_go_on(name, mebibytes, started, scan, program):
    with started(program("leaks_hosts"), name, mebibytes) as process:
        threads = status(process.pid, "Threads")
        reasons = [scan(process.pid)["leaks"]["why_paused"] for _ in range(4)]
        wait_until(lambda: status(process.pid, "Threads") == threads)
        assert children(process.pid) == "" and status(process.pid, "TracerPid") == "0"
    if name == "filtered" and mebibytes:
        assert "seccomp" in reasons[0]


@ON_X86
@pytest.mark.skipif(KERNEL < [6, 4], reason="the kernel does not say whose calls it dispatches")
def test_a_thread_that_may_call_only_from_libc(started, scan, program):
    with started(program("leaks_hosts"), "dispatched", 24) as process:
        assert all(scan(process.pid)["leaks"]["why_paused"] for _ in range(2))


@ON_X86
@BOTH_WAYS
def test_transfers_are_finished_wherever_they_are_cut(mebibytes, started, scan, program):
    with started(program("leaks_hosts"), "transfers", mebibytes) as process:
        for _ in range(14):
            scan(process.pid)
            process.send_signal(signal.SIGUSR1)
            assert process.stdout.readline() == b"moved\n"


@ON_X86
@pytest.mark.parametrize("name", ["timeouts", "socket_timeouts"])
@pytest.mark.skipif(not os.path.exists("/proc/self/sched"), reason="no time of a thread's last run")
def test_timeouts_run_out_between_scans_and_never_early(name, started, scan, program):
    if name == "socket_timeouts" and status("self", "Seccomp") != "0":
        pytest.skip("under a filter, a socket's timeout starts again")
    with started(program("leaks_hosts"), name, 0) as process:
        wait_until(lambda: scan(process.pid) and select.select([process.stdout], [], [], 0.3)[0])
        assert process.stdout.readline() == b"over\n"


@ON_X86
@pytest.mark.parametrize("victim", ["command", "tracer"])
def test_being_killed_at_any_instant(victim, started, glassheap, scan, program):
    """With the tracer gone too, a call may see EINTR, so that program has none that can."""
    dice = random.Random(1)
    with started(program("leaks_hosts"), "blocked" if victim == "command" else "signals", 24) as process:
        threads = status(process.pid, "Threads")
        for _ in range(40):
            words = [glassheap, "leaks", str(process.pid)]
            with subprocess.Popen(words, stdout=subprocess.DEVNULL) as command:
                while (tracer := int(status(process.pid, "TracerPid"))) == 0 and command.poll() is None:
                    pass
                time.sleep(dice.random() ** 3 * 0.005)
                if victim == "tracer" and str(tracer) in children(command.pid).split():
                    os.kill(tracer, signal.SIGKILL)
                command.kill()
            wait_until(lambda: status(process.pid, "TracerPid") == "0")
            wait_until(lambda: status(process.pid, "Threads") == threads)
        assert scan(process.pid)["leaks"]["lost_blocks"] == 0 and children(process.pid) == ""


def test_a_plain_stop_would_be_noticed(started, program):
    """The control for the tests above."""
    with started(program("leaks_hosts"), "polling", 0, status=1, stderr=subprocess.DEVNULL) as process:
        def is_noticed():
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
            process.send_signal(signal.SIGCONT)
            return process.poll() is not None
        wait_until(is_noticed)


def test_a_stopped_process_stays_stopped(started, scan, program):
    with started(program("leaks_hosts"), "signals", 24) as process:
        process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        assert scan(process.pid)["leaks"]["lost_blocks"] == 0
        wait_until(lambda: status(process.pid, "State") == "T")
        assert os.waitpid(process.pid, os.WNOHANG | os.WUNTRACED | os.WCONTINUED) == (0, 0)
        process.send_signal(signal.SIGCONT)
