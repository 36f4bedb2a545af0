"""What `glassheap leaks` says of programs whose losses are known."""

import json
import os
import re
import signal
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def named(holders, start):
    return next(holder for holder in holders if holder["name"].startswith(start))


@pytest.mark.parametrize("compiler, source", [("gcc", "losses.c"), ("g++", "service.cc")])
def test_totals_agree_with_leak_sanitizer(compiler, source, started, scan, tmp_path):
    subprocess.run([compiler, "-O1", "-fno-builtin", "-pthread", "-c", HERE / source, "-o", "object.o"],
                   check=True, cwd=tmp_path)
    for name, flags in ("plain", []), ("checked", ["-fsanitize=leak"]):
        subprocess.run([compiler, "-pthread", "object.o", *flags, "-o", name], check=True, cwd=tmp_path)
    said = subprocess.run([tmp_path / "checked"], capture_output=True, text=True, env={}).stderr
    expected = re.search(r"(\d+) byte\(s\) leaked in (\d+) allocation", said)
    with started(tmp_path / "plain", "wait") as process:
        found = scan(process.pid)["leaks"]
    assert (found["lost_bytes"], found["lost_blocks"]) == (int(expected[1]), int(expected[2]))


def test_holders_have_the_program_s_names(started, scan, program):
    with started(program("leaks_service"), "wait") as process:
        report = scan(process.pid)
    server = named(report["holders"], "server")
    nodes = named(named(server["children"], "server.sessions (std::unordered_map)")["children"], "linked")
    assert [(child["name"], child["blocks"]) for child in nodes["children"]] == [("Session", 4000)]
    assert named(server["children"], "server.names (std::map)")["blocks"] == 4000
    stack = named(report["holders"], "stack of the main thread")
    assert named(stack["children"], "recent in main (std::list)")["blocks"] == 1000
    storage = named(report["holders"], "thread-local storage of the main thread")
    assert named(storage["children"], "scratch")["bytes"] == 70024
    assert report["leaks"]["dropped_blocks"] == 2000 + 10


def test_the_text_the_recording_and_the_gate(started, leaks, glassheap, program, tmp_path):
    recording = tmp_path / "kept"
    with started(program("leaks_service"), "wait", options="sample_bytes=65536") as process:
        done = leaks(process.pid, "-o", recording, "--fail-over", "1.5 GiB")
        assert leaks(process.pid, "--fail-over", "512k").returncode == 1
    assert done.returncode == 0
    for name in "handle_error", "Request", "server.sessions", "recent in main":
        assert name in done.stdout
    kept = subprocess.run([glassheap, "report", recording, "--json"], capture_output=True, text=True).stdout
    assert json.loads(kept)["leaks"]["lost_blocks"] == 2 * 2000 + 4 * 10
    assert b"a-secret" not in recording.read_bytes() + (done.stdout + kept).encode()
    assert "is a recording" in leaks(recording).stderr


def test_a_process_without_the_library_cannot_pass_the_gate(leaks):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"up\n")
        process.stdout.readline()
        plain, gate = leaks(process.pid), leaks(process.pid, "--fail-over", "0")
    assert (plain.returncode, gate.returncode) == (1, 2) and "does not use glassheap" in gate.stderr


def test_serve_never_scans(started, glassheap, program, tmp_path):
    def traced(verb):
        return ["strace", "-f", "-qq", "-e", "trace=ptrace", "-e", "signal=none", "-o", tmp_path / verb,
                glassheap, verb, str(process.pid)]

    def fetch(path):
        with closing(HTTPConnection(address, timeout=90)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read()

    with started(program("leaks_service"), "wait") as process:
        with subprocess.Popen([*traced("serve"), "--listen", "127.0.0.1:0"], stderr=subprocess.PIPE,
                              text=True, start_new_session=True) as server:
            try:
                address = next(found[1] for line in server.stderr if (found := re.search(r"//(\S+)/", line)))
                routes = re.findall(r"(?m)^\s*(/\S+)", fetch("/").decode())
                said = b"".join(fetch(route + query) for route in [*routes, "/leaks"]
                                for query in ("", "?leaks=1", f"?pid={process.pid}"))
            finally:
                os.killpg(server.pid, signal.SIGKILL)
        subprocess.run(traced("leaks"), capture_output=True, timeout=120)
    assert len(routes) >= 3 and b"glassheap_heap_live_bytes" in said and b"a-secret" not in said
    assert ["PTRACE_" in (tmp_path / verb).read_text() for verb in ("serve", "leaks")] == [False, True]
