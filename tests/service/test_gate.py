"""`diff --fail-over` on whole runs of several processes."""

import os
import signal

import pytest

from recorder.support import MIB, said


def record(lab, name, steps):
    lab.path = lab.folder / name
    lab.run(steps)
    return name


def gate(lab, before, after, *flags):
    return lab.call([lab.glassheap, "diff", before, after, "--fail-over", "10M", *flags])


def job(*workers, parent=60):
    """A mark has each worker read while it is new, however slow the machine is."""
    forks = "".join(f"fork mark born spike {size} end " for size in workers)
    return f"hold {parent} {forks} reap spike 200"


@pytest.mark.parametrize("after, status", [
    (job(10, 20, 30), 0), (job(30, 20, 30), 1), (job(10, 20, 50), 1), (job(15, 25, 35), 1),
    (job(10, 20, 30, 20), 1), (job(10, 20, 30, parent=66), 0), (job(10, 20, 30, parent=80), 1)],
    ids=["same", "smallest worker", "largest worker", "all a little", "one more", "inherited once", "parent"])
def test_the_whole_service_is_judged(lab, after, status):
    result = gate(lab, record(lab, "a", job(10, 20, 30)), record(lab, "b", after))
    assert result.returncode == status, result.stdout + result.stderr
    assert "sum of own peaks" in result.stdout


def test_what_a_worker_inherits_is_known_although_it_is_freed_at_once(lab):
    """The parent waits for at most 25 ms, in which a loaded machine may not run the recorder."""
    def is_exact():
        lab.run("hold 100 mark loaded fork drop share 120 end reap", "--force")
        [own_bytes] = lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root")
        return 15 * MIB < own_bytes < 35 * MIB
    assert any(is_exact() for _ in range(10))


@pytest.mark.parametrize("end, status, words",
                         [("raise 6", 2, "signal 6"), ("exit 3", 2, "status 3"), ("raise 15", 0, "")])
def test_a_run_that_failed_cannot_be_judged(lab, end, status, words):
    good, other = record(lab, "a", "hold 5"), record(lab, "b", f"mark one mark two {end}")
    for pair in (good, other), (other, good):
        result = gate(lab, *pair)
        assert result.returncode == status and words in result.stderr
    assert gate(lab, "b@one", "b@two").returncode == 0
    assert lab.call([lab.glassheap, "diff", good, other]).returncode == 0


def test_an_unfinished_recording_cannot_be_judged(lab):
    good = record(lab, "a", "hold 5")
    lab.path = lab.folder / "b"
    run = lab.start("mark m say ready wait")
    said(run, "ready")
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    result = gate(lab, good, "b")
    assert result.returncode == 2 and "recorder was killed" in result.stderr


def test_two_moments_are_judged_by_the_service_with_each_page_once(lab):
    record(lab, "r", "hold 60 mark alone fork mark forked spill 30 mark grown end reap")
    assert gate(lab, "r@alone", "r@forked").returncode == 0
    assert gate(lab, "r@alone", "r@grown").returncode == 1
