"""What `run` and `record` put in a recording, and what happens when either side fails."""

import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from recorder.support import LIMIT_SECONDS, MIB, can_unshare, eventually, go_on, holds, read_line, said, state


def test_marks_are_exact_and_name_the_site(lab):
    lab.run("mark empty hold 6 mark full drop mark dropped", "--sample-bytes", "1")
    marks = lab.marks()
    assert marks["full"] - marks["empty"] == 6 * MIB and marks["dropped"] == marks["empty"]
    site = lab.report("--at", "full")["sites"][0]
    assert (site["frames"][0]["function"], site["live_bytes"]) == ("hold_blocks", 6 * MIB)


@pytest.mark.parametrize("label", ["", "it's; DROP TABLE ticks", "é\x1b[2J\n", "x" * 5000])
def test_a_label_stays_text(lab, label):
    assert "\x1b" not in lab.run([lab.program, "mark", label]).stderr
    assert list(lab.marks()) == [label[:1024]]


def test_a_mark_can_be_read_as_soon_as_it_returns(lab):
    run = lab.start("hold 6 mark full say marked wait")
    said(run, "marked")
    assert holds(lab.report("--at", "full")["heap"]["live_bytes"], 6)
    assert lab.column("SELECT finished FROM recording") == [0]
    run.communicate(b"\n", LIMIT_SECONDS)
    assert list(lab.folder.iterdir()) == [lab.path]
    assert lab.rows("SELECT finished FROM recording") == [(1,)]
    assert lab.column("PRAGMA journal_mode") == ["delete"]


def test_the_peak_outlasts_the_memory(lab):
    run = lab.start("hold 80 say full wait drop")
    # After a reading of less than all, one in the midst of the drop could find more resident.
    lab.wait_until_read(said(run, "full"), 80)
    run.communicate(b"\n", LIMIT_SECONDS)
    assert lab.report()["rss"]["parts"]["heap_live"] >= 78 * MIB
    assert lab.report("--at", "end")["heap"]["live_bytes"] < MIB


def test_ticks_and_periodic_snapshots_go_on_while_nothing_changes(lab):
    lab.start("hold 2 wait", "--interval", "10ms")
    lab.wait_for("SELECT 1 FROM snapshots WHERE kind = 'periodic' AND (SELECT count(*) FROM ticks) > 30")
    assert lab.rows("SELECT 1 FROM ticks WHERE rss_bytes != heap_bytes + heap_metadata_bytes + "
                    "profiler_bytes + shadow_bytes + stacks_bytes + files_bytes + shared_bytes + "
                    "other_anonymous_bytes") == []


def test_cold_memory_shows_at_the_peak(lab):
    run = lab.start("hold 60 wait", "--cold-after", "200ms")
    lab.wait_for("SELECT 1 FROM site_totals JOIN snapshots ON id = snapshot_id "
                 "WHERE kind = 'peak' AND cold_bytes > 30e6")
    run.communicate(b"\n", LIMIT_SECONDS)
    assert lab.report()["sites"][0]["cold_bytes"] > 30e6


def test_the_program_and_the_recording_outlive_the_recorder(lab):
    run = lab.start("hold 6 mark before say marked wait mark after say alive")
    said(run, "marked")
    lab.wait_for("SELECT 1 FROM frames")
    run.kill()
    run.wait()
    go_on(run)
    said(run, "alive")
    assert read_line(run.stdout) == ""
    assert lab.report("--at", "before")["sites"][0]["frames"][0]["function"] == "hold_blocks"
    assert list(lab.folder.iterdir()) == [lab.path]


def test_the_file_alone_is_enough_after_the_recorder_is_killed(lab):
    run = lab.start("hold 6 mark before say marked wait")
    said(run, "marked")
    run.send_signal(signal.SIGSTOP)
    eventually(lambda: state(run.pid) == "T")
    lab.path = shutil.copy(lab.path, lab.folder / "copy")
    assert holds(lab.report("--at", "before")["heap"]["live_bytes"], 6)


