"""time of `glassheap report PID` on heaps of small blocks"""

import os
import statistics
import subprocess
import time

from bench.harness import Bench, BenchError

READINGS = 3
# Slots and their states take about this much memory for each requested byte.
OVERHEAD = 1.4


def report_seconds(bench: Bench, heap_gib: int) -> float:
    command = [str(bench.workload_program("holder.c")), str(heap_gib * 1024)]
    environment = {**os.environ, "LD_PRELOAD": str(bench.glassheap.with_name("libglassheap.so"))}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout or not holder.stdout.readline():
            raise BenchError(f"the holder could not fill {heap_gib} GiB")
        times = []
        for _ in range(READINGS):
            began = time.monotonic()
            text = subprocess.check_output([str(bench.glassheap), "report", str(holder.pid)], text=True)
            times.append(time.monotonic() - began)
            if "live heap" not in text:
                raise BenchError("the report did not read the heap")
    return statistics.median(times)


def run(bench: Bench) -> None:
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") / 2**30
    sizes_gib = [size for size in (1, 4, 10) if size == 1 or size * OVERHEAD < memory_gib * 0.7]
    seconds = {size: report_seconds(bench, size) for size in sizes_gib}
    bench.table(f"`glassheap report PID`, median of {READINGS}", ["live heap", "seconds", "seconds a GiB"],
                [[f"{size} GiB", f"{taken:.2f}", f"{taken / size:.2f}"] for size, taken in seconds.items()])
    bench.target("report PID on 1 GiB of small blocks", seconds[1], 2.0, " s")
    largest = sizes_gib[-1]
    if largest > 1:
        bench.target(f"report PID on {largest} GiB, for each GiB", seconds[largest] / largest, 2.0, " s")
