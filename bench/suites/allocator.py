"""time and peak RSS beside other allocators"""

from bench.harness import Bench, Workload
from bench.peers import ours, peers, with_peers
from bench.programs import real_programs
from bench.results import MIB, Results, peak_bytes

# Name, file of bench/workloads, arguments.
SYNTHETIC = [
    ("churn-1", "churn.c", "1"),
    ("churn-2", "churn.c", "2"),
    ("mixed-2", "mixed.c", "2"),
    ("producer-consumer", "producer_consumer.c", ""),
    ("successors", "successors.c", ""),
    ("relay", "relay.c", ""),
    ("containers", "containers.cc", ""),
    ("nodes", "nodes.cc", ""),
    ("shifting", "shifting.c", ""),
    ("buffers", "buffers.c", ""),
    ("big-buffers", "big_buffers.c", ""),
    ("request-grown", "requests.c", "grown"),
    ("request-zeroed", "requests.c", "zeroed"),
    # Loops of nothing but malloc and free, which show what the checks and the sampling cost at most.
    ("batches-16-128", "bare_calls.c", "in-batches 24000000 1000 16 128"),
    ("random-8-256", "bare_calls.c", "in-turn 24000000 4096 8 256"),
    ("random-8-1k", "bare_calls.c", "in-turn 12000000 20000 8 1024"),
    ("random-1k-8k", "bare_calls.c", "in-turn 6000000 2000 1024 8000"),
    ("random-8k-64k", "bare_calls.c", "in-turn 3000000 500 8192 65536"),
    ("random-16k-3m", "bare_calls.c", "in-turn 400000 64 16384 3145728"),
]
# The peers that the geometric mean must beat.
RIVALS = ["mimalloc", "tcmalloc", "jemalloc"]
MOST_OVER_FASTEST = 1.5
LARGE_HEAP_BYTES = 20 * MIB


def set_against_peers(bench: Bench, results: Results, real: list[str]) -> None:
    present = [peer.name for peer in peers(bench) if results.has("glassheap", peer.name)]
    if not present:
        return
    fastest = {name: results.fastest(name, "glassheap", present) for name in results.workloads}
    bench.table("glassheap's time, as a multiple of the fastest peer's: median (lowest–highest round)",
                ["workload", "fastest peer", "its time", "glassheap"],
                [[name, peer, f"{results.median(name, peer):.2f} s",
                  str(results.ratio(name, "glassheap", peer))] for name, (_, peer) in fastest.items()])
    groups = {f"all {len(results.workloads)} workloads": results.workloads}
    if real:
        groups[f"the {len(real)} real programs"] = real
    bench.table("glassheap's time, as a multiple of each peer's: geometric mean", ["over", *present],
                [[title, *(f"{results.mean('glassheap', peer, workloads=group):.2f}" for peer in present)]
                 for title, group in groups.items()])

    for rival in RIVALS:
        if rival in present:
            bench.target(f"time over {rival}'s, geometric mean", results.mean("glassheap", rival), 1.00)
    if "mimalloc" in present and real:
        bench.target("time over mimalloc's, geometric mean of the real programs",
                     results.mean("glassheap", "mimalloc", workloads=real), 0.95)
    # The worst workload, and every other that misses.
    for place, name in enumerate(sorted(fastest, key=fastest.__getitem__, reverse=True)):
        ratio, peer = fastest[name]
        if place == 0 or ratio > MOST_OVER_FASTEST:
            bench.target(f"time of {name} over its fastest peer's ({peer})", ratio, MOST_OVER_FASTEST)


def set_against_targets(bench: Bench, results: Results, real: list[str]) -> None:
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
    wanted = [(name, file, arguments) for name, file, arguments in SYNTHETIC if bench.wants(name)]
    programs = {file: bench.workload_program(file) for file in {file for _, file, _ in wanted}}
    synthetic = [Workload(name, [programs[file], *arguments.split()]) for name, file, arguments in wanted]
    real = real_programs()
    close = ["glassheap", "unsampled", *RIVALS, *(peer.name for peer in bench.more_peers)]
    results = bench.compare(synthetic + real, with_peers(bench) + ours(bench, "unsampled"), close=close,
                            close_factor=2, far_factor=3)
    bench.time_table(results, "mimalloc")
    bench.memory_table(results, "glibc")
    measured = [one.name for one in real if one.name in results.workloads]
    set_against_peers(bench, results, measured)
    set_against_targets(bench, results, measured)
