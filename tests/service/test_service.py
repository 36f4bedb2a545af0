"""A tree of processes as one service: its sum, its findings, and its end."""

import contextlib
import json
import os
import re
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from recorder.support import FAKE_CGROUP, LIMIT_SECONDS, MIB, can_unshare, eventually, go_on, said
from web.test_html import data_of

needs_namespaces = pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")


def text(lab, *flags, subject=None):
    result = lab.call([lab.glassheap, "report", str(subject or lab.path), *flags])
    assert result.returncode == 0, result.stderr
    return result.stdout


def pss(pid):
    return int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1]) * 1024


def live_bytes(report, function):
    return sum(site["live_bytes"] for site in report["sites"]
               if site["frames"] and site["frames"][site["own_frame"]]["function"] == function)


def test_each_page_and_each_inherited_block_is_counted_once(lab):
    workers = "fork spill 2 say worker sleep 600000 end " * 8
    run = lab.start(f"hold 96 {workers} say parent wait mark all say marked wait", "--sample-bytes", "1",
                    env={**os.environ, "GLASSHEAP_OPTIONS": "allow_inspect=1"})
    pids = [int(run.stdout.readline().split()[1]) for _ in range(9)]
    for pid in pids:
        lab.wait_for("SELECT 1 FROM site_totals JOIN snapshots ON snapshots.id = snapshot_id "
                     "JOIN processes ON processes.id = process_id WHERE pid = ? "
                     "AND site_totals.live_bytes = ?", pid, 96 * MIB)
    lab.wait_for("SELECT count(*) FROM site_totals JOIN snapshots ON id = snapshot_id "
                 "WHERE site_totals.live_bytes = ? HAVING count(DISTINCT process_id) = 8", 2 * MIB)
    go_on(run)
    parent = said(run, "marked")
    for flags, subject in (["--at", "all"], lab.path), ([], parent):
        report = json.loads(text(lab, "--json", "--all", *flags, subject=subject))
        service = report["service"]
        assert service["processes"] == len(service["members"]) == 9
        assert service["pss_bytes"] == pytest.approx(sum(map(pss, pids)), rel=0.03)
        assert service["rss_bytes"] > 9 * 96 * MIB
        assert all(member["private_bytes"] < 16 * MIB for member in service["members"]
                   if member["pid"] != parent)
        assert live_bytes(report, "hold_blocks") == 96 * MIB
        assert re.match(r"recorded \(9 processes\): 1\d\d MiB.*each page counted once",
                        text(lab, *flags, subject=subject))
    assert live_bytes(report, "spill_blocks") == 16 * MIB
    assert re.search(rf";hold_blocks {96 * MIB}$", text(lab, "--folded", "--all", subject=parent), re.M)
    assert lab.report()["service"]["peak_pss_bytes"] < 1.2 * service["pss_bytes"]


def test_the_worker_that_grows_comes_first_although_another_is_larger(lab):
    leak = "spill 1 sleep 250 " * 480
    run = lab.start(f"fork hold 300 say large sleep 600000 end fork say leaker {leak} end reap")
    pids = dict(run.stdout.readline().decode().split() for _ in range(2))

    def report_with_a_finding():
        time.sleep(1)
        report = lab.report()
        return report if report["findings"] and "spill_blocks" in report["findings"][0]["title"] else None

    report = eventually(report_with_a_finding)
    assert report["pid"] == report["findings"][0]["pid"] == int(pids["leaker"])
    assert report["finished"] is False
    [member] = [member for member in report["service"]["members"] if member["pid"] == report["pid"]]
    assert member["growth_bytes_per_second"] > 0


def test_growth_at_the_start_is_not_shown_for_a_process_that_went_unread_since(lab):
    run = lab.start("spill 2 sleep 100 " * 15 + "mark late")
    run.wait(LIMIT_SECONDS)
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("UPDATE processes SET last_ms = last_ms + 60000")
        database.execute("UPDATE snapshots SET time_ms = time_ms + 60000 WHERE kind IN ('mark', 'exit')")
        database.execute("UPDATE service_ticks SET time_ms = time_ms + 60000")
    members = json.loads(text(lab, "--json", "--at", "late"))["service"]["members"]
    assert members and [member["growth_bytes_per_second"] for member in members] == [None] * len(members)


