"""`run` towards the command: what it inherits, how it ends, and why it may not start."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from recorder.support import (FAKE_CGROUP, LIMIT_SECONDS, can_unshare, eventually, go_on, holds, read_line,
                              said)


def test_streams_and_status_are_the_commands(lab):
    result = lab.run(["sh", "-c", "cat; echo oops >&2; exit 7"], input="in\n")
    assert (result.returncode, result.stdout) == (7, "in\n")
    assert result.stderr.startswith("oops\n")
    assert lab.rows("SELECT ending, exit_status FROM processes WHERE is_root") == [("exit", 7)]


def test_true_gets_a_summary(lab):
    result = lab.run(["true"])
    assert (result.returncode, result.stdout) == (0, "")
    assert "mapped files" in result.stderr and str(lab.path) in result.stderr
    assert len(lab.live_at_exit()) == 1
    assert list(lab.folder.iterdir()) == [lab.path]


def test_a_short_program_is_read_exactly_at_exit(lab):
    assert "live heap" in lab.run("hold 5").stderr
    assert holds(lab.report("--at", "end")["heap"]["live_bytes"], 5)


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGSEGV, signal.SIGKILL, signal.SIGINT,
                                    signal.SIGPIPE, signal.SIGRTMIN + 1])
def test_it_dies_of_the_same_signal(lab, number):
    result = lab.run(f"raise {int(number)}", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert result.returncode == -number
    assert f"signal {int(number)}" in result.stderr and "out of memory" not in result.stderr
    assert lab.rows("SELECT ending, signal, oom_killed FROM processes") == [("signal", number, 0)]


@pytest.mark.parametrize("redirection", ["", "<&-", "2>&-", "7</dev/null"])
def test_the_command_has_the_descriptors_that_run_was_given(lab, redirection):
    shell = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    alone = lab.call([*shell, lab.program, "descriptors"])
    assert lab.call([*shell, *lab.command("descriptors")]).stdout == alone.stdout
    assert lab.column("PRAGMA integrity_check") == ["ok"]


def test_a_pipe_closes_when_the_command_closes_it(lab):
    run = lab.start("close-output wait")
    assert read_line(run.stdout) == ""
    assert run.poll() is None


@pytest.mark.parametrize("name, mode, kind", [("lock", "w", fcntl.LOCK_EX), ("cat", "r", fcntl.LOCK_SH)])
def test_an_inherited_fcntl_lock_stays_the_commands(lab, name, mode, kind):
    shutil.copy(shutil.which("cat"), lab.folder)
    with open(lab.folder / name, mode) as file:
        result = lab.run(["./cat", f"/proc/self/fdinfo/{file.fileno()}", "/proc/self/maps"],
                         pass_fds=[file.fileno()], preexec_fn=lambda: fcntl.lockf(file, kind))
    assert ": POSIX" in result.stdout and "libglassheap.so" in result.stdout
    assert "fcntl lock" in result.stderr and "is not recorded" in result.stderr


def test_a_closed_standard_error_does_not_change_the_status(lab):
    run = lab.start("wait exit 3")
    run.stderr.close()
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 3


def test_ignored_and_blocked_signals_are_inherited(lab):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    command = ["grep", "^Sig[BI]", "/proc/self/status"]
    result = lab.run(command, preexec_fn=prepare)
    assert (result.returncode, result.stdout) == (0, lab.call(command, preexec_fn=prepare).stdout)


def test_preloads_and_options_are_kept(lab, library):
    environment = {**os.environ, "LD_PRELOAD": "libm.so.6",
                   "GLASSHEAP_OPTIONS": "sample_bytes=9,huge_pages=0"}
    result = lab.run(["printenv", "LD_PRELOAD", "GLASSHEAP_OPTIONS"], "--sample-bytes", "4k", env=environment)
    preloads, options = result.stdout.split()
    ours, theirs = preloads.split(":")
    assert ours == str(library) and theirs == "libm.so.6"
    assert options == "sample_bytes=9,huge_pages=0:sample_bytes=4096"
    assert set(lab.column("SELECT sample_bytes FROM snapshots")) == {4096}


def install(lab, library, prefix):
    (prefix / "lib").mkdir(parents=True)
    (prefix / "bin").mkdir()
    lab.glassheap = shutil.copy(lab.glassheap, prefix / "bin")
    return shutil.copy(library, prefix / "lib")


@pytest.mark.parametrize("folder", ["plain", "with space", "with:colon", "$LIB"])
def test_an_installation_anywhere(lab, library, folder):
    install(lab, library, lab.folder / folder)
    for _ in range(2):
        result = lab.run(f"exec {lab.program} hold 3", "--force",
                         env={**os.environ, "TMPDIR": str(lab.folder)})
        assert "ld.so" not in result.stderr
        assert holds(lab.live_at_exit()[0], 3)


def test_a_missing_library(lab, library):
    os.remove(install(lab, library, lab.folder / "prefix"))
    result = lab.run("say started")
    assert (result.returncode, result.stdout) == (125, "")
    assert "cannot find" in result.stderr and "libglassheap.so" in result.stderr


@pytest.mark.parametrize("name, status, message", [
    ("no-such-command", 127, "no-such-command: command not found"),
    ("./no-such-file", 127, "No such file"),
    ("ls -l", 127, "unquoted"),
    ("orphan", 127, "write ./orphan"),
    ("./orphan", 127, "interpreter"),
    ("./text", 126, "chmod +x"),
    ("/", 126, "Is a directory"),
])
def test_a_command_that_cannot_run(lab, name, status, message):
    (lab.folder / "text").write_text("true\n")
    (lab.folder / "orphan").write_text("#!/no/such/interpreter\n")
    (lab.folder / "orphan").chmod(0o755)
    result = lab.run([name])
    assert result.returncode == status
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert sorted(path.name for path in lab.folder.iterdir()) == ["orphan", "text"]


def test_a_script_without_an_interpreter_line_runs_in_the_shell(lab):
    (lab.folder / "script").write_text("echo $1\n")
    (lab.folder / "script").chmod(0o755)
    assert lab.run(["./script", "word"]).stdout == "word\n"


def test_a_time_chooses_among_the_programs_of_one_process(lab):
    lab.run([sys.executable, "-c", "import os, time; held = b'x' * 30000000; time.sleep(0.5);"
                                   "os.execvp('sleep', ['sleep', '1'])"])
    [pid] = lab.column("SELECT DISTINCT pid FROM processes WHERE name = 'sleep'")
    [began_ms] = lab.column("SELECT first_ms FROM processes WHERE name = 'sleep'")
    shown = [lab.report("--pid", str(pid), "--at", when)["name"] == "sleep"
             for when in ("peak", f"{began_ms - 200}ms", f"{began_ms + 200}ms", "end")]
    assert shown == [False, False, True, True]


def test_the_recorder_allocates_from_the_huge_page_that_it_asks_for(lab, glassheap, program):
    is_sanitized = b"__asan_init" in Path(glassheap).read_bytes()
    if is_sanitized or not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("needs glibc's malloc and a kernel with huge pages")
    run = lab.start([program("recorded"), "hold", "20", "wait"])
    lab.wait_for("SELECT 1 FROM ticks WHERE rss_bytes > 20e6")
    mappings = re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{run.pid}/smaps").read_text())
    run.communicate(b"\n", LIMIT_SECONDS)
    [advised] = [mapping for mapping in mappings if "[heap]" in mapping and " hg" in mapping]
    start, end = (int(address, 16) for address in advised.split()[0].split("-"))
    assert (start % (2 << 20), end - start) == (0, 2 << 20)
    assert int(re.search(r"Rss: +(\d+)", advised)[1]) >= 100


def test_no_thread_of_the_recorder_stays_bound_to_a_core(lab, program):
    run = lab.start([program("recorded"), "spike", "40", "mark", "after", "wait"])
    lab.wait_for("SELECT 1 FROM snapshots WHERE label = 'after'")
    threads = [int(thread) for thread in os.listdir(f"/proc/{run.pid}/task")]
    eventually(lambda: all(os.sched_getaffinity(thread) == os.sched_getaffinity(0) for thread in threads))
    run.communicate(b"\n", LIMIT_SECONDS)
    assert run.returncode == 0


def start_with_limits(lab, glassheap, data_mib, stack_mib, *words):
    if b"__asan_init" in Path(glassheap).read_bytes():
        pytest.skip("the sanitizer's shadow needs more")
    limits = ["prlimit", f"--data={data_mib << 20}", f"--stack={stack_mib << 20}"]
    return subprocess.Popen([*limits, glassheap, "run", "-o", "limited.glassheap", "--", *words], text=True,
                            cwd=lab.folder, stdin=subprocess.PIPE, stderr=subprocess.PIPE)


def test_a_small_program_is_recorded_within_22_mib_of_data(lab, glassheap, program):
    with start_with_limits(lab, glassheap, 22, 8, program("recorded"), "exit", "3") as run:
        assert "glassheap: recorded" in run.communicate("", LIMIT_SECONDS)[1]
    assert run.returncode == 3


def test_a_recorder_without_room_for_its_threads_leaves_while_the_program_runs(lab, glassheap, program):
    with start_with_limits(lab, glassheap, 64, 64, program("recorded"), "wait", "exit", "3") as run:
        assert "cannot start a thread" in run.stderr.readline()
        eventually(lambda: len(os.listdir(f"/proc/{run.pid}/task")) == 1)
        run.communicate("\n", LIMIT_SECONDS)
    assert run.returncode == 3
    assert not (lab.folder / "limited.glassheap").exists()


def test_a_static_program_runs_and_gets_the_kernels_figures(lab, program):
    run = lab.start([program("recorded_static"), "hold", "20", "wait", "exit", "4"])
    lab.wait_for("SELECT 1 FROM ticks WHERE other_anonymous_bytes > 20e6 AND heap_bytes IS NULL")
    errors = run.communicate(b"\n", LIMIT_SECONDS)[1].decode()
    assert run.returncode == 4
    assert "statically linked" in errors and "libglassheap.a" in errors


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_set_user_id_program_runs_and_is_explained(lab):
    if os.statvfs(lab.folder).f_flag & os.ST_NOSUID:
        pytest.skip("the folder is mounted nosuid")
    copy = shutil.copy(lab.program, lab.folder)
    os.chown(copy, 65534, 65534)
    os.chmod(copy, 0o4755)
    result = lab.run([copy, "exit", "4"])
    assert result.returncode == 4 and "set-user-id" in result.stderr


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
@pytest.mark.parametrize("steps", ["hold 9 say ready wait", "fork hold 9 say ready wait end reap"])
@pytest.mark.parametrize("kills, read_while_dying", [(5, False), (6, False), (6, True)])
def test_an_out_of_memory_kill_is_told_from_another(lab, steps, kills, read_while_dying):
    events = Path(lab.folder / "events")
    events.write_text("oom 1\noom_kill 5\n")
    run = lab.spawn(["unshare", "-Urm", "sh", "-ec", FAKE_CGROUP, "sh", *lab.command(steps)])
    pid = said(run, "ready")
    lab.wait_until_read(pid, 9)
    with events.open("r+") as file:
        file.write(f"oom 1\noom_kill {kills}\n")
    if read_while_dying:
        lab.wait_for("SELECT 1 FROM snapshots JOIN processes ON processes.id = process_id "
                     "WHERE pid = ? AND cgroup_oom_kills = ?", pid, kills)
    os.kill(pid, signal.SIGKILL)
    errors = run.communicate(timeout=LIMIT_SECONDS)[1].decode()
    assert ("ran out of memory" in errors and "limit of 64" in errors) == (kills == 6)
    assert lab.column("SELECT pid FROM processes WHERE oom_killed") == ([pid] if kills == 6 else [])


def test_a_peak_that_no_reading_saw_is_not_claimed(lab):
    run = lab.start("mark small say ready wait spike 200 say done wait", "--sample-bytes", "0")
    said(run, "ready")
    os.kill(run.pid, signal.SIGSTOP)
    go_on(run)
    said(run, "done")
    os.kill(run.pid, signal.SIGCONT)
    # A program that ends before the recorder is back at its post does not wait for it.
    lab.wait_for("SELECT 1 FROM processes WHERE high_water_bytes >= ?", 100 << 20)
    summary = run.communicate(b"\n", timeout=LIMIT_SECONDS)[1].decode()
    assert "at its largest deep reading (the peak was higher)" in summary and "at its peak" not in summary
    assert "at peak" not in summary


def test_brief_children_are_not_read_one_by_one(lab):
    lab.run(["sh", "-c", "for i in $(seq 200); do /bin/true; done"])
    assert 1 <= lab.column("SELECT count(*) FROM processes")[0] < 200


def test_a_brief_program_is_not_taken_for_its_own_child(lab):
    for _ in range(20):
        assert "still running" not in lab.run("hold 8", "--force").stderr
        assert lab.rows("SELECT processes_skipped, count(*) FROM recording, processes") == [(0, 1)]


def test_the_status_of_the_main_thread_is_not_taken_for_that_of_the_process(lab, program):
    for _ in range(10):
        assert lab.run([program("late_exit")], "--force").returncode == 7
        assert lab.column("SELECT exit_status FROM processes") == [7]


def test_a_program_that_exits_among_its_threads_has_its_status(lab):
    script = ("import ctypes, threading, time; kept = b'x' * (200 << 20); "
              "threading.Thread(target=time.sleep, args=[99]).start(); ctypes.CDLL(None).exit(5)")
    assert lab.run([sys.executable, "-c", script]).returncode == 5
    assert lab.rows("SELECT ending, exit_status FROM processes") == [("exit", 5)]


def test_no_report_is_offered_of_a_recording_that_the_program_removed(lab):
    run = lab.start("mark made say ready wait")
    said(run, "ready")
    lab.path.unlink()
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0
    told = run.stderr.read().decode()
    assert "cannot open the recording" in told and "glassheap report" not in told


def test_no_report_is_offered_of_a_recording_that_has_nothing_to_show(lab, program):
    for _ in range(10):
        offer = "glassheap report" in lab.run([program("recorded_static")], "--force").stderr
        assert offer == (lab.call([lab.glassheap, "report", lab.path]).returncode == 0)


def test_the_libraries_of_other_commands_are_not_loaded(lab):
    loaded = lab.run(["sh", "-c", "until grep -q libsqlite3 /proc/$PPID/maps; do sleep 0.1; done; sleep 0.3;"
                                  "cat /proc/$PPID/maps"]).stdout
    assert "libsqlite3" in loaded
    others = "libmicrohttpd", "libgnutls", "libcapstone", "libncurses", "liblz4"
    assert not any(name in loaded for name in others)


def test_the_program_does_not_wait_for_the_recorders_libraries(lab):
    needed = lab.call(["readelf", "--dynamic", lab.glassheap]).stdout
    assert "libc.so" in needed and not re.search(r"lib(sqlite|dw|jansson|deflate|lzma|elf|z\.)", needed)


def test_without_one_of_its_libraries_the_program_still_runs(lab):
    (lab.folder / "libsqlite3.so.0").write_text("not a library")
    environment = {**os.environ, "LD_LIBRARY_PATH": str(lab.folder)}
    done = lab.call(lab.command("say finished exit 3"), env=environment)
    assert done.returncode == 3 and "finished" in done.stdout and not list(lab.folder.glob("out.*"))
    assert "libsqlite3.so.0" in done.stderr and "is not recorded" in done.stderr
    done = lab.call(lab.command("say finished", "--fail-over", "1M"), env=environment)
    assert (done.returncode, done.stdout) == (125, "")
    done = lab.call([lab.glassheap, "report", "1"], env=environment)
    assert done.returncode == 1 and "cannot load a library" in done.stderr


@pytest.mark.skipif(not can_unshare() or not os.path.exists("/proc/sys/kernel/ns_last_pid"),
                    reason="needs user namespaces, and the kernel's last process id")
def test_processes_are_not_listed_while_none_starts(lab):
    trace = ["strace", "-o", "trace", "-e", "trace=openat"]
    result = lab.call(["unshare", "-Urpf", "--mount-proc", *trace, *lab.command(["sleep", "1.5"])],
                      env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 0, result.stderr
    seconds = lab.column("SELECT duration_ms FROM recording")[0] // 1000
    assert 2 <= (lab.folder / "trace").read_text().count('"/proc",') <= 6 + seconds
