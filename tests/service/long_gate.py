"""The gate gives the same answer on every run of a job with a brief peak."""

import itertools
import sqlite3
import subprocess

import pytest

JOB = """
import json, os, sys
text = json.dumps([{"id": i, "name": "row %d" % i} for i in range(100000)])
for worker in range(3):
    if os.fork() == 0:
        extra = bytearray(b"x") * (int(sys.argv[2]) << 20) if worker == int(sys.argv[1]) else None
        rows = json.loads(text)
        del rows
        os._exit(0)
peak = [json.loads(text) for _ in range(3)], b"x" * (110 << 20)
del peak
for worker in range(3):
    os.wait()
"""


@pytest.fixture
def record(glassheap, tmp_path):
    def run(name, worker=0, extra_mebibytes=0):
        command = ["/usr/bin/python3", "-c", JOB, str(worker), str(extra_mebibytes)]
        subprocess.run([glassheap, "run", "-o", tmp_path / name, "--", *command], check=True,
                       capture_output=True)
        return tmp_path / name
    return run


def test_identical_runs_pass_and_one_larger_worker_fails(glassheap, record):
    def status(before, after):
        return subprocess.run([glassheap, "diff", before, after, "--fail-over", "10M"],
                              capture_output=True).returncode

    same = [record(f"same{i}") for i in range(15)]
    assert {status(*pair) for pair in itertools.permutations(same, 2)} == {0}
    larger = [record(f"larger{worker}", worker, 20) for worker in range(3)]
    assert {status(*pair) for pair in itertools.product(same, larger)} == {1}


WORKERS_IN_TURN = """
import os, time
for worker in range(12):
    if os.fork() == 0:
        time.sleep(0.25)
        os._exit(0)
    os.wait()
"""


def test_a_recorder_that_is_held_up_in_a_search_misses_no_worker(glassheap, tmp_path):
    """Each is found. How many are read depends on the budget, and so on how much strace slows a reading."""
    held_up = ["strace", "-e", "trace=getdents64", "-e", "inject=getdents64:delay_exit=2000"]
    subprocess.run([*held_up, glassheap, "run", "-o", tmp_path / "job", "--", "/usr/bin/python3", "-c",
                    WORKERS_IN_TURN], check=True, capture_output=True)
    found = "SELECT processes_skipped + (SELECT count(*) FROM processes) FROM recording"
    assert sqlite3.connect(tmp_path / "job").execute(found).fetchone() == (13,)
