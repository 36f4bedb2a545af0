"""What a recorder or a server keeps while processes come and go, and which processes it takes them for."""

import os
import re
import select
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest

from recorder.support import LIMIT_SECONDS, can_unshare, eventually, go_on, read_line, said


def mappings(process):
    return Path(f"/proc/{process.pid}/maps").read_text()


@pytest.fixture
def without_id(lab):
    path = lab.folder / "worker"
    subprocess.run(["objcopy", "--remove-section", ".note.gnu.build-id", lab.program, path], check=True)
    return path


@pytest.mark.parametrize("has_id", [True, False])
def test_deleted_programs_are_let_go(lab, without_id, has_id):
    script = 'cp "$0" job; ./job hold 9 say ready mark a wait; rm job; cp "$0" job; ./job hold 9 mark b;' \
             'rm job; "$1" say deleted wait'
    run = lab.start(["sh", "-c", script, lab.program if has_id else without_id, lab.program])
    said(run, "ready")
    eventually(lambda: "/job" in mappings(run))
    go_on(run)
    said(run, "deleted")
    eventually(lambda: "/job" not in mappings(run))
    run.communicate(b"\n", LIMIT_SECONDS)
    for pid, label in lab.rows("SELECT pid, label FROM snapshots JOIN processes p ON p.id = process_id "
                               "WHERE kind = 'mark'"):
        site = lab.report("--pid", str(pid), "--at", label)["sites"][0]
        assert site["frames"][0]["function"] == "hold_blocks"
    assert set(lab.marks()) == {"a", "b"}


def test_a_deleted_program_is_let_go_after_exec(lab):
    copy = shutil.copy(lab.program, lab.folder / "job")
    run = lab.start([copy, *"hold 9 mark a say ready wait exec cat".split()])
    said(run, "ready")
    Path(copy).unlink()
    assert "/job" in mappings(run)
    go_on(run)
    eventually(lambda: "/job" not in mappings(run))


def test_top_lets_go_of_a_deleted_program(lab, preloaded):
    copy = shutil.copy(lab.program, lab.folder / "job")
    target = lab.spawn([copy, *"hold 9 say ready wait".split()], env=preloaded("allow_inspect=1"))
    ours, theirs = os.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        top = lab.spawn([lab.glassheap, "top", str(said(target, "ready"))], stdin=theirs, stdout=theirs,
                        env={**os.environ, "TERM": "vt100", "COLUMNS": "100", "LINES": "30"})
        os.close(theirs)

        def wait_until_it_shows(word):
            screen = b""
            while word not in screen:
                assert select.select([terminal], [], [], LIMIT_SECONDS)[0]
                screen += terminal.read(65536)

        wait_until_it_shows(b"hold_blocks")
        assert "/job" in mappings(top)
        Path(copy).unlink()
        target.communicate(b"\n", LIMIT_SECONDS)
        eventually(lambda: "/job" not in mappings(top))
        terminal.write(b"\n")
        wait_until_it_shows(b"recorded.c")


def test_serve_shares_one_copy_among_workers_without_a_build_id(lab, preloaded, without_id):
    script = 'for i in 1 2 3; do "$0" hold 9 say ready wait; done; rm "$0"; echo deleted 0; read line'
    service = lab.spawn(["sh", "-c", script, without_id], env=preloaded("allow_inspect=1"))
    server = lab.spawn([lab.glassheap, "serve", str(service.pid), "--listen", "127.0.0.1:0"])
    while not (address := re.search(r"http://\S+/metrics", line := read_line(server.stderr))):
        assert line
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(3):
        named = f'pid="{said(service, "ready")}".*hold_blocks'
        eventually(lambda: re.search(named, opener.open(address[0]).read().decode()))
        assert mappings(server).count("/worker") == 1
        go_on(service)
    said(service, "deleted")
    eventually(lambda: "/worker" not in mappings(server))


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
def test_the_proc_of_another_pid_namespace(lab):
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    result = lab.call(["unshare", "-Urpf", *lab.command("say started exit 3")], env=environment)
    assert (result.returncode, result.stdout) == (3, "started 1\n")
    assert "PID namespace" in result.stderr and "is not recorded" in result.stderr and not lab.path.exists()
    for words in ["record", "1"], ["report", "1"], ["serve", "1", "--listen", "127.0.0.1:0"]:
        result = lab.call(["unshare", "-Urpf", lab.glassheap, *words], env=environment)
        assert result.returncode == 1 and "/proc is not of this PID namespace" in result.stderr
