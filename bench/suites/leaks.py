"""`glassheap leaks` on 1 GiB of 64-byte blocks: its time, its memory and the pause"""

import json
import os
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple

from bench.harness import Bench, BenchError, Variant, Workload

SHAPES = {
    "list": "one list",
    "tree": "a tree with parent pointers",
    "table": "an array of pointers",
    "random": "a list, and a random pointer in each block",
    "shuffled": "one list, in random order",
}
LARGE_MIB, SMALL_MIB, BLOCK_BYTES = 1024, 102, 64
MOST_ROUNDS = 3


class Scan(NamedTuple):
    seconds: float
    bytes_per_block: float
    paused_ms: float
    gap_ms: float


def scan(bench: Bench, program: Path, shape: str, mebibytes: int) -> Scan:
    environment = {**os.environ, "LD_PRELOAD": str(bench.library), "GLASSHEAP_OPTIONS": "allow_inspect=1"}
    with subprocess.Popen([str(program), shape, str(mebibytes)], env=environment, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        workload = Workload(shape, [bench.glassheap, "leaks", str(process.pid), "--json"])
        sample = bench.run(workload, Variant("scan"))
        gap_ms = float(process.communicate()[0])
    leaks = json.loads(sample.output)["leaks"]
    blocks = (mebibytes << 20) // BLOCK_BYTES
    if leaks["lost_bytes"] != 0 or leaks["reachable_blocks"] < blocks:
        raise BenchError(f"the scan of {shape} missed blocks")
    return Scan(sample.seconds, sample.peak_bytes / blocks, leaks["paused_ms"], gap_ms)


def median_scan(bench: Bench, program: Path, shape: str, mebibytes: int) -> Scan:
    rounds = [scan(bench, program, shape, mebibytes) for _ in range(min(bench.rounds, MOST_ROUNDS))]
    return Scan._make(statistics.median(column) for column in zip(*rounds))


def run(bench: Bench) -> None:
    program = bench.workload_program("graph.c")
    results = {shape: [median_scan(bench, program, shape, size) for size in (LARGE_MIB, SMALL_MIB)]
               for shape in SHAPES if bench.wants(shape)}
    bench.table("A scan of 1 GiB: medians",
                ["workload", "shape", "time", "over a tenth's", "our bytes a block", "stopped",
                 "longest gap that the program saw"],
                [[shape, SHAPES[shape], f"{large.seconds:.2f} s", f"{large.seconds / small.seconds:.1f}",
                  f"{large.bytes_per_block:.1f}", f"{large.paused_ms:.0f} ms", f"{large.gap_ms:.0f} ms"]
                 for shape, (large, small) in results.items()])
    for shape, (large, small) in results.items():
        bench.target(f"{shape}, time", large.seconds, 10, " s")
        bench.target(f"{shape}, our bytes for each block", large.bytes_per_block, 32)
        bench.target(f"{shape}, stopped", large.paused_ms, 100, " ms")
        bench.target(f"{shape}, time over that of a tenth of the heap", large.seconds / small.seconds, 12)