def test_a_process_that_the_sum_found_ending_has_no_row(lab):
    run = lab.start("fork hold 16 mark born say worker sleep 600000 end wait mark both")
    worker = said(run, "worker")
    go_on(run)
    run.wait(LIMIT_SECONDS)
    os.kill(worker, signal.SIGKILL)

    def pids_in_rows():
        return [member["pid"] for member in lab.report("--at", "both")["service"]["members"]]

    assert worker in pids_in_rows()
    [(marked_ms,)] = lab.rows("SELECT max(time_ms) FROM snapshots WHERE label = 'both'")
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("UPDATE service_ticks SET processes = 1")
        database.execute("UPDATE processes SET last_ms = ? + 2000 * is_root, ending = 'exit'", (marked_ms,))
    assert pids_in_rows() == lab.column("SELECT pid FROM processes WHERE is_root")


def test_the_processes_of_the_sum_that_have_no_row_are_counted(lab):
    lab.run("fork hold 16 mark born end reap mark late")
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("UPDATE service_ticks SET processes = 12")
    opening = text(lab, "--at", "late").partition(" more\n")[0].splitlines()
    rows = [line for line in opening if re.search(r"iB +\d+ +\S", line)]
    assert "(12 processes)" in opening[0] and rows and opening[-1] == f"  and {12 - len(rows)}"


@pytest.mark.parametrize("last_sums, shown", [
    ([(16000, 4, 74, 116), (16400, 4, 75, 112), (16700, 1, 23, 29)], 40),
    ([(15900, 3, 47, 88), (16100, 3, 57, 88), (16600, 1, 23, 31)], 40),
    ([(15500, 3, 40, 87), (16000, 2, 52, 58), (16700, 1, 23, 29)], 40),
    ([(16000, 4, 60, 116), (18000, 4, 70, 95), (19900, 1, 23, 29)], 40),
    ([(16000, 4, 74, 150), (16700, 1, 23, 29)], 74),
    ([(16000, 4, 45, 118), (16700, 1, 23, 29)], 45),
    ([(16000, 1, 100, 100), (16700, 1, 23, 29)], 100),
    ([(16000, 3, 68, 115), (16700, 1, 23, 29)], 68),
    ([(16000, 4, 74, 116), (19900, 4, 73, 116)], 74)],
    ids=["sudden", "one-has-gone", "one-of-three-has-gone", "slow", "new-memory", "a-little-new",
         "merged-by-the-parent", "new-and-one-has-gone", "runs-on"])
def test_pages_that_ending_workers_copy_are_not_the_headline(lab, last_sums, shown):
    lab.run("fork hold 16 mark born end reap")
    sums = [(second * 1000, 4, 40, 116) for second in range(16)] + last_sums
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("DELETE FROM service_ticks")
        database.executemany("INSERT INTO service_ticks (time_ms, processes, pss_bytes, rss_bytes) "
                             "VALUES (?, ?, ? << 20, ? << 20)", sums)
    report = text(lab)
    count = [processes for _, processes, size, _ in sums if size == shown][-1]
    assert f"({count} {'process' if count == 1 else 'processes'}): {shown} MiB" in report.splitlines()[0]
    assert ("processes that were ending" in " ".join(report.split())) == (shown == 40)


@pytest.mark.parametrize("steps, shown", [("", "(2 processes): 139 MiB at its peak"),
                                          ("drop mark small", "(3 processes): 105 MiB")])
def test_a_worker_that_ends_takes_the_memory_that_it_had_then(lab, steps, shown):
    lab.run(f"hold 100 fork mark born {steps} end reap")
    sums = [(second * 1000, 3, 105, 206) for second in range(16)] + [(16000, 2, 139, 140)]
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("DELETE FROM service_ticks")
        database.executemany("INSERT INTO service_ticks (time_ms, processes, pss_bytes, rss_bytes) "
                             "VALUES (?, ?, ? << 20, ? << 20)", sums)
        database.execute("UPDATE processes SET last_ms = CASE is_root WHEN 1 THEN 16500 ELSE 15500 END")
    assert shown in text(lab).splitlines()[0]


