"""The recording's file never stops a program, and neither grows without bound nor depends on luck."""

import contextlib
import os
import re
import resource
import sqlite3
from pathlib import Path

import pytest

from recorder.support import LIMIT_SECONDS, MIB, can_unshare, go_on, holds, said

with_namespaces = pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
PROBE = ["sh", "-c", "grep -c libglassheap /proc/$$/maps; grep ^SigBlk /proc/self/status; exit 3"]


def check_ran_unrecorded(result, cause):
    mappings, _, blocked = result.stdout.split()
    assert result.returncode == 3 and int(mappings) > 0 and int(blocked, 16) == 0
    assert cause in result.stderr and "is not recorded" in result.stderr


def on_a_full_disk(lab, size, command, temporary):
    (lab.folder / "full").mkdir()
    script = f'mount -t tmpfs -o {size} none full; cd full; head -c 4096 /dev/zero > filler; exec "$@"'
    return lab.call(["unshare", "-Urm", "sh", "-c", script, "sh", lab.glassheap, "run", *command],
                    env={**os.environ, "TMPDIR": str(lab.folder / temporary)})


@with_namespaces
@pytest.mark.parametrize("size, cause", [("size=4k", "disk is full"), ("nr_inodes=2", "No space left")])
@pytest.mark.parametrize("flags", [[], ["-o", "out"]])
def test_a_disk_that_is_full_from_the_start(lab, size, cause, flags):
    check_ran_unrecorded(on_a_full_disk(lab, size, [*flags, "--", *PROBE], "full"), cause)


@with_namespaces
def test_the_recording_moves_from_a_full_working_directory(lab):
    result = on_a_full_disk(lab, "size=4k", [lab.program, "hold", "3"], ".")
    [lab.path] = lab.folder.glob("*.glassheap")
    assert lab.path.name in result.stderr and holds(lab.live_at_exit()[0], 3)


def test_no_file_may_be_written(lab):
    result = lab.run(PROBE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))
    check_ran_unrecorded(result, "File too large")


@pytest.mark.parametrize("limit", [4, 6, 9, 12, 13, 15, 16, 17, 18, 24])
def test_few_descriptors(lab, limit):
    result = lab.run("say started exit 3", env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit)))
    assert result.returncode == 3 and result.stdout.startswith("started"), result.stderr
    assert lab.path.exists() != ("is not recorded" in result.stderr)
    assert lab.live_at_exit() if lab.path.exists() else limit < 24


def test_no_room_for_a_thread(lab):
    """Each would get a stack as large as the limit."""
    if b"__asan_init" in Path(lab.glassheap).read_bytes():
        pytest.skip("with this limit, the kernel maps files where ASan needs its shadow")
    result = lab.run("say started exit 3",
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (1 << 46, 1 << 46)))
    assert result.returncode == 3 and result.stdout.startswith("started"), result.stderr
    assert "is not recorded" in result.stderr and "check the PID" not in result.stderr
    assert not lab.path.exists()


@pytest.mark.parametrize("levels", [3, 25])
def test_a_long_working_directory(lab, levels):
    script = 'for i in $(seq $1); do mkdir $2; cd -P $2; done; "$3" run -o r "$4" hold 3 mark m && ls && ' \
             '"$3" report r --at m && mv r "$5"'
    result = lab.call(["sh", "-ec", script, "sh", str(levels), "d" * 200,
                       lab.glassheap, lab.program, lab.path])
    assert result.returncode == 0 and result.stdout.startswith("r\n"), result.stderr
    assert holds(lab.marks()["m"], 3)


def test_a_reader_that_stays_does_not_let_the_log_grow(lab):
    marks = 2000
    run = lab.start(f"mark first say ready wait {'mark more ' * marks} say done wait", "--sample-bytes", "0")
    said(run, "ready")
    with contextlib.closing(sqlite3.connect(lab.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM ticks").fetchall()
        go_on(run)
        said(run, "done")
        assert os.path.getsize(f"{lab.path}-wal") < 20 * MIB
    lab.wait_for("SELECT 1 WHERE (SELECT count(*) FROM snapshots WHERE label = 'more') = ?", marks)
    assert b"keeps a transaction open" in run.communicate(b"\n", LIMIT_SECONDS)[1]
    assert lab.column("PRAGMA integrity_check") == ["ok"]


def test_after_its_first_seconds_the_file_is_written_only_between_syncs(lab):
    trace = ["strace", "-y", "-o", "trace", "-e", "trace=pwrite64,fsync,fdatasync"]
    run = lab.spawn([*trace, *lab.command("wait")], env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    lab.wait_for("SELECT 1 FROM recording WHERE duration_ms > 5500")
    run.communicate(b"\n", LIMIT_SECONDS)
    # One letter a call: the log's writes and syncs in small letters, and the file's in capitals.
    text = (lab.folder / "trace").read_text()
    calls = re.findall(r"^(\w+)\(\d+<[^>]*\.glassheap(-wal|-journal)?>", text, re.MULTILINE)
    letters = "".join(("ws" if log else "WS")["sync" in name] for name, log in calls)
    assert re.fullmatch("[wW]+(s[ws]*(?<=s)W+S[wS]*?)+", letters), letters


def test_a_slow_disk_at_the_start_does_not_lose_the_peak(lab):
    delay = ["strace", "-o", "trace", "-P", lab.path, "-e", "inject=pwrite64:delay_enter=1000000:when=1"]
    result = lab.call([*delay, *lab.command("spike 40 exit 0")],
                      env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    assert result.returncode == 0 and "DELAYED" in (lab.folder / "trace").read_text(), result.stderr
    assert lab.report()["rss"]["parts"]["heap_live"] >= 39 << 20
