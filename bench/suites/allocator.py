"""time and peak RSS beside other allocators"""

from bench.harness import Bench, Workload
from bench.peers import with_peers
from bench.programs import real_programs
from bench.results import MIB, Results, peak_bytes

# Name, file of bench/workloads, arguments.
SYNTHETIC: list[tuple[str, str, list[str]]] = [
    ("churn-1", "churn.c", ["1"]),
    ("churn-2", "churn.c", ["2"]),
    ("producer-consumer", "producer_consumer.c", []),
    ("buffers", "buffers.c", []),
    ("containers", "containers.cc", []),
    ("successors", "successors.c", []),
    ("shifting", "shifting.c", []),
]
LARGE_HEAP_BYTES = 20 * MIB


def set_against_targets(bench: Bench, results: Results, real: list[str]) -> None:
    if results.has("glassheap", "mimalloc"):
        bench.target("time over mimalloc's, geometric mean", results.mean("glassheap", "mimalloc"), 1.00)
        ratio, workload = results.worst("glassheap", "mimalloc")
        bench.target(f"time over mimalloc's, worst workload ({workload})", ratio, 1.25)
    if results.has("glassheap", "scudo"):
        ratio, workload = results.worst("glassheap", "scudo")
        bench.target(f"time over Scudo's, worst workload ({workload})", ratio, 1.00)
    if results.has("strict", "scudo") and real:
        bench.target("strict's time over Scudo's, geometric mean of the real programs",
                     results.mean("strict", "scudo", workloads=real), 1.00)
    if results.has("glassheap", "unsampled"):
        bench.target("time over that with sample_bytes=0, geometric mean",
                     results.mean("glassheap", "unsampled"), 1.02)
    if results.has("glassheap", "glibc"):
        large = [workload for workload in results.workloads
                 if results.median(workload, "glibc", peak_bytes) > LARGE_HEAP_BYTES]
        if large:
            bench.target(f"peak RSS over glibc's, geometric mean of the {len(large)} workloads above 20 MiB",
                         results.mean("glassheap", "glibc", peak_bytes, large), 1.10)


def run(bench: Bench) -> None:
    synthetic = [Workload(name, [bench.workload_program(file), *arguments])
                 for name, file, arguments in SYNTHETIC if bench.wants(name)]
    real = real_programs()
    results = bench.compare(synthetic + real, [*with_peers(bench), bench.ours("unsampled", "sample_bytes=0")],
                            close=("glassheap", "mimalloc", "unsampled"))
    bench.time_table(results, "mimalloc")
    bench.memory_table(results, "glibc")
    set_against_targets(bench, results, [one.name for one in real if one.name in results.workloads])