def test_a_row_is_of_the_peak_although_its_process_frees_and_ends_at_once(lab):
    lab.run("fork hold 64 mark full drop mark empty end reap")
    [(worker, full_ms)] = lab.rows("SELECT process_id, time_ms FROM snapshots WHERE label = 'full'")
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("DELETE FROM service_ticks")
        database.execute("INSERT INTO service_ticks (time_ms, processes, pss_bytes, rss_bytes) "
                         "VALUES (?, 2, 68 << 20, 72 << 20)", (full_ms + 1,))
        database.execute("DELETE FROM ticks WHERE process_id = ? AND time_ms > ?", (worker, full_ms))
        database.execute("INSERT INTO ticks (process_id, time_ms, rss_bytes, private_bytes) "
                         "VALUES (?, ?, 3 << 20, 1 << 20)", (worker, full_ms + 14))
        database.execute("UPDATE processes SET last_ms = ?", (full_ms + 16,))
    assert lab.report()["service"]["members"][0]["private_bytes"] >= 64 * MIB


def test_a_time_has_the_nearest_sum(lab):
    lab.run("fork hold 16 mark born sleep 600 end reap")
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("DELETE FROM service_ticks")
        database.executemany("INSERT INTO service_ticks (time_ms, processes, pss_bytes, rss_bytes) "
                             "VALUES (?, 2, ? << 20, 90 << 20)", [(100, 40), (300, 60)])
    assert ": 40 MiB" in text(lab, "--at", "190ms").splitlines()[0]
    assert ": 60 MiB" in text(lab, "--at", "210ms").splitlines()[0]
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("UPDATE processes SET last_ms = 290 WHERE NOT is_root")
    assert ": 40 MiB" in text(lab, "--at", "210ms").splitlines()[0]


def test_the_service_has_the_name_that_its_root_had_then(lab):
    lab.run("fork hold 64 mark full end reap sleep 20 exec true")
    assert text(lab).startswith(f"{Path(lab.program).name[:15]} (2 processes)")


def test_a_finding_claims_no_more_than_the_whole_heap(lab):
    lab.run("spill 2 sleep 100 " * 50)
    with contextlib.closing(sqlite3.connect(lab.path)) as database, database:
        database.execute("UPDATE site_totals SET live_bytes = live_bytes * 2, "
                         "allocated_bytes = allocated_bytes * 2")
    [finding] = lab.report()["findings"]
    assert re.search(r"holds (9\d|100) MiB", finding["title"])
    assert re.search(r" to ([89]\d|100) MiB", finding["evidence"])


def test_a_finding_has_the_figures_of_the_moment_shown(lab):
    steps = "spill 2 sleep 100 "
    lab.run(f"{steps * 10} mark early {steps * 40}", "--sample-bytes", "1")
    [late], [early] = lab.report()["findings"], lab.report("--at", "early")["findings"]
    assert re.search(r"spill_blocks .* holds (9\d|100) MiB", late["title"])
    assert "holds 20 MiB" in early["title"]
    assert early["bytes"] <= 20 * MIB and early["time_ms"] < late["time_ms"]


def test_a_run_that_is_too_short_says_so(lab):
    lab.run("spill 2 sleep 100 " * 12)
    report = text(lab)
    # On a slow machine the run is long enough to tell.
    assert "No findings" not in report and ("Record for 30 s" in report or "keeps growing" in report)


def test_the_peak_is_read_before_it_is_freed(lab):
    """The program waits for at most 100 ms, in which a loaded machine may not run the recorder."""
    def reads_the_peak():
        lab.run("fork spike 200 _exit 0 end reap", "--force")
        return (lab.rows("SELECT 1 FROM snapshots WHERE heap_live_bytes >= ?", 200 * MIB)
                and live_bytes(lab.report(), "spike") == 200 * MIB)
    assert any(reads_the_peak() for _ in range(10))
    report = lab.report()
    assert f"high-water mark {report['rss']['high_water_bytes'] / MIB:.0f} MiB" in " ".join(text(lab).split())


def test_a_new_high_does_not_kill_a_sandboxed_program(lab):
    assert lab.run("sandbox spike 50 hold 80 drop").returncode == 0


