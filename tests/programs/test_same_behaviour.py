"""Real programs give the same output and exit status on the library as without it."""

import functools
import os
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

ROOT = Path(__file__).resolve().parents[2]

PYTHON_POOLS = """
import concurrent.futures as futures, hashlib, subprocess, sys
def digest(n): return hashlib.sha1(repr([str(i) * (i % 50) for i in range(n)]).encode()).hexdigest()
for pool in futures.ThreadPoolExecutor, futures.ProcessPoolExecutor:
    with pool(4) as workers: print(list(workers.map(digest, range(0, 8000, 1000))))
sys.stdout.flush()
sys.exit(subprocess.run(["sh", "-c", "exit 3"]).returncode)
"""
NODE_WORKERS = """
const { Worker } = require("worker_threads"), zlib = require("zlib");
const job = `const rows = Array.from({ length: 50000 }, (_, i) => ({ i, text: "row" + i }));
             require("worker_threads").parentPort.postMessage(JSON.stringify(rows));`;
Promise.all([0, 1].map(() => new Promise((done) => new Worker(job, { eval: true }).on("message", done))))
  .then((texts) => zlib.gzip(texts.join(), (_, packed) => console.log(zlib.gunzipSync(packed).length)));
process.exitCode = 4;
"""
GIT_HISTORY = """set -e
export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_DATE='1000000000 +0000' GIT_COMMITTER_DATE='1000000000 +0000'
git init -q -b main . && cp -r "$ROOT/src/base" "$ROOT/src/heap" .
for word in size span slot; do
    sed -i "s/$word/$word$word/" */*.[ch] && git add .
    git -c user.name=t -c user.email=t@t commit -qm $word
done
git gc -q --aggressive && git fsck && git log -p --histogram && git blame base/sys.h && git grep -c span
"""

# Name: (shell command, its exit status).
PROGRAMS = {
    "python": ('PYTHONMALLOC=malloc /usr/bin/python3 "$ROOT/bench/workloads/documents.py"', 0),
    "python-pools": ('PYTHONMALLOC=malloc /usr/bin/python3 -c "$PYTHON_POOLS"', 3),
    "perl": ('perl "$ROOT/bench/workloads/words.pl"', 0),
    "sqlite": ('sqlite3 orders.db < "$ROOT/bench/workloads/orders.sql"', 0),
    "git": (GIT_HISTORY, 0),
    "gcc": ('gcc -D_GNU_SOURCE -O2 -pthread "$ROOT/bench/workloads/churn.c" && ./a.out 2 9 && sum a.out', 0),
    "clang": ('clang++-19 -O1 -S -o - "$ROOT/bench/workloads/unit.cc"', 0),
    "node": ('node -e "$NODE_WORKERS"', 4),
}
MODES = ["", "hardening=strict"]


def run_program(name, environment):
    scripts = {"ROOT": str(ROOT), "PYTHON_POOLS": PYTHON_POOLS, "NODE_WORKERS": NODE_WORKERS}
    with TemporaryDirectory() as folder:
        done = subprocess.run(["bash", "-c", PROGRAMS[name][0]], cwd=folder, env={**environment, **scripts},
                              capture_output=True, timeout=600)
    return done.returncode, done.stderr, done.stdout


@functools.cache
def on_glibc(name):
    return run_program(name, os.environ)


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(preloaded, name, options):
    status, errors, output = on_glibc(name)
    assert (status, errors) == (PROGRAMS[name][1], b"") and output
    assert run_program(name, preloaded(options)) == (status, errors, output)


FILL_REDIS = """for i = 1, 8000 do
    redis.call('set', 'text' .. i, string.rep('x', i % 900))
    redis.call('hset', 'hash' .. i % 50, i, i)
    redis.call('zadd', 'ranks', i * 7919 % 1000, i)
    if i % 3 == 0 then redis.call('del', 'text' .. i - 1) end
end"""


def load_redis(folder, environment):
    """Gives a digest of the data after a load, the same after a forked save and a reload, and the status."""
    folder.mkdir()

    def ask(*words):
        return subprocess.run(["redis-cli", "-s", "socket", *words], cwd=folder, capture_output=True,
                              text=True, timeout=300).stdout.strip()

    def wait_until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert server.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)

    server = subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", "socket", "--save", "",
                               "--enable-debug-command", "yes", "--logfile", "log"],
                              cwd=folder, env=environment)
    try:
        wait_until(lambda: ask("ping") == "PONG")
        subprocess.run(["redis-benchmark", "-s", "socket", "-q", "-n", "16000", "-r", "100000", "-P", "32",
                        "-t", "set,lpush,sadd,hset,zadd,lpop"], cwd=folder, check=True, capture_output=True)
        ask("flushall", "async")
        ask("eval", FILL_REDIS, "0")
        loaded = ask("dbsize"), ask("debug", "digest")
        ask("bgsave")
        wait_until(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"))
        assert ask("debug", "reload", "nosave") == "OK"
        reloaded = ask("dbsize"), ask("debug", "digest")
        ask("shutdown", "nosave")
        return loaded, reloaded, server.wait(120)
    finally:
        server.kill()
        server.wait()


def test_a_loaded_redis(preloaded, tmp_path):
    loaded, reloaded, status = load_redis(tmp_path / "plain", os.environ)
    assert (loaded[0], reloaded, status) == ("5385", loaded, 0)
    for number, options in enumerate(MODES):
        assert load_redis(tmp_path / str(number), preloaded(options)) == (loaded, loaded, 0)


@pytest.mark.parametrize("options", MODES)
def test_stress_ng(for_stress_ng, tmp_path, options):
    done = subprocess.run(["stress-ng", "--malloc", "1", "--malloc-pthreads", "3", "--malloc-ops", "30000",
                           "--malloc-max", "2000", "--verify", "-v"],
                          cwd=tmp_path, env=for_stress_ng(options),
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
    assert done.returncode == 0 and " successful run completed" in done.stdout, done.stdout
    assert "glassheap:" not in done.stdout and "child died" not in done.stdout
