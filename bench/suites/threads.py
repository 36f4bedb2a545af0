"""the same churn, shared among more and more threads"""

from bench.harness import Bench, Workload
from bench.peers import with_peers
from bench.results import KIB, peak_bytes

THREADS = [2, 16, 64]
STEPS = 3_200_000
LIVE_BLOCKS_PER_THREAD = 4000


def run(bench: Bench) -> None:
    program = bench.workload_program("churn.c")
    counts = {f"threads-{count}": count for count in THREADS}
    results = bench.compare([Workload(name, [program, str(count), str(STEPS // count),
                                             str(LIVE_BLOCKS_PER_THREAD)])
                             for name, count in counts.items()], with_peers(bench))
    rows = []
    for variant in results.variants:
        for name in results.workloads:
            cpu_seconds = results.median(name, variant, lambda sample: sample.cpu_seconds)
            sleeps = results.median(name, variant, lambda sample: sample.sleeps)
            rows.append([variant, str(counts[name]), f"{cpu_seconds / STEPS * 1e9:.0f} ns",
                         f"{sleeps / counts[name]:.1f}",
                         f"{results.median(name, variant, peak_bytes) / counts[name] / KIB:.0f} KiB"])
    bench.table(f"Each thread keeps {LIVE_BLOCKS_PER_THREAD} blocks. A sleep is a voluntary context switch: "
                "a wait for a lock, or at one of the workload's two barriers.",
                ["allocator", "threads", "CPU per step", "sleeps per thread", "peak RSS per thread"], rows)
