"""The service's total holds while workers that share most of it come and go."""

import os
import sqlite3
import subprocess

HELD_BYTES = 200 << 20
JOB = f"""
import os, time
held = bytearray(b"x") * {HELD_BYTES}
for turn in range(200):
    for worker in range(3):
        if os.fork() == 0:
            time.sleep(0.07)
            os._exit(0)
    for worker in range(3):
        os.wait()
"""


def test_the_sum_does_not_dip_while_a_worker_ends(glassheap, tmp_path):
    subprocess.run([glassheap, "run", "--interval", "10ms", "-o", tmp_path / "job", "--", "/usr/bin/python3",
                    "-c", JOB], env={**os.environ, "GLASSHEAP_OPTIONS": "huge_pages=0"}, check=True,
                   capture_output=True)
    sums = [pss for pss, in sqlite3.connect(tmp_path / "job").execute(
        "SELECT pss_bytes FROM service_ticks WHERE processes > 1 AND pss_bytes IS NOT NULL")]
    assert len(sums) >= 50
    assert [pss >> 20 for pss in sums if pss < HELD_BYTES] == []