def test_a_heap_that_changes_too_fast_is_right_or_marked(lab, preloaded):
    pid = said(lab.spawn([lab.program, "churn", "100"], env=preloaded("allow_inspect=1")), "churning")
    for _ in range(15):
        report = json.loads(text(lab, "--json", subject=pid))
        live = report["heap"]["live_bytes"]
        assert live is None if report["unsteady"] else live == pytest.approx(500e6, rel=0.06)


def test_marks_are_stored_or_counted_also_by_an_outer_run(lab):
    inner = [lab.glassheap, "run", "-o", "inner.ghr", "--", "env",
             f"LD_PRELOAD={Path(lab.glassheap).parent}/libglassheap.so"]
    lab.run(["env", "-u", "LD_PRELOAD", *inner, lab.program, *"mark m ".split() * 300])
    for lab.path in lab.path, lab.folder / "inner.ghr":
        [stored] = lab.column("SELECT count(*) FROM snapshots WHERE kind = 'mark'")
        assert stored > 0 and lab.column("SELECT marks_skipped FROM recording") == [300 - stored]


def test_marks_that_a_stopped_recorder_misses_are_counted(lab):
    run = lab.start(f"mark first say ready wait {'mark missed ' * 899} say done wait")
    said(run, "ready")
    os.kill(run.pid, signal.SIGSTOP)
    go_on(run)
    said(run, "done")
    os.kill(run.pid, signal.SIGCONT)
    lab.wait_for("SELECT 1 FROM recording WHERE marks_skipped = 899")
    run.communicate(timeout=LIMIT_SECONDS)
    assert "lacks 899 marks" in lab.report()["notes"][0]


def start_in_cgroup(lab, steps, anonymous, tmpfs):
    (lab.folder / "events").write_text("oom_kill 0\n")
    (lab.folder / "stat").write_text("".join(f"{key} {mebibytes * MIB}\n" for key, mebibytes in [
        ("anon", anonymous), ("total_rss", anonymous), ("file", tmpfs + 3), ("total_cache", tmpfs + 3),
        ("shmem", tmpfs), ("total_shmem", tmpfs)]))
    figures = {"LIMIT": str(300 * MIB), "CHARGE": str((anonymous + tmpfs + 5) * MIB)}
    return lab.spawn(["unshare", "-Urm", "sh", "-ec", FAKE_CGROUP, "sh", *lab.command(steps)],
                     env={**os.environ, **figures})


@needs_namespaces
def test_a_kill_leads_with_the_code_that_was_allocating_or_with_what_went_unseen(lab):
    steps = "hold 200 mark loaded sleep 2500 mark idle spill 95 count-kill raise 9"
    run = start_in_cgroup(lab, steps, 200, 0)
    summary = run.communicate(timeout=LIMIT_SECONDS)[1].decode()
    finding = lab.report()["findings"][0]
    assert finding["kind"] == "out_of_memory" and finding["title"] in "".join(summary.splitlines()[:3])
    assert "hold_blocks" not in finding["title"] and "unseen" in finding["evidence"]
    assert "spill_blocks" in finding["title"] or re.search(r"Another (9\d|1\d\d) MiB", finding["evidence"])


@needs_namespaces
def test_a_kill_for_what_no_process_maps_gives_the_charge_by_kind(lab):
    start_in_cgroup(lab, "count-kill raise 9", 10, 280).communicate(timeout=LIMIT_SECONDS)
    report = lab.report()
    assert "tmpfs" in report["findings"][0]["title"]
    kinds = [report["cgroup"][f"{kind}_bytes"] // MIB
             for kind in ("anonymous", "page_cache", "tmpfs", "kernel")]
    assert kinds == [10, 3, 280, 2] and "280 MiB of tmpfs" in report["findings"][0]["evidence"]


@needs_namespaces
def test_a_killed_recorder_leaves_a_file_that_says_so(lab):
    run = start_in_cgroup(lab, "mark m say ready wait", 290, 0)
    said(run, "ready")
    os.killpg(run.pid, signal.SIGKILL)
    run.wait()
    assert lab.report()["finished"] is False
    assert re.search("unfinished.* charged 295 MiB of its limit of 300 MiB", " ".join(text(lab).split()))


