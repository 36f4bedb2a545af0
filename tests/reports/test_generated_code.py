"""Frames of JIT compilers, named from perf maps, and Go's calls into C."""

import contextlib
import json
import os
import re
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from recorder.support import can_unshare
from reports.test_symbolize import until
from reports.test_symbols import build, site_of


class Jit:
    """jit.c, and the map that it would write."""

    def __init__(self, process):
        self.process = process
        pid, start, size = process.stdout.readline().split()
        self.pid, self.start, self.covering = int(pid), int(start, 16), f"{start} {size}"
        self.map = Path(f"/tmp/perf-{pid}.map")

    def write(self, name="void shop.Cart.add(int)"):
        self.map.write_text(f"{self.covering} {name}\n")


@pytest.fixture
def jit(program, preloaded, cli):
    @contextlib.contextmanager
    def start(*prefix, count=1):
        env = None if cli.glassheap in prefix else preloaded("allow_inspect=1:sample_bytes=1")
        with subprocess.Popen([*prefix, program("reports_jit"), str(count)], env=env, cwd=cli.folder,
                              text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            started = Jit(process)
            try:
                yield started
            finally:
                process.stdin.close()
                process.wait()
                if "unshare" not in prefix:
                    started.map.unlink(missing_ok=True)
    return start


def first_frame(cli, *subject):
    return site_of(cli.json("report", *subject))["frames"][0]


def said(cli, *subject):
    return " ".join(cli.text("report", *subject).split())


@pytest.mark.parametrize("name, expected", [
    ("void shop.Cart.add(int, java.lang.String)", ("shop.Cart.add", None, None, "java")),
    ("JS:*get total /srv/my app/cart.js:12:5", ("get total", "/srv/my app/cart.js", 12, "javascript")),
    ("LazyCompile:~ file:///srv/cart.mjs:7", ("(anonymous)", "/srv/cart.mjs", 7, "javascript")),
    ("JS:^emit node:events:467:44", ("emit", "node:events", 467, "javascript")),
    ("TRACE_1 \x1b[2J", ("TRACE_1 \x1b[2J", None, None, None))])
def test_the_last_line_that_covers_an_address_names_it(cli, jit, name, expected):
    with jit() as target:
        target.map.write_text(f"{target.covering} older\n{'x' * 100000} {target.covering} long\n\0\n1 2\n"
                              f"0x{target.covering} {name}\n{target.start - 16:x} 10 before\n"
                              f"{target.start + 64:x} ffffffffffffffff after\n{target.covering} unfinis")
        frame = first_frame(cli, target.pid)
        assert tuple(frame[key] for key in ("function", "file", "line", "language")) == expected
        assert "\x1b" not in cli.text("report", target.pid, "--stacks")


def test_what_is_missing_is_said(cli, jit):
    with jit() as target:
        assert first_frame(cli, target.pid)["why_unnamed"] == "no_map"
        target.map.write_text("1000 10 elsewhere\n")
        assert first_frame(cli, target.pid)["why_unnamed"] == "not_in_map"


@pytest.mark.parametrize("script", [
    "mv $MAP $MAP.real; ln -s $MAP.real $MAP", "ln $MAP $MAP.real", "rm $MAP; mkfifo $MAP",
    "touch -d yesterday $MAP",
    pytest.param("chown 12345 $MAP", marks=pytest.mark.skipif(os.geteuid() != 0, reason="needs root"))])
def test_a_map_that_is_not_plainly_the_processs_own_is_refused(cli, jit, script):
    with jit() as target:
        target.write()
        try:
            cli.shell(f"MAP={target.map}; {script}")
            frame = first_frame(cli, target.pid)
        finally:
            Path(f"{target.map}.real").unlink(missing_ok=True)
        assert (frame["function"], frame["why_unnamed"]) == (None, "map_refused")


def test_of_a_huge_map_the_end_is_read(cli, jit):
    with jit() as target, target.map.open("w") as file:
        file.seek(1 << 40)
        print(f"\n{target.covering} at_the_end", file=file, flush=True)
        assert first_frame(cli, target.pid)["function"] == "at_the_end"


def run_prefix(cli):
    return cli.glassheap, "run", "-o", "jit.ghr", "--sample-bytes", "1", "--"


def recorded_frame(cli, is_wanted=lambda frame: True):
    def look():
        done = subprocess.run([cli.glassheap, "report", "jit.ghr", "--at", "end", "--json"], cwd=cli.folder,
                              capture_output=True)
        sites = (json.loads(done.stdout)["sites"] or []) if done.returncode == 0 else []
        return [site["frames"][0] for site in sites
                if site["live_bytes"] == 12345 and site["frames"] and is_wanted(site["frames"][0])]
    return until(look)[0]


def test_a_map_that_comes_later_names_the_recording_as_it_goes(cli, jit):
    with jit(*run_prefix(cli)) as target:
        assert recorded_frame(cli)["function"] is None
        target.write()
        assert recorded_frame(cli, lambda frame: frame["function"])["function"] == "shop.Cart.add"


def test_symbolize_takes_a_map_that_came_after_the_recording(cli, jit):
    with jit() as target:
        cli.call("record", target.pid, "-o", "jit.ghr", "--duration", "200ms")
        assert recorded_frame(cli)["function"] is None
        target.write()
        cli.call("symbolize", "jit.ghr")
    assert "shop.Cart.add" in said(cli, "jit.ghr")


def test_symbolize_leaves_the_map_of_a_later_process_with_the_same_pid(cli, jit):
    with jit(*run_prefix(cli)) as target:
        target.process.stdin.close()
        target.process.wait()
        ended = time.time()
        target.write()
        for written, name in (ended + 60, None), (ended - 1, "shop.Cart.add"):
            os.utime(target.map, (written, written))
            cli.call("symbolize", "jit.ghr")
            assert recorded_frame(cli)["function"] == name


# Each of two processes writes a map, calls its code and has itself read.
WORKERS = r"""
    int is_parent = fork() != 0;
    char path[64];
    sprintf(path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 100 %s\n", (unsigned long)copies, is_parent ? "of_parent" : "of_child");
    fclose(map);
    if (is_parent) wait(0);
    ((generated *)copies)(12345, malloc);
    void glassheap_mark(const char *) __attribute__((weak));
    glassheap_mark("held");
    count = 0;
"""


def test_processes_with_code_at_one_address_each_keep_their_own_names(cli):
    ready = "__builtin___clear_cache(copies, copies + bytes);"
    source = (Path(__file__).parent / "jit.c").read_text().replace(ready, ready + WORKERS)
    build(cli, "gcc -fPIE -include sys/wait.h app.c -o app", source)
    pids = [line.split()[0] for line in cli.text(*run_prefix(cli)[1:], "./app").splitlines()]
    for pid in pids:
        os.unlink(f"/tmp/perf-{pid}.map")
    assert [first_frame(cli, "jit.ghr", "--pid", pid, "--at", "end")["function"] for pid in pids] == [
        "of_child", "of_parent"]


@pytest.mark.skipif(not can_unshare(), reason="needs user namespaces")
def test_the_map_is_that_of_the_targets_own_namespaces(cli, jit):
    # The shell keeps the program and the library open, since they may lie under /tmp.
    script = """exec 8<"$LD_PRELOAD" 9<"$0"; mount -t tmpfs none /tmp
                LD_PRELOAD=/proc/self/fd/8 exec /proc/self/fd/9 $1"""
    with jit("unshare", "-Urmpf", "sh", "-c", script) as target:
        outer = target.process.pid
        [pid] = Path(f"/proc/{outer}/task/{outer}/children").read_text().split()
        assert target.pid == 1
        target.map = Path(f"/proc/{pid}/root/tmp/perf-1.map")
        target.write()
        assert first_frame(cli, pid)["function"] == "shop.Cart.add"


def test_serve_lets_go_of_the_generated_frames_of_processes_that_have_ended(cli, jit):
    def resident_bytes():
        return 1024 * int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])

    direct, sizes = urllib.request.build_opener(urllib.request.ProxyHandler({})), []
    (cli.folder / "pid").write_text("")
    with subprocess.Popen([cli.glassheap, "serve", "--pidfile", cli.folder / "pid", "--listen", "0"],
                          env={**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}, text=True,
                          stderr=subprocess.PIPE) as server:
        try:
            address = re.search(r"http://\S+", next(line for line in server.stderr if "serving" in line))[0]
            for number in range(7):
                with jit(count=8000) as target:
                    target.map.write_text(f"{target.start:x} 1000000 int Run{number}.{'n' * 900}()\n")
                    (cli.folder / "pid").write_text(f"{target.pid}\n")
                    until(lambda: f"Run{number}.".encode() in direct.open(address, timeout=60).read())
                sizes.append(resident_bytes())
        finally:
            server.terminate()
    assert sizes[-1] - sizes[2] < 8000 * 900, sizes


