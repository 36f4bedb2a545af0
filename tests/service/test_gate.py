"""`diff --fail-over` on whole runs of several processes."""

import json
import os
import signal
import sqlite3
import sys
from contextlib import closing

import pytest

from recorder.support import LIMIT_SECONDS, MIB, eventually, go_on, said, state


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


@pytest.mark.parametrize("grow", ["spike 11", "hold 11"])
def test_workers_do_not_count_the_rest_of_a_huge_page(lab, grow):
    """That rest is anything up to 2 MiB, by chance. A small parent has no huge pages."""
    def own_peak(parent):
        lab.run(f"hold {parent} mark loaded fork mark born {grow} mark grown end reap", "--force")
        [own_bytes] = lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root")
        return own_bytes
    small = own_peak(20)
    assert [own_peak(parent) for parent in (60, 61)] == pytest.approx([small] * 2, abs=0.7 * MIB)


def test_what_a_worker_inherits_is_known_although_it_is_freed_at_once(lab):
    """The parent waits for at most 25 ms, in which a loaded machine may not run the recorder."""
    def is_exact():
        lab.run("hold 100 mark loaded fork drop share 120 end reap", "--force")
        [own_bytes] = lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root")
        return 15 * MIB < own_bytes < 35 * MIB
    assert any(is_exact() for _ in range(10))


@pytest.mark.parametrize("before, after", [("sleep 100 mark steady", ""),
                                           ("fork mark born sleep 600000 end", "hold 30")],
                         ids=["its parent is steady", "it has a sibling"])
def test_what_a_worker_inherits_is_known_although_its_fork_could_not_wait(lab, before, after):
    """It shares no page any more when it is first read. A loaded machine may spoil an attempt."""
    def is_exact():
        run = lab.start(f"hold 40 mark loaded {before} sleep 100 say ready wait fork drop hold 40 say copied "
                        f"sleep 600000 end {after} wait mark end", "--force", "--sample-bytes", "0")
        said(run, "ready")
        os.kill(run.pid, signal.SIGSTOP)
        go_on(run)
        worker = said(run, "copied")
        os.kill(run.pid, signal.SIGCONT)
        lab.wait_until_read(worker)
        go_on(run)
        run.wait(LIMIT_SECONDS)
        os.killpg(run.pid, signal.SIGKILL)
        return lab.column("SELECT own_peak_bytes FROM processes WHERE pid = ?", worker)[0] < 10 * MIB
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


def judged(lab, before, after):
    result = lab.call([lab.glassheap, "diff", before, after, "--json"])
    return json.loads(result.stdout)["judged_bytes"]["change"] / MIB


@pytest.mark.parametrize("steps", [
    "hold 100 mark loaded fork mark born drop spill {} mark grown end reap",
    "share 128 mark loaded fork mark born share {} mark grown end reap",
    "fork mark born hold {} mark grown exec true end reap",
    "fork mark born hold {} mark grown exec PROGRAM mark new exit 0 end reap",
    "hold {} mark grown exec PROGRAM mark new"],
    ids=["frees its inheritance", "shared memory", "then an unseen program", "then another", "the root too"])
def test_what_a_process_gains_counts_wherever_it_could_hide(lab, steps):
    steps = steps.replace("PROGRAM", lab.program)
    runs = record(lab, "a", steps.format(10)), record(lab, "b", steps.format(60))
    assert judged(lab, *runs) == pytest.approx(50, abs=6) and gate(lab, *runs).returncode == 1


def test_a_file_counts_the_same_whether_or_not_a_reading_saw_it(lab):
    (lab.folder / "blob").write_bytes(bytes(40 * MIB))
    seen, unseen = (record(lab, name, "mark m " + f"fork mark born map blob {mark} unmap end reap " * 3)
                    for name, mark in [("a", "mark mapped"), ("b", "")])
    assert abs(judged(lab, seen, unseen)) < 4