def test_a_stopped_recorder_holds_the_program_up_once(lab):
    run = lab.start("say ready wait " + "mark late " * 100 + "say through")
    pid = said(run, "ready")
    run.send_signal(signal.SIGSTOP)
    eventually(lambda: state(run.pid) == "T")
    go_on(run)
    said(run, "through")
    eventually(lambda: state(pid) == "Z")
    run.send_signal(signal.SIGCONT)
    assert run.wait(LIMIT_SECONDS) == 0
    assert lab.marks() == {}


def test_a_process_outside_the_tree_is_not_recorded(lab, preloaded):
    run = lab.start(["sh", "-c", "echo $GLASSHEAP_RECORDER; read line"])
    token = read_line(run.stdout).strip()
    lab.call([lab.program, "mark", "stranger"], env=preloaded(GLASSHEAP_RECORDER=token), check=True)
    run.communicate(b"\n", LIMIT_SECONDS)
    assert lab.marks() == {}


# ---- The file ----

def test_a_file_is_replaced_only_when_asked(lab):
    lab.path.write_text("precious")
    result = lab.run("say started")
    assert (result.returncode, result.stdout) == (125, "") and "--force" in result.stderr
    assert lab.run(["no-such-command"], "--force").returncode == 127
    assert lab.path.read_text() == "precious"
    assert lab.run("mark new", "--force").returncode == 0
    assert list(lab.marks()) == ["new"]


def test_a_recording_in_progress_is_never_replaced(lab):
    said(lab.start("mark first say marked wait"), "marked")
    assert "in use" in lab.run("", "--force").stderr
    assert list(lab.marks()) == ["first"]


def test_each_run_gets_a_fresh_name_and_prints_it(lab):
    errors = [lab.call([lab.glassheap, "run", "true"]).stderr for _ in range(3)]
    printed = {re.search(r"glassheap report (\S+)", text)[1] for text in errors}
    assert len(printed) == 3 and printed == {path.name for path in lab.folder.iterdir()}


@pytest.mark.parametrize("name", [":memory:", "file:a?mode=ro#b%41", "it's here"])
def test_any_name_is_a_plain_file(lab, name):
    lab.path = name
    hint = lab.run("hold 2").stderr.rpartition("glassheap report ")[2]
    assert [path.name for path in lab.folder.iterdir()] == [name]
    assert lab.call(["sh", "-c", f"{lab.glassheap} report {hint}"]).returncode == 0


@pytest.mark.parametrize("path, message", [("no/folder", "No such file"), (".", "regular file"),
                                           ("/dev/null", "regular file"), ("-", "regular file")])
def test_a_place_that_cannot_hold_a_recording(lab, path, message):
    lab.path = path
    result = lab.run("say started")
    assert (result.returncode, result.stdout) == (125, "") and message in result.stderr


def test_an_unwritable_working_directory(lab):
    result = lab.call([lab.glassheap, "run", "pwd"], cwd="/proc",
                      env={**os.environ, "TMPDIR": str(lab.folder)})
    assert (result.returncode, result.stdout) == (0, "/proc\n")
    [path] = lab.folder.iterdir()
    assert str(path) in result.stderr


MANY_MARKS = "hold 3 mark first " + "mark more " * 600 + "say finished exit 3"


def check_stopped_early(lab, result, cause):
    assert result.returncode == 3 and result.stdout.startswith("finished")
    assert result.stderr.count(cause) == 1
    assert holds(lab.report("--at", "first")["heap"]["live_bytes"], 3)
    assert lab.column("PRAGMA integrity_check") == ["ok"]


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
def test_a_full_disk(lab):
    (lab.folder / "small").mkdir()
    lab.path = "small/out"
    script = 'mount -t tmpfs -o size=200k none small; "$@"; status=$?; cp small/* .; exit $status'
    result = lab.call(["unshare", "-Urm", "sh", "-c", script, "sh", *lab.command(MANY_MARKS)])
    lab.path = lab.folder / "out"
    check_stopped_early(lab, result, "disk is full")


