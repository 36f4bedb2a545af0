"""loops of nothing but malloc and free, which show what the checks and the sampling cost at most"""

from bench.harness import Bench, Workload
from bench.peers import with_peers

# Name, then the arguments of bare_calls.c.
LOOPS = [
    ("batches-16-128", "in-batches 12000000 1000 16 128"),
    ("random-8-256", "in-turn 12000000 4096 8 256"),
    ("random-8-1k", "in-turn 6000000 20000 8 1024"),
    ("random-1k-8k", "in-turn 3000000 2000 1024 8000"),
    ("random-8k-64k", "in-turn 2000000 500 8192 65536"),
    ("random-16k-3m", "in-turn 400000 64 16384 3145728"),
]


def run(bench: Bench) -> None:
    program = bench.workload_program("bare_calls.c")
    variants = [one for one in with_peers(bench) if one.name in ("glassheap", "glibc", "mimalloc")]
    results = bench.compare([Workload(name, [program, *arguments.split()]) for name, arguments in LOOPS],
                            [*variants, bench.ours("unsampled", "sample_bytes=0")])
    bench.time_table(results, "mimalloc")