NODE = """const kept = [];
function loadImages() { kept.push(Buffer.alloc(17654321, 1)); }
loadImages();
console.log(process.pid);
process.exit();
"""


def test_node_names_its_javascript_or_is_told_the_flag(cli):
    (cli.folder / "app.js").write_text(NODE)
    assert "--perf-basic-prof" in said(cli, cli.record("plain.ghr", "node", "app.js"), "--at", "end")
    pid = cli.text("run", "-o", "app.ghr", "--", "node", "--perf-basic-prof",
                   "--interpreted-frames-native-stack", "app.js")
    os.unlink(f"/tmp/perf-{int(pid)}.map")
    site = site_of(cli.json("report", "app.ghr", "--at", "end"), 17654321)
    own = site["frames"][site["own_frame"]]
    assert (own["function"], own["file"], own["line"], own["language"]) == (
        "loadImages", f"{cli.folder}/app.js", 2, "javascript")


GO = """package main

// #include <stdlib.h>
// void *volatile sink;
// __attribute__((noinline)) static void fill(void) { sink = malloc(3456789); }
import "C"

//go:noinline
func loadImages() { C.sink = C.malloc(1234567) }

//go:noinline
func loadNames() { C.CString(string(make([]byte, 2345677))) }

func main() {
    loadImages()
    done := make(chan bool)
    go func() { loadNames(); C.fill(); done <- true }()
    <-done
    println()
    C.exit(0)
}
"""


def check_go(cli, go, flags):
    build(cli, f"CGO_ENABLED=1 CC=gcc {go} build {flags} -o app app.go", GO, "app.go")
    report = cli.json("report", cli.record("app.ghr", "./app", sample_bytes="16k"), "--at", "end")
    sites = [site_of(report, size) for size in (1234567, 2345678, 3456789)]
    owns = [site["frames"][site["own_frame"]] for site in sites]
    assert [(own["function"], own["language"]) for own in owns[:2]] == [
        ("main.loadImages", "go"), ("main.loadNames", "go")]
    assert owns[2]["function"] == ("main.main.func1" if "=-s" in flags else "fill")
    assert sites[2]["frames"][0]["language"] is None
    assert [site["frames"][-1]["function"].removesuffix(".abi0") for site in sites] == ["runtime.goexit"] * 3
    assert sites[0]["frames"][0]["language"] is None


@pytest.mark.parametrize("flags", ["", "-ldflags=-w", "-ldflags=-s", "-ldflags=-s -buildmode=pie"])
def test_a_cgo_call_is_followed_back_into_go(cli, flags):
    check_go(cli, "go", flags)
