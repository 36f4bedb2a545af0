"""Churns threads and forks on the checked library, under a recorder: the heap must stay valid, RSS flat."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from bench.harness import ROOT, Bench
from bench.results import MIB

ALLOWED_GROWTH = 1.05
MIN_EPOCHS = 8
UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def duration(text: str) -> int:
    found = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*(s|m|min|h|)\s*", text.lower())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a duration such as 90s, 20m or 2h")
    return round(float(found[1]) * UNIT_SECONDS[found[2]])


def soak(bench: Bench, seconds: int, recording: Path) -> list[int]:
    """Gives the RSS after each epoch."""
    command: list[str | Path] = [bench.glassheap, "run", "-o", recording, "--",
                                 "env", f"LD_PRELOAD={bench.library}", bench.workload_program("soak.c"),
                                 str(seconds)]
    readings, next_line = [], 0.0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            elapsed, resident = map(int, line.split())
            readings.append(resident)
            if elapsed >= next_line:
                recorder = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                print(f"{elapsed:6} s  epoch {len(readings):6}  RSS {resident / MIB:6.1f} MiB  "
                      f"recorder's {recorder * os.sysconf('SC_PAGESIZE') / MIB:.1f} MiB", flush=True)
                next_line += seconds / 20
    if process.returncode:
        sys.exit(f"soak: failed after {len(readings)} epochs, with status {process.returncode}")
    return readings


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m bench.soak", description=__doc__)
    parser.add_argument("--duration", type=duration, default="20m", help="such as 90s or 2h (default: 20m)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a build folder with the tests")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    with TemporaryDirectory(prefix="glassheap-soak-") as scratch:
        bench = Bench(build, build / "checked" / "libglassheap.so", Path(scratch))
        recording = bench.scratch / "soak.glassheap"
        readings = soak(bench, arguments.duration, recording)
        report = subprocess.run([bench.glassheap, "report", recording, "--json"], stdout=subprocess.DEVNULL)
        if report.returncode:
            sys.exit("soak: the recording does not open")
        print(f"The heap was valid after each of {len(readings)} epochs. "
              f"The recording opens, and takes {recording.stat().st_size / MIB:.1f} MiB.")
    if len(readings) < MIN_EPOCHS:
        sys.exit("soak: too few epochs to judge RSS; give a longer --duration")
    quarter = len(readings) // 4
    early, late = median(readings[quarter:2 * quarter]), median(readings[-quarter:])
    print(f"Median RSS: {early / MIB:.1f} MiB in the second quarter, {late / MIB:.1f} MiB in the last.")
    if late > early * ALLOWED_GROWTH:
        sys.exit(f"soak: RSS grew by more than {ALLOWED_GROWTH - 1:.0%}")


if __name__ == "__main__":
    main()
