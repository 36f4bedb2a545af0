"""Names that arrive after the recording: `glassheap symbolize`, and a real debuginfod on loopback."""

import contextlib
import os
import re
import shutil
import socket
import sqlite3
import struct
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from reports.test_symbols import C, EXPECTED, SPLIT, build, places, site_of

WITH_A_MARK = C.replace("outer(); puts", 'outer(); if (glassheap_mark) glassheap_mark("held"); puts').replace(
    "void *volatile sink;", "void *volatile sink; void glassheap_mark(const char *) __attribute__((weak));")
HIDE = "; mkdir -p later/.build-id/ab; mv app.debug later/.build-id/ab/cdef0123456789.debug"


def query(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as file:
        return file.execute(sql).fetchall()


def figures(path):
    tables = query(path, "SELECT name FROM sqlite_master WHERE type = 'table' "
                         "AND name NOT IN ('frames', 'sites')")
    return {name: query(path, f"SELECT * FROM {name}") for [name] in tables}


def named(cli, path):
    return places(cli.json("report", path, "--at", "end"))


@pytest.fixture
def stripped(cli):
    build(cli, SPLIT % "-fPIE -Wl,--build-id=0xabcdef0123456789" + HIDE, WITH_A_MARK)
    return {**os.environ, "GLASSHEAP_DEBUG_PATH": str(cli.folder / "later")}


@pytest.fixture
def recording(cli, stripped):
    return cli.record("app.ghr", "./app", sample_bytes=1)


def test_a_debug_file_is_found_under_the_programs_name(cli, stripped, recording):
    cli.shell("mv later/.build-id/*/*.debug later/app.debug")
    assert "frames got a name" in cli.text("symbolize", recording, env=stripped)


def test_debug_files_that_arrive_later_give_names_lines_and_inlined_calls(cli, stripped, recording):
    text = " ".join(cli.text("report", recording).split())
    assert "it is stripped" in text and "abcdef0123456789" in text and "glassheap symbolize" in text
    assert "app: it is stripped" in cli.text("symbolize", recording)
    before = figures(recording)
    cli.shell("rm app; chmod 640 app.ghr; ln -s app.ghr link.ghr")
    assert "frames got a name" in cli.text("symbolize", "link.ghr", env=stripped)
    assert named(cli, recording) == EXPECTED and figures(recording) == before
    assert recording.stat().st_mode & 0o777 == 0o640 and (cli.folder / "link.ghr").is_symlink()
    done = recording.read_bytes()
    for env in stripped, None:
        assert "unchanged" in cli.text("symbolize", recording, env=env) and recording.read_bytes() == done


@pytest.mark.parametrize("holder, kind", [("app.ghr", "access"), (".", "default")])
def test_nobody_gains_or_loses_access(cli, stripped, recording, holder, kind):
    def access():
        return recording.stat().st_mode, {name: os.getxattr(recording, name)
                                          for name in os.listxattr(recording) if "acl" in name}

    # The owner, one user who may read, the group, the mask and the others.
    entries = [(1, 7, -1), (2, 4, os.geteuid()), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    try:
        os.setxattr(cli.folder / holder, f"system.posix_acl_{kind}",
                    struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries))
    except OSError:
        pytest.skip("needs access control lists")
    before = access()
    assert "frames got a name" in cli.text("symbolize", recording, env=stripped) and access() == before


def test_lines_are_added_to_functions_that_had_only_a_name(cli):
    build(cli, "gcc -g -O2 app.c -o whole; objcopy --strip-debug whole app")
    path = cli.record("app.ghr", "./app", sample_bytes=1)
    assert named(cli, path)[0] == ("outer", "", None, False)
    cli.shell("mv whole app")
    cli.call("symbolize", path)
    assert named(cli, path) == EXPECTED


@pytest.mark.parametrize("flags", ["", "-Wl,--build-id=none"])
def test_another_build_gives_no_names(cli, flags):
    build(cli, SPLIT % flags + "; objcopy --add-gnu-debuglink=app.debug app; mv app.debug away")
    path = cli.record("app.ghr", "./app", sample_bytes=1)
    cli.shell("cp app.ghr copy.ghr; mv away app.debug")
    cli.call("symbolize", "copy.ghr")
    assert named(cli, "copy.ghr") == EXPECTED
    cli.shell(f"rm app.debug; sed s/outer/wrong/ app.c > other.c; gcc -g -O2 {flags} other.c -o app")
    cli.call("symbolize", path)
    assert named(cli, path)[0][0] is None


def test_format_1_gets_names_and_stays_format_1(cli, root, stripped, recording):
    address = site_of(cli.json("report", recording, "--at", "end"))["frames"][0]["address"]
    with contextlib.closing(sqlite3.connect(cli.folder / "old.ghr")) as file:
        file.executescript((root / "tests/recorder/format_1.sql").read_text() + f"""
            UPDATE frames SET function = NULL, file = NULL, line = 0, build_id = 'abcdef0123456789',
                              address = {address} WHERE id = 1""")
    old = cli.folder / "old.ghr"
    before = figures(old), query(old, "SELECT * FROM sqlite_master")
    cli.call("symbolize", old, env=stripped)
    frames = cli.json("report", old, "--at", "full")["sites"][0]["frames"]
    assert [frame["function"] for frame in frames[:3]] == ["inner", "outer", "main"]
    assert (figures(old), query(old, "SELECT * FROM sqlite_master")) == before
    assert query(old, "PRAGMA user_version") == [(1,)]


@pytest.mark.parametrize("fault, is_done", [
    ("write:signal=KILL", False), ("fsync:signal=KILL", False), ("linkat:signal=KILL", False),
    ("write:error=ENOSPC:when=1", False), ("fsync:error=EIO", False),
    ("?rename,?renameat:error=EBUSY", False), ("linkat:signal=INT", True), ("fsync:signal=TERM", True)])
def test_an_interruption_loses_nothing_and_leaves_nothing(cli, stripped, recording, fault, is_done):
    before, files = recording.read_bytes(), sorted(os.listdir(cli.folder))
    done = subprocess.run(["strace", "-o", os.devnull, "-e", "inject=" + fault, cli.glassheap, "symbolize",
                           recording], env={**stripped, "ASAN_OPTIONS": "detect_leaks=0"},
                          capture_output=True)
    assert done.returncode != 0 and sorted(os.listdir(cli.folder)) == files
    assert named(cli, recording) == EXPECTED if is_done else recording.read_bytes() == before
    assert "error" not in fault or b"the recording is as it was" in done.stderr
    assert "EBUSY" not in fault or b"mounted by itself" in done.stderr


def until(look):
    for _ in range(300):
        if found := look():
            return found
        time.sleep(0.1)
    pytest.fail("it never came")


def wait_for_stacks(cli):
    until(lambda: all(site["frames"] for site in cli.json("report", "app.ghr", "--at", "held")["sites"]))


@contextlib.contextmanager
def running(cli, env=None):
    """The recorder, once the program is past its mark."""
    command = [cli.glassheap, "run", "-o", "app.ghr", "--sample-bytes", "1", "--", "./app"]
    with subprocess.Popen(command, cwd=cli.folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, text=True) as recorder:
        assert recorder.stdout.readline()
        yield recorder


def test_a_recording_is_refused_while_it_is_written_and_taken_when_its_recorder_was_killed(cli, stripped):
    with running(cli) as recorder:
        assert "still being written" in cli.call("symbolize", "app.ghr", status=1, env=stripped).stderr
        wait_for_stacks(cli)
        recorder.kill()
    cli.call("symbolize", "app.ghr", env=stripped)
    report = cli.json("report", "app.ghr", "--at", "held")
    assert places(report) == EXPECTED and not report["finished"]


@pytest.mark.parametrize("damage", [
    "UPDATE sites SET frame_ids = '[999]'", "UPDATE sites SET frame_ids = '[x'",
    "DELETE FROM frames WHERE id = 2", "DROP TABLE frames"])
def test_a_damaged_recording_is_left_alone(cli, stripped, recording, damage):
    with contextlib.closing(sqlite3.connect(recording)) as file:
        file.executescript(damage)
    before = recording.read_bytes()
    assert "app.ghr" in cli.call("symbolize", recording, status=1, env=stripped).stderr
    assert recording.read_bytes() == before


def test_what_is_no_recording_is_refused(cli, stripped):
    assert "not a glassheap recording" in cli.call("symbolize", "app.c", status=1).stderr


# debuginfod 0.188 has no option for its address.
LOOPBACK = """#include <arpa/inet.h>
#include <dlfcn.h>
#include <string.h>
int bind(int socket, __CONST_SOCKADDR_ARG asked, socklen_t bytes) {
    union { struct sockaddr_in four; struct sockaddr_in6 six; struct sockaddr_storage any; } own;
    memcpy(&own, asked.__sockaddr__, bytes);
    if (own.any.ss_family == AF_INET) inet_pton(AF_INET, "127.0.0.1", &own.four.sin_addr);
    if (own.any.ss_family == AF_INET6) inet_pton(AF_INET6, "::ffff:127.0.0.1", &own.six.sin6_addr);
    return ((int (*)(int, void *, socklen_t))dlsym(RTLD_NEXT, "bind"))(socket, &own, bytes);
}
"""


def client_of(cli, port):
    """The system's server list and any proxy stay out of it."""
    return {"PATH": os.environ["PATH"], "DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
            "DEBUGINFOD_CACHE_PATH": str(cli.folder / "cache")}


@pytest.fixture
def debuginfod(cli, stripped):
    build(cli, "gcc -D_GNU_SOURCE -shared -fPIC loopback.c -o loopback.so -ldl", LOOPBACK, "loopback.c")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["debuginfod", "-F", "-d", ":memory:", "-p", str(port), "-c", "1", cli.folder / "later"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    env = {"PATH": os.environ["PATH"], "LD_PRELOAD": str(cli.folder / "loopback.so")}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError):
                    direct.open(f"http://127.0.0.1:{port}/buildid/abcdef0123456789/debuginfo").close()
                    break
                time.sleep(0.05)
            sockets = "".join(table.read_text() for table in Path("/proc/net").glob("tcp*"))
            assert re.search(f"0100007F:{port:04X} 0+:0000 0A", sockets), "it must listen on loopback"
            yield client_of(cli, port)
        finally:
            server.kill()


def test_debuginfod_names_a_recording_a_process_and_a_run(cli, recording, debuginfod):
    cli.call("symbolize", recording, env=debuginfod)
    assert named(cli, recording) == EXPECTED
    shutil.rmtree(cli.folder / "cache")
    with cli.live("./app") as pid:
        assert places(cli.json("report", pid, env=debuginfod)) == EXPECTED
        assert places(cli.json("report", pid, env={**debuginfod, "DEBUGINFOD_URLS": ""}))[0][0] is None
    shutil.rmtree(cli.folder / "cache")
    cli.call("run", "-o", "new.ghr", "--sample-bytes", "1", "--", "./app", env=debuginfod)
    assert named(cli, "new.ghr") == EXPECTED


def test_a_server_that_hangs_is_asked_only_after_the_program_has_ended(cli, stripped):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with running(cli, client_of(cli, server.getsockname()[1])) as recorder:
            wait_for_stacks(cli)
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
            recorder.stdin.close()
            server.settimeout(60)
            with server.accept()[0] as connection:
                assert b"abcdef0123456789" in connection.recv(4096)
                assert cli.json("report", "app.ghr")["finished"]
                recorder.terminate()
                assert recorder.wait() == 0 and "no answer" not in recorder.stderr.read()


def test_a_server_that_is_down_is_said_once(cli, recording):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        said = cli.call("symbolize", recording, env=client_of(cli, closed.getsockname()[1])).stderr
    assert said.count("check DEBUGINFOD_URLS") == 1