@needs_namespaces
@pytest.mark.parametrize("others_end", ["raise 15", "raise 9", "_exit 2"])
def test_one_kill_is_put_down_to_one_process(lab, others_end):
    other = f"fork hold 40 mark born say other wait {others_end} end "
    run = start_in_cgroup(lab, f"{other * 2} fork hold 10 mark born say victim sleep 600000 end reap", 200, 0)
    victim = int(dict(run.stdout.readline().split() for _ in range(3))[b"victim"])
    with open(lab.folder / "events", "r+") as events:
        events.write("oom_kill 1\n")
    os.kill(victim, signal.SIGKILL)
    lab.wait_for("SELECT 1 FROM service_ticks WHERE processes = 3 AND cgroup_oom_kills = 1")
    run.communicate(timeout=LIMIT_SECONDS)
    assert lab.column("SELECT pid FROM processes WHERE oom_killed") == [victim]


def test_a_process_whose_main_thread_has_ended_counts(lab):
    run = lab.start("say parent fork end-main-thread hold 100 mark full say full wait end reap",
                    env={**os.environ, "GLASSHEAP_OPTIONS": "allow_inspect=1"})
    parent, _ = said(run, "parent"), said(run, "full")
    live = json.loads(text(lab, "--json", subject=parent))["service"]
    run.communicate(timeout=LIMIT_SECONDS)
    assert live["processes"] == 2 and live["pss_bytes"] > 100 * MIB
    assert lab.report()["service"]["peak_pss_bytes"] > 100 * MIB
    assert lab.column("SELECT own_peak_bytes FROM processes WHERE NOT is_root")[0] > 99 * MIB


def test_a_child_that_runs_in_its_parents_memory_adds_nothing(lab, preloaded):
    parent = lab.spawn([lab.program, "hold", "100", "lend-memory"], env=preloaded("allow_inspect=1"))
    pid = said(parent, "borrowing")
    for _ in range(8):
        assert json.loads(text(lab, "--json", subject=pid))["service"]["pss_bytes"] < 150 * MIB


def test_the_sum_does_not_dip_at_a_fork(lab):
    forks = "fork sleep 600000 end mark forked " * 4
    run = lab.start(f"hold 100 mark loaded {forks} say done wait")
    said(run, "done")
    lab.wait_for("SELECT 1 FROM service_ticks WHERE processes = 5")
    sums = lab.column("SELECT pss_bytes FROM service_ticks WHERE time_ms >= "
                      "(SELECT time_ms FROM snapshots WHERE label = 'loaded')")
    assert len(sums) >= 2 and min(sums) > 100 * MIB


def test_what_a_parent_allocates_after_a_fork_is_not_taken_from_the_child(lab):
    lab.run("spike 10 mark forking fork mark born spike 50 mark spent sleep 3000 end "
            f"sleep 1500 {'spike 20 ' * 5} mark all reap", "--sample-bytes", "1")
    lines = text(lab, "--all", "--at", "all", "--folded", "--by", "allocated")
    assert f";spike {160 * MIB}\n" in lines


def test_the_launcher_of_a_daemon_is_not_the_process_shown(lab):
    lab.run("fork mark born sleep 1200 end mark forked hold 2 mark held", "--follow")
    assert [lab.report()["pid"]] == lab.column("SELECT pid FROM processes WHERE NOT is_root")


def test_the_parent_is_marked_and_a_tree_has_the_services_metrics(lab):
    run = lab.start("fork mark born say up wait end reap")
    said(run, "up")
    assert text(lab, "--at", "born").count("(parent) recorded") == 1
    metrics = text(lab, "--at", "born", "--prometheus", "--all")
    assert "\nglassheap_service_processes 2\n" in metrics and "pid=" not in metrics


def test_the_page_of_a_live_tree_has_its_workers(lab, preloaded):
    run = lab.spawn([lab.program, *"fork hold 20 say up wait end reap".split()],
                    env=preloaded("allow_inspect=1"))
    worker = said(run, "up")
    data = data_of(text(lab, "--html", "-", subject=run.pid))
    assert [process["pid"] for process in data["processes"] if process["moments"]] == [run.pid, worker]
    assert ({(member["process"], member["pid"]) for member in data["service"]["members"]}
            == {(process["id"], process["pid"]) for process in data["processes"]})
    assert len({process["id"] for process in data["processes"]}) == 2