def test_workers_that_replace_one_another_count_as_one(lab):
    def serve(name, *sizes):
        life = "mark born sleep 550 mark listening sleep 550 mark listening"
        return record(lab, name, "".join(f"fork socket hold {size} {life} end reap " for size in sizes))

    one = serve("a", 30)
    assert gate(lab, one, serve("b", 30, 30)).returncode == 0
    assert gate(lab, one, serve("c", 50)).returncode == 1


@pytest.mark.parametrize("number, status", [(signal.SIGSEGV, 2), (signal.SIGABRT, 2), (signal.SIGKILL, 0)])
def test_a_worker_that_crashed_fails_the_run(lab, number, status):
    """Its parent leaves it a zombie, which any kernel lets the recorder ask."""
    good = record(lab, "a", "hold 5")
    lab.path = lab.folder / "b"
    run = lab.start(f"fork mark born raise {number:d} end wait reap")
    lab.wait_for("SELECT 1 FROM processes WHERE signal = ?", number)
    run.communicate(timeout=LIMIT_SECONDS)
    result = gate(lab, good, "b")
    assert result.returncode == status and (status == 0 or f"signal {number:d}" in result.stderr)


@pytest.mark.skipif(tuple(map(int, os.uname().release.split(".")[:2])) < (6, 15), reason="needs Linux 6.15")
def test_a_crash_counts_although_the_parent_reaps_it_at_once(lab):
    result = gate(lab, record(lab, "a", "hold 5"), record(lab, "b", "fork mark born raise 11 end reap"))
    assert result.returncode == 2 and "signal 11" in result.stderr


@pytest.mark.parametrize("end, status", [("exit 0", 0), ("raise 6", 2)])
def test_a_crash_counts_under_record(lab, preloaded, end, status):
    target = lab.spawn([lab.program, *f"say up wait {end}".split()], env=preloaded("allow_inspect=1"))
    pid = said(target, "up")
    recorder = lab.spawn([lab.glassheap, "record", str(pid), "-o", lab.path])
    lab.wait_until_read(pid)
    go_on(target)
    eventually(lambda: state(pid) == "Z")
    recorder.communicate(timeout=LIMIT_SECONDS)
    assert gate(lab, lab.path, lab.path).returncode == status
    change(lab.path, "UPDATE processes SET ending = 'gone'")
    assert "may have crashed" in gate(lab, lab.path, lab.path).stderr


def change(path, sql):
    with closing(sqlite3.connect(path)) as file:
        file.executescript(sql)


def test_a_recording_that_dropped_processes_cannot_be_judged(lab):
    record(lab, "a", job(10, 20))
    change(lab.path, "DELETE FROM processes WHERE id = 2")
    result = gate(lab, "a", "a")
    assert result.returncode == 2 and "dropped" in result.stderr


def test_a_time_is_the_services_although_its_largest_process_has_ended(lab):
    record(lab, "r", "fork hold 150 mark full end reap sleep 100 mark alone sleep 1500 spill 80 mark grown")
    [time_ms] = lab.column("SELECT time_ms FROM snapshots WHERE label = 'alone'")
    [root] = lab.column("SELECT pid FROM processes WHERE is_root")
    assert gate(lab, f"r@{time_ms}ms", "r@end").returncode == 1
    assert [lab.report("--at", when)["pid"] for when in (f"{time_ms}ms", "end", "1h")] == [root] * 3
    assert lab.report()["pid"] != root


def compared(lab, *operands):
    report = json.loads(lab.call([lab.glassheap, "diff", *operands, "--json"]).stdout)
    return report["before"]["pid"], report["after"]["pid"]


def test_a_worker_is_set_beside_a_worker(lab):
    record(lab, "b", "fork hold 80 mark full end reap")
    record(lab, "a", "fork hold 10 mark full end reap hold 50")
    assert [compared(lab, "a", "b")[0]] == lab.column("SELECT pid FROM processes WHERE NOT is_root")


