"""The readings that do without smaps give its figures."""

import os
import re
from pathlib import Path

import pytest

from recorder.support import LIMIT_SECONDS, MIB, go_on, said

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def rollup(pid):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return {name: int(size) * 1024 for name, size in re.findall(r"^(\w+): +(\d+) kB", text, re.M)}


@pytest.mark.parametrize("steps", ["hold 96", "hold 64 share 32",
                                   "hold 64 map data", "hold 64 fork end reap"])
def test_the_figures_at_exit_are_the_kernels(lab, steps):
    (lab.folder / "data").write_bytes(b"x" * 32 * MIB)
    run = lab.start(f"mark early {steps} say ready wait")
    kernel = rollup(said(run, "ready"))
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0
    [figures] = lab.rows("SELECT rss_bytes, pss_bytes, private_bytes FROM snapshots "
                         "JOIN processes ON processes.id = process_id WHERE kind = 'exit' AND is_root")
    private = kernel["Private_Clean"] + kernel["Private_Dirty"]
    assert figures == pytest.approx((kernel["Rss"], kernel["Pss"], private), rel=0.02)


@pytest.mark.skipif(KERNEL < (6, 7) or len(Path("/proc/swaps").read_text().splitlines()) > 1,
                    reason="needs PAGEMAP_SCAN, and no swap")
def test_only_some_readings_open_smaps(lab):
    trace = ["strace", "-o", "trace", "-e", "trace=openat"]
    command = lab.command("hold 64 mark full say ready wait", "--interval", "10ms")
    run = lab.spawn([*trace, *command], env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})
    said(run, "ready")
    lab.wait_for("SELECT count(*) FROM ticks HAVING count(*) >= 20")
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 0
    [(ticks, seconds)] = lab.rows("SELECT count(*), max(time_ms) / 1000 FROM ticks")
    assert 2 <= (lab.folder / "trace").read_text().count('/smaps"') <= 8 + seconds, ticks
