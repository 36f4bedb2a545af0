"""Healthy runtimes and servers, idle and under load, have lost less than a thousandth of their heaps."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

# Each works, says "ready", rests until it reads a line, says "busy", and then works for good.
PYTHON = """
import json, re, sqlite3, sys, threading, zlib
kept, database = {}, sqlite3.connect(":memory:", check_same_thread=False)
def work(round):
    for i in range(5000):
        kept[i] = json.loads(json.dumps({"text": "x" * ((i + round) % 2000), "list": [i] * 80}))
    re.compile(f"a{round}+"), zlib.compress(b"z" * 99999), database.execute("select random()").fetchall()
work(0); print("ready", flush=True); input(); print("busy", flush=True)
for round in range(10**9):
    thread = threading.Thread(target=work, args=[round]); thread.start(); thread.join()
"""
PERL = r"""$| = 1; my %kept;
sub work { $kept{$_} = {text => "x" x rand 2000, list => [1 .. 20]} for 1 .. 9000; "abc" =~ /(b|$_[0])/ }
work(0); print "ready\n"; <STDIN>; print "busy\n"; work($_) for 1 .. 1e9"""
NODE = """const kept = new Map();
function work() {
  for (let i = 0; i < 5000; i++) kept.set(i, [Buffer.alloc(5000 * Math.random() | 0), JSON.stringify({i})]);
  require('zlib').gzip(kept.get(9)[0], () => {});
}
work(); console.log('ready');
process.stdin.once('data', () => { console.log('busy'); setInterval(work, 1); });"""
JAVA = """import java.util.*;
public class Busy {
  static Map<Integer, Object> kept = new HashMap<>();
  static void work() {
    for (int i = 0; i < 5000; i++)
      kept.put(i, i % 9 == 0 ? java.nio.ByteBuffer.allocateDirect(i) : String.format("%9d", i).repeat(50));
  }
  public static void main(String[] arguments) throws Exception {
    work(); System.out.println("ready"); System.in.read(); System.out.println("busy");
    for (;;) { Thread thread = new Thread(Busy::work); thread.start(); thread.join(); }
  }
}"""
RUNTIMES = {"python": ("/usr/bin/python3", "busy.py", PYTHON), "perl": ("perl", "busy.pl", PERL),
            "node": ("node", "busy.js", NODE), "java": ("java", "Busy.java", JAVA)}
USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@pytest.fixture
def check(scan):
    def run(pid, what, times=1):
        for _ in range(times):
            found = scan(pid)["leaks"]
            share = found["lost_bytes"] / (found["lost_bytes"] + found["reachable_bytes"])
            print(f"{what}: {share:.4%} of {found['reachable_bytes']} bytes, stopped {found['paused_ms']} ms")
            assert share < 0.001
    return run


@contextlib.contextmanager
def running(*command, ending=signal.SIGKILL, **keywords):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **keywords) as process:
        try:
            yield process
            assert process.poll() is None
        finally:
            process.send_signal(ending)


def wait_for(*command, **keywords):
    deadline = time.monotonic() + 60
    while subprocess.run(command, capture_output=True, **keywords).returncode != 0:
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize("name", RUNTIMES)
def test_a_runtime(name, started, check, tmp_path):
    command, file, text = RUNTIMES[name]
    (tmp_path / file).write_text(text)
    with started(command, tmp_path / file, status=-signal.SIGKILL) as process:
        check(process.pid, f"{name}, idle")
        process.stdin.write(b"\n")
        assert process.stdout.readline() == b"busy\n"
        check(process.pid, f"{name}, busy", 3)
        process.kill()


def test_redis(preloaded, check, tmp_path):
    load = ["redis-benchmark", "-s", "socket", "-q", "-r", "99999", "-P", "9",
            "-t", "set,lpush,sadd,hset,zadd"]
    with running("redis-server", "--port", "0", "--unixsocket", "socket", "--save", "", cwd=tmp_path,
                 env=preloaded("allow_inspect=1")) as server:
        wait_for("redis-cli", "-s", "socket", "ping", cwd=tmp_path)
        check(server.pid, "redis, new")
        wait_for(*load, "-n", "30000", cwd=tmp_path)
        check(server.pid, "redis, idle")
        with running(*load, "-l", cwd=tmp_path):
            check(server.pid, "redis, busy", 3)


def test_postgres(library, preloaded, check):
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1]
    with TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        copy = Path(folder) / Path(library).name
        copy.write_bytes(Path(library).read_bytes())
        settings = {"PATH": str(programs), "PGHOST": folder, "PGDATABASE": "postgres", "PGUSER": "tester"}
        there = {"cwd": folder, "env": settings, **USER}
        subprocess.run(["initdb", "-N", "-U", "tester", "-A", "trust", "data"], check=True,
                       capture_output=True, **there)
        preloading = preloaded("allow_inspect=1", **settings, LD_PRELOAD=str(copy))
        with running("postgres", "-D", "data", "-k", folder, "-h", "", "-F", "-c", "autovacuum=off",
                     ending=signal.SIGQUIT,
                     **{**there, "env": preloading}) as server:
            def check_all(what):
                query = "select pid from pg_stat_activity where pid != pg_backend_pid()"
                others = subprocess.check_output(["psql", "-Atc", query], text=True, **there).split()
                for pid in [server.pid, *others]:
                    check(pid, f"postgres {pid}, {what}")

            def sessions(count):
                wait_for("psql", "-c", f"select 1 / (count(*) = {count + 1})::int from pg_stat_activity "
                         "where backend_type = 'client backend'", **there)

            wait_for("pgbench", "-q", "-i", **there)
            with running("pgbench", "-c", "2", "-T", "300", **there):
                sessions(2)
                check_all("busy")
            sessions(0)
            time.sleep(0.5)
            check_all("idle")
