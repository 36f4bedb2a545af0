"""the slowest calls on small blocks, on a heap of 1 GiB that grows, thins and changes size"""

from functools import partial
from statistics import median

from bench.harness import Bench, Variant, Workload
from bench.peers import ours, peers
from bench.results import Results, printed

NAME = "tail-latency"
MOST_CPU_MS = 2
US, MS = 1e3, 1e6
# What latency.c prints, in nanoseconds.
tail, longest, most_cpu = (partial(printed, index=index) for index in range(3))


def phase_of_most_cpu(results: Results, variant: str) -> str:
    return max(results.samples[NAME, variant], key=most_cpu).output.split()[-1]


def huge_fault_ms(bench: Bench) -> float:
    probe = Workload("huge-fault", [bench.workload_program("huge_fault.c")])
    return median(printed(bench.run(probe, Variant("native"))) for _ in range(bench.rounds)) / MS


def run(bench: Bench) -> None:
    workload = Workload(NAME, [bench.workload_program("latency.c")], same_output=False)
    results = bench.compare([workload], ours(bench, "glassheap", "small-pages") + peers(bench))
    bench.table("One `malloc` or `free`: median (lowest–highest round). `small-pages` is `huge_pages=0`.",
                ["allocator", "p99.99, µs", "maximum, ms", "most CPU time, ms", "in the phase"],
                [[variant, results.spread(NAME, variant, tail, US, digits=1),
                  results.spread(NAME, variant, longest, MS), results.spread(NAME, variant, most_cpu, MS),
                  phase_of_most_cpu(results, variant)] for variant in results.variants if results.workloads])
    if results.has("glassheap"):
        fault = huge_fault_ms(bench)
        bench.target(f"most CPU time of one call, with {fault:.2f} ms allowed for a huge-page fault",
                     results.median(NAME, "glassheap", most_cpu) / MS, MOST_CPU_MS + fault, " ms")
    if results.has("small-pages"):
        bench.target("most CPU time of one call without huge pages",
                     results.median(NAME, "small-pages", most_cpu) / MS, MOST_CPU_MS, " ms")
