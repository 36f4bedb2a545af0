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
MOST_ROUNDS = 7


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


def median_scans(bench: Bench, program: Path, shape: str) -> tuple[Scan, float]:
    """Of the large heap, and its time over that of the small one, which takes turns with it."""
    rounds = [(scan(bench, program, shape, LARGE_MIB), scan(bench, program, shape, SMALL_MIB))
              for _ in range(min(bench.rounds, MOST_ROUNDS))]
    columns = zip(*(large for large, _ in rounds))
    return (Scan._make(statistics.median(column) for column in columns),
            statistics.median(large.seconds / small.seconds for large, small in rounds))


def run(bench: Bench) -> None:
    program = bench.workload_program("graph.c")
    results = {shape: median_scans(bench, program, shape) for shape in SHAPES if bench.wants(shape)}
    bench.table("A scan of 1 GiB: medians",
                ["workload", "shape", "time", "over a tenth's", "our bytes a block", "stopped",
                 "longest gap that the program saw"],
                [[shape, SHAPES[shape], f"{large.seconds:.2f} s", f"{growth:.1f}",
                  f"{large.bytes_per_block:.1f}", f"{large.paused_ms:.0f} ms", f"{large.gap_ms:.0f} ms"]
                 for shape, (large, growth) in results.items()])
    for shape, (large, growth) in results.items():
        bench.target(f"{shape}, time", large.seconds, 10, " s")
        bench.target(f"{shape}, our bytes for each block", large.bytes_per_block, 32)
        bench.target(f"{shape}, stopped", large.paused_ms, 100, " ms")
        bench.target(f"{shape}, time over that of a tenth of the heap", growth, 12)
