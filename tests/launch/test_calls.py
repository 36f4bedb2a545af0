"""How a process reaches its recorder: from any sandbox, and without waiting for one that is not there."""

import ctypes
import os
import re
import shutil
import signal
import subprocess

import pytest

from recorder.support import LIMIT_SECONDS, can_unshare, eventually, go_on, holds, read_line, said, state

WORK = "hold 3 mark early spike 40 hold 9 exit 5"
MALLOCS_CALLS = {"mmap", "munmap", "mremap", "mprotect", "madvise", "brk", "futex", "getrandom",
                 "clock_gettime", "sched_yield"}


def call_numbers(lab):
    macros = lab.call(["cc", "-dM", "-E", "-include", "sys/syscall.h", "-"]).stdout
    return dict(re.findall(r"__NR(?:3264)?_(\w+) (\d+)", macros))


def jail(lab, program, command, more_calls=frozenset(), launcher="jail"):
    """Starts a program with no calls but those, malloc's and the ones that it makes on glibc."""
    lab.call(["strace", "-o", "trace", *command])
    names = set(re.findall(r"^(\w+)\(", (lab.folder / "trace").read_text(), re.MULTILINE))
    assert "execve" in names and not names & {"socket", "prctl", "getpid", "getrusage"}
    numbers = call_numbers(lab)
    allowed = (names | MALLOCS_CALLS | more_calls) & set(numbers)
    return [program(launcher), ",".join(numbers[name] for name in allowed)]


@pytest.mark.parametrize("launcher", ["jail", "static_jail"])
@pytest.mark.parametrize("parent", [[], ["sh", "-c", '"$@"; exit $?', "sh"]], ids=["root", "child"])
def test_a_program_in_the_tightest_sandbox_lives_and_is_recorded(lab, program, parent, launcher):
    jailed = [*jail(lab, program, [lab.program, *WORK.split()], launcher=launcher), lab.program]
    assert lab.call([*jailed, "say", "forbidden"]).returncode == -signal.SIGSYS
    assert lab.run([*parent, *jailed, *WORK.split()]).returncode == 5
    assert holds(lab.marks()["early"], 3) and holds(lab.live_at_exit()[-1], 12)
    assert lab.report()["rss"]["parts"]["heap_live"] >= 42 << 20


@pytest.mark.parametrize("way", [[], ["JAIL_BY=seccomp"], ["JAIL_BY=prctl"]])
def test_a_sandbox_that_forbids_files_can_start_a_static_program(lab, program, way):
    inner = [program("static_starter")]
    jailed = jail(lab, program, inner)
    assert lab.call([*jailed, shutil.which("true")]).returncode == -signal.SIGSYS
    result = lab.run(["env", *way, *jailed, *inner])
    assert result.returncode == 2 and "jail:" not in result.stderr


def test_a_program_that_inherits_a_sandbox_can_start_another(lab, program):
    command = [program("starter"), "execv", shutil.which("true")]
    jailed = jail(lab, program, command)
    assert "fcntl(" not in (lab.folder / "trace").read_text()
    assert lab.run([*jailed, *command]).returncode == 0
    # An older loader does without pread64, so the filter need not allow it.
    lab.run(["strace", "-o", "trace", *jailed, *command], "--force")
    look = (lab.folder / "trace").read_text().partition("/proc/thread-self/")[2].partition("execve(")[0]
    made = set(re.findall(r"^(\w+)\(", look, re.MULTILINE))
    assert "openat" in made and made <= {"access", "faccessat", "openat", "read", "close"}


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
def test_run_lives_in_a_unit_that_may_not_choose_its_cores(lab, program, glassheap):
    """As under SystemCallFilter=~@resources. It would move itself, on an idle machine, and its partner."""
    (lab.folder / "idle").write_text("0.00 0.00 0.00 2/100 1000\n")
    idle = ["unshare", "-Urm", "sh", "-c", 'mount --bind idle /proc/loadavg && exec "$@"', "sh"]
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    jailed = [*idle, *one_core, program("jail"), f"~{call_numbers(lab)['sched_setaffinity']}"]
    assert lab.call([*jailed, shutil.which("taskset"), *one_core[1:], "true"]).returncode == -signal.SIGSYS
    assert lab.call([*jailed, glassheap, "run", "--", lab.program, *WORK.split()]).returncode == 5


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-tools")
def test_a_musl_program_lives_in_a_sandbox_that_lets_it_load_libraries(lab, program):
    (lab.folder / "seven.c").write_text("int main(void) { return 7; }")
    assert lab.call(["musl-gcc", "seven.c", "-o", "seven"]).returncode == 0
    jailed = jail(lab, program, ["./seven"], {"open", "fcntl", "fstat", "read", "close"})
    assert lab.run([*jailed, "./seven"]).returncode == 7


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
def test_a_child_in_namespaces_of_its_own_is_recorded_from_its_start(lab):
    lab.run(["unshare", "-Urnipf", "--mount-proc", lab.program, *WORK.split()])
    assert holds(lab.marks()["early"], 3) and holds(lab.live_at_exit()[-1], 12)


