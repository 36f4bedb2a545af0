"""The service's total holds while processes that share most of it come and go."""

import os
import sqlite3
import subprocess

import pytest

HELD_BYTES = 200 << 20
START = f"""
import os, threading, time
held = bytearray(b"x") * {HELD_BYTES}
"""
WORKERS = """
for turn in range(200):
    for worker in range(3):
        if os.fork() == 0:
            for thread in range({threads}):
                threading.Thread(target=time.sleep, args=[9]).start()
            time.sleep(0.07)
            os._exit(0)
    for worker in range(3):
        os.wait()
"""
HEIRS = """
for turn in range(200):
    time.sleep(0.07)
    if os.fork() != 0:
        os._exit(0)
"""


def recorded_sums(glassheap, recording, *command):
    subprocess.run([glassheap, "run", "--interval", "10ms", "-o", recording, "--", *command],
                   env={**os.environ, "GLASSHEAP_OPTIONS": "huge_pages=0"}, check=True, capture_output=True)
    return [pss for pss, in sqlite3.connect(recording).execute(
        "SELECT pss_bytes FROM service_ticks WHERE processes > 1 AND pss_bytes IS NOT NULL ORDER BY time_ms")]


@pytest.mark.parametrize("threads", [0, 2])
def test_the_sum_does_not_dip_while_a_worker_ends(glassheap, tmp_path, threads):
    job = START + WORKERS.format(threads=threads)
    sums = []
    # How many a run has depends on the machine's speed.
    for run in range(5):
        if len(sums) < 50:
            sums += recorded_sums(glassheap, tmp_path / f"job{run}", "/usr/bin/python3", "-c", job)
    assert len(sums) >= 50
    assert [pss >> 20 for pss in sums if pss < HELD_BYTES] == []


def test_the_sum_does_not_dip_while_a_parent_ends(glassheap, tmp_path):
    # The shell stays to the end, since `cat` waits for the last heir.
    sums = recorded_sums(glassheap, tmp_path / "job", "sh", "-c", '/usr/bin/python3 -c "$0" | cat',
                         START + HEIRS)
    full = [index for index, pss in enumerate(sums) if pss >= HELD_BYTES]
    assert len(full) >= 50
    # A sum with up to a fiftieth in doubt is kept.
    assert [pss >> 20 for pss in sums[full[0]:full[-1]] if pss < 0.98 * HELD_BYTES] == []