def test_a_tree_without_a_sum_is_compared_by_its_largest_process(lab):
    record(lab, "a", "fork hold 10 mark small end reap hold 50")
    change(lab.path, "UPDATE processes SET own_peak_bytes = NULL, oom_killed = NOT is_root")
    [root] = lab.column("SELECT pid FROM processes WHERE is_root")
    assert lab.report()["pid"] != root and compared(lab, "a", "a") == (root, root)


BRIEF_WORKER = """
import contextlib, glob, os, signal, sys, time
recorder = os.getppid()
def is_found():
    with contextlib.suppress(FileNotFoundError):
        files = [os.readlink(link) for link in glob.glob(f"/proc/{recorder}/fd/*")]
        return files.count(f"/proc/{os.getpid()}/status") > 1  # the second is the lookout's
inherited = b"x" * (20 << 20)
time.sleep(0.4)
os.kill(recorder, signal.SIGSTOP)
unseen = b"z" * (int(sys.argv[1]) << 20)
if os.fork() == 0:
    own = b"y" * (30 << 20)
    del own
    os.kill(recorder, signal.SIGCONT)
    while not is_found():
        pass
    time.sleep(0.002)
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("unseen", ["0", "40"], ids=["its parent is steady", "its parent has just grown"])
def test_a_worker_counts_although_it_ends_as_soon_as_it_is_found(lab, unseen):
    result = lab.call([lab.glassheap, "run", "-o", lab.path, "--", sys.executable, "-c", BRIEF_WORKER,
                       unseen])
    assert result.returncode == 0, result.stderr
    assert lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root") == [
        pytest.approx(30 * MIB, abs=6 * MIB)]


def test_an_orphan_on_its_way_to_exec_is_not_charged_what_it_inherited(lab):
    lab.run("hold 60 mark loaded " + "fork daemon sleep 10 exec true end reap sleep 27 " * 20)
    assert lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root AND own_peak_bytes > ?",
                      4 * MIB) == []


def test_what_a_worker_inherits_is_known_although_its_parent_has_not_been_read(lab):
    """It shares no page any more when it is first read. A loaded machine may spoil an attempt."""
    def is_exact():
        job = '"$0" hold 10 fork drop hold 10 sleep 200 end hold 10 reap; :'
        lab.call([lab.glassheap, "run", "--force", "--sample-bytes", "0", "-o", lab.path, "--",
                  "sh", "-c", job, lab.program])
        worker, _ = lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root ORDER BY pid DESC")
        return worker < 3 * MIB
    assert sum(is_exact() for _ in range(10)) >= 3


def test_a_small_parent_of_workers_is_recorded(lab):
    job = '"$0" hold 6 ' + "fork sleep 150 end " * 4 + "reap; :"
    for _ in range(5):
        lab.call([lab.glassheap, "run", "--force", "-o", lab.path, "--", "sh", "-c", job, lab.program])
        assert lab.column("SELECT count(*) FROM processes "
                          "WHERE parent_pid IN (SELECT pid FROM processes WHERE is_root)") == [1]


def test_a_program_is_not_charged_for_the_one_that_replaces_it(lab):
    lab.run(f"mark m fork mark born sleep 50 exec {lab.program} hold 60 sleep 100 exit 0 end reap")
    [high_water_bytes] = lab.column("SELECT high_water_bytes FROM processes WHERE ending = 'exec'")
    assert high_water_bytes < 4 * MIB


def test_other_processes_are_listed_by_a_peak_that_no_reading_saw(lab):
    (lab.folder / "blob").write_bytes(bytes(40 * MIB))
    lab.run("hold 10 fork mark born map blob unmap mark after end reap spike 100")
    report = lab.call([lab.glassheap, "report", lab.path]).stdout
    assert int(report.split("Other processes by peak")[1].splitlines()[1].split()[0]) >= 50
