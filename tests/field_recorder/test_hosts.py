"""What real programs do that has broken other recorders."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from recorder.support import LIMIT_SECONDS, MIB, can_unshare, eventually, go_on, holds, said, state

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
with_namespaces = pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")


@pytest.mark.parametrize("deed", [
    "close-all", "chdir /", "clearenv", "sandbox",
    pytest.param("unshare-users", marks=with_namespaces),
    pytest.param("unshare-network", marks=with_namespaces),
    pytest.param("change-user", marks=as_root),
])
def test_it_behaves_as_on_glibc_and_is_still_recorded(lab, deed):
    steps = f"{deed} hold 3 mark after hold 2 descriptors exit 5"
    control, result = lab.call([lab.program, *steps.split()]), lab.run(steps)
    assert (result.returncode, result.stdout) == (control.returncode, control.stdout)
    assert result.returncode == 5
    assert holds(lab.marks()["after"], 3) and holds(lab.live_at_exit()[0], 5)


@with_namespaces
def test_a_child_in_a_new_pid_namespace(lab):
    assert lab.run("unshare-pids fork hold 3 mark inside end reap").returncode == 0
    assert holds(lab.marks()["inside"], 3)


def test_each_worker_has_its_own_figures(lab):
    result = lab.run("hold 1 fork hold 10 say a end fork hold 20 say b end fork hold 30 say c end reap")
    pids = dict(line.split() for line in result.stdout.splitlines())
    for name, mebibytes in ("a", 11), ("b", 21), ("c", 31):
        assert holds(lab.report("--pid", pids[name], "--at", "end")["heap"]["live_bytes"], mebibytes)
    assert lab.report()["pid"] == int(pids["c"])
    [root] = lab.column("SELECT pid FROM processes WHERE is_root")
    assert lab.column("SELECT parent_pid FROM processes WHERE NOT is_root") == [root] * 3


def test_follow_waits_for_a_daemon(lab):
    run = lab.start("daemon daemon hold 12 say detached wait hold 12", "--follow")
    pid = said(run, "detached")
    lab.wait_until_read(pid, 12)
    assert run.poll() is None
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0
    assert holds(lab.report("--pid", str(pid), "--at", "end")["heap"]["live_bytes"], 24)


def test_without_follow_the_daemon_runs_on(lab):
    run = lab.start("daemon say detached wait mark late say alive")
    pid = said(run, "detached")
    assert run.wait(LIMIT_SECONDS) == 0
    go_on(run)
    said(run, "alive")
    eventually(lambda: state(pid) == "Z")
    assert b"--follow" in run.stderr.read()


@pytest.mark.parametrize("ending, status", [("_exit 4", 4), ("raise 9", -signal.SIGKILL)])
def test_an_abrupt_end_keeps_the_last_snapshot(lab, ending, status):
    run = lab.start(f"hold 30 say ready wait {ending}")
    lab.wait_until_read(said(run, "ready"), 30)
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == status
    report = lab.report("--at", "end")
    assert report["rss"]["parts"]["heap_live"] >= 30 * MIB
    assert report["sites"][0]["frames"][0]["function"] == "hold_blocks"


@pytest.mark.parametrize("ending", ["_exit 0", "raise 9"])
def test_an_abrupt_end_at_once_still_has_a_snapshot(lab, ending):
    lab.run(ending)
    assert lab.report("--at", "end")["rss"]["parts"]["files"] > 0


def test_exec_begins_another_entry(lab):
    run = lab.start(f"hold 30 say ready wait exec {lab.program} hold 2")
    pid = said(run, "ready")
    lab.wait_until_read(pid, 30)
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0
    assert lab.rows("SELECT pid, ending FROM processes") == [(pid, "exec"), (pid, "exit")]
    assert holds(lab.report()["heap"]["live_bytes"], 30) and holds(lab.live_at_exit()[0], 2)


def test_a_program_that_is_deleted_while_it_runs(lab):
    copy = shutil.copy(lab.program, lab.folder)
    run = lab.start([copy, *"say ready wait hold 20".split()])
    said(run, "ready")
    os.remove(copy)
    run.communicate(b"\n", LIMIT_SECONDS)
    assert lab.report()["sites"][0]["frames"][0]["function"] == "hold_blocks"


def test_a_worker_that_is_not_dumpable_is_listed_as_unreadable(lab, library):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        shutil.copy(library, folder)
        lab.glassheap, lab.program = shutil.copy(lab.glassheap, folder), shutil.copy(lab.program, folder)
        lab.path = folder / "out"
        user = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        result = subprocess.run(lab.command("undumpable fork hold 3 mark hidden end reap exit 5"), cwd=folder,
                                capture_output=True, text=True, timeout=LIMIT_SECONDS, **user)
        assert result.returncode == 5
        assert lab.column("SELECT problem FROM processes WHERE NOT is_root") == ["not_dumpable"]
        assert lab.column("SELECT marks_skipped FROM recording") == [1]
        assert "PR_SET_DUMPABLE" in result.stderr