def test_a_limit_on_file_size(lab):
    limit = (120000, 120000)
    result = lab.run(MANY_MARKS, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    check_stopped_early(lab, result, "File too large")


# ---- record ----

def attach(lab, pid, *flags):
    record = lab.spawn([lab.glassheap, "record", str(pid), "-o", lab.path, *flags])
    while "recording" not in (line := read_line(record.stderr)):
        assert line
    return record


def test_record_gets_marks_children_daemons_and_exits(lab, preloaded):
    steps = "say ready wait hold 2 mark parent fork hold 3 mark child end reap "
    steps += "daemon say detached wait hold 9"
    target = lab.spawn([lab.program, *steps.split()], env=preloaded("allow_inspect=1"))
    record = attach(lab, said(target, "ready"))
    go_on(target)
    lab.wait_until_read(said(target, "detached"))
    go_on(target)
    assert record.wait(LIMIT_SECONDS) == 0
    assert holds(lab.marks()["parent"], 2) and holds(lab.marks()["child"], 5)
    assert holds(lab.live_at_exit()[-1], 11)


def test_record_has_attached_when_it_says_so_on_a_crowded_machine(lab, preloaded):
    crowd = [subprocess.Popen(["sleep", "120"]) for _ in range(300)]
    try:
        target = lab.spawn([lab.program, *"say ready wait hold 2 mark first".split()],
                           env=preloaded("allow_inspect=1"))
        record = attach(lab, said(target, "ready"))
        go_on(target)
        assert record.wait(LIMIT_SECONDS) == 0
    finally:
        for sleeper in crowd:
            sleeper.kill()
            sleeper.wait()
    assert holds(lab.marks()["first"], 2)


@pytest.mark.parametrize("ending", ["duration", signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_process_runs_on_after_record(lab, preloaded, ending):
    target = lab.spawn([lab.program, *"hold 7 say ready wait mark late exit 3".split()],
                       env=preloaded("allow_inspect=1"))
    pid = said(target, "ready")
    record = attach(lab, pid, *(["--duration", "200ms"] if ending == "duration" else []))
    lab.wait_until_read(pid)
    if ending != "duration":
        record.send_signal(ending)
    assert record.wait(LIMIT_SECONDS) == (-signal.SIGKILL if ending == signal.SIGKILL else 0)
    go_on(target)
    assert target.wait(LIMIT_SECONDS) == 3
    assert holds(lab.report("--at", "end")["heap"]["live_bytes"], 7)
    assert lab.column("SELECT ending FROM processes") == ["running"]


def test_record_without_the_library(lab):
    target = lab.spawn([lab.program, *"hold 7 say ready wait".split()])
    pid = said(target, "ready")
    result = lab.call([lab.glassheap, "record", str(pid), "-o", lab.path, "--duration", "50ms"])
    assert result.returncode == 0 and "LD_PRELOAD" in result.stderr
    assert lab.report()["rss"]["parts"]["other_anonymous"] > 7 * MIB


@pytest.mark.parametrize("pid, message", [("2147483647", "no such process"), ("nginx", "not a process id")])
def test_record_of_no_process(lab, pid, message):
    result = lab.call([lab.glassheap, "record", pid])
    assert result.returncode == 1 and message in result.stderr
    assert not list(lab.folder.iterdir())


def test_the_helper_that_names_fields_is_not_recorded(lab):
    source = Path(__file__).resolve().parents[1] / "access" / "structs.c"
    compiler = [lab.glassheap, "cc", "--fields", "gcc", "-O2", "-D_GNU_SOURCE"]
    built = lab.call([*compiler, source, "-o", "structs"])
    assert built.returncode == 0, built.stderr
    printed = lab.run(["./structs"], "--interval", "10ms").stderr
    assert re.search(r"\bkey +50000 +1000\b", printed)
    assert lab.column("SELECT name FROM processes") == ["structs"]
    assert lab.column("SELECT processes_skipped FROM recording") == [0]
    assert "node" in [struct["name"] for struct in lab.report()["structs"]]


def test_compressed_debug_information_gives_the_same_frames(lab):
    frames = []
    for packing in ("none", "zlib"):
        subprocess.run(["objcopy", f"--compress-debug-sections={packing}", lab.program, lab.folder / "copy"],
                       check=True)
        assert lab.run(["./copy", "hold", "5"], "--force", "--sample-bytes", "1").returncode == 0
        frames.append(set(lab.rows("SELECT address, function, file, line, inlined FROM frames "
                                   "WHERE module LIKE '%/copy' AND file LIKE '%recorded.c' AND line > 0")))
    assert frames[0] and frames[0] == frames[1]