def test_threads_mark_at_one_time(lab, program):
    assert lab.run([program("marking_threads")]).returncode == 0
    assert set(lab.marks()) == {f"{thread}.{mark}" for thread in range(16) for mark in range(5)}


def test_no_mark_is_lost_with_the_thread_that_it_was_read_through(lab, program):
    assert lab.run([program("ending_threads")]).returncode == 0
    assert list(lab.marks()) == [str(mark) for mark in range(60)]


@pytest.mark.parametrize("flags", [[], ["-static"]], ids=["dynamic", "static"])
def test_a_child_with_the_library_linked_in(lab, root, build, flags):
    subprocess.run(["cc", "-D_GNU_SOURCE", f"-I{root}/include", root / "tests/recorder/recorded.c", *flags,
                    build / "libglassheap.a", "-o", lab.folder / "linked"], check=True)
    assert lab.run(["sh", "-c", f"./linked {WORK}; exit $?"]).returncode == 5
    assert holds(lab.marks()["early"], 3) and holds(lab.live_at_exit()[-1], 12)


def test_record_polls_a_process_whose_library_was_deleted(lab, library, preloaded):
    copy = shutil.copy(library, lab.folder)
    target = lab.spawn([lab.program, *"hold 3 say ready wait mark late hold 2".split()],
                       env=preloaded("allow_inspect=1", LD_PRELOAD=copy))
    pid = said(target, "ready")
    os.remove(copy)
    record = lab.spawn([lab.glassheap, "record", str(pid), "-o", lab.path])
    assert "recording" in read_line(record.stderr)
    go_on(target)
    assert record.wait(LIMIT_SECONDS) == 0
    assert holds(lab.marks()["late"], 3) and holds(lab.live_at_exit()[0], 5)


# ---- A recorder that does not work ----

BUSY = "mark a spike 20 spike 40 hold 9 fork mark b spike 60 end reap mark c"


def count_waits(trace):
    """One with no time at all is the unwinder's test of an address."""
    assert "futex(" in trace
    return len(re.findall(r"FUTEX_WAIT(?!.*tv_sec=0, tv_nsec=0})", trace))


def start_traced(lab):
    """A process that waits, then does all that calls a recorder, and has children that do so too."""
    script = f'"$0" hold 5 mark first say ready wait {BUSY}; "$0" {BUSY}; "$0" say through'
    trace = ["strace", "-f", "-o", "trace", "-e", "trace=futex,read"]
    run = lab.start([*trace, "sh", "-c", script, lab.program])
    said(run, "ready")
    assert count_waits((lab.folder / "trace").read_text()) > 0
    return run


def waits_after_going_on(lab, run):
    go_on(run)
    said(run, "through")
    return count_waits((lab.folder / "trace").read_text().rpartition('"\\n", 1)')[2])


def test_nobody_waits_for_a_stopped_recorder(lab):
    run = start_traced(lab)
    run.send_signal(signal.SIGSTOP)
    eventually(lambda: all(state(task) == "T" for task in os.listdir(f"/proc/{run.pid}/task")))
    assert waits_after_going_on(lab, run) == 0


def test_nobody_waits_for_a_dead_recorder(lab):
    run = start_traced(lab)
    run.kill()
    run.wait()
    assert waits_after_going_on(lab, run) == 0


def test_only_the_first_waits_for_a_recorder_that_hangs(lab):
    seize, interrupt, detach, any_child = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    run = lab.start(["sh", "-c", '"$0" say ready wait mark lost say gave-up; '
                     f'strace -f -o trace -e trace=futex "$0" {BUSY}; "$0" say through wait', lab.program])
    said(run, "ready")
    # This stops its main thread alone.
    assert ptrace(seize, run.pid, None, None) == 0 and ptrace(interrupt, run.pid, None, None) == 0
    os.waitpid(run.pid, any_child)
    go_on(run)
    said(run, "gave-up")
    said(run, "through")
    ptrace(detach, run.pid, None, None)
    assert count_waits((lab.folder / "trace").read_text()) == 0


def test_calls_are_answered_again_once_the_recorder_goes_on(lab):
    run = lab.start("mark before say ready wait mark missed say through wait hold 4 mark after")
    said(run, "ready")
    run.send_signal(signal.SIGSTOP)
    eventually(lambda: all(state(task) == "T" for task in os.listdir(f"/proc/{run.pid}/task")))
    go_on(run)
    said(run, "through")
    run.send_signal(signal.SIGCONT)
    lab.wait_for("SELECT 1 FROM recording WHERE marks_skipped = 1")
    run.communicate(b"\n", LIMIT_SECONDS)
    assert list(lab.marks()) == ["before", "after"] and holds(lab.live_at_exit()[0], 4)


def test_run_ends_though_its_keeper_cannot_be_woken(lab, program, library):
    lab.glassheap = shutil.copy(lab.glassheap, lab.folder)
    shutil.copy(library, lab.folder)
    assert lab.run([program("keeper_mover")]).returncode == 3
