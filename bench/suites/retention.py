"""the memory that a process keeps after it has freed everything"""

from bench.harness import Bench, Workload
from bench.peers import with_peers
from bench.results import MIB, printed

# The arguments of retention.c, and what each figure is.
CASES = {
    "idle-pool": "RSS of 200 idle threads that used many sizes",
    "spikes": "growth after two spikes of 400 MiB and 15 s of light use",
    "silence": "growth that the kernel cannot take, after three cycles of 500 MiB and no further call",
    "consumers": "growth after 100 threads have each freed 16 MiB, and `malloc_trim`",
}
# Case, column, what it shows, most MiB.
LIMITS = [
    ("spikes", "glassheap", "what stays of freed spikes under light use", 48),
    ("silence", "glassheap", "what a silent program keeps from the kernel", 64),
    ("consumers", "strict", "what strict's quarantine keeps for 100 threads", 64),
]


def run(bench: Bench) -> None:
    program = bench.workload_program("retention.c")
    # These figures repeat closely, and a round of `spikes` takes two minutes.
    results = bench.compare([Workload(name, [program, name], same_output=False) for name in CASES],
                            with_peers(bench), rounds=(bench.rounds + 2) // 3)
    bench.table("Memory in MiB: the highest of the rounds", ["workload", *results.variants, "figure"], [
        [name, *(f"{results.highest(name, variant, printed) / MIB:.1f}" for variant in results.variants),
         CASES[name]] for name in results.workloads])
    if "idle-pool" in results.workloads and results.has("glassheap", "glibc"):
        bench.target("RSS of an idle pool over glibc's",
                     results.ratio("idle-pool", "glassheap", "glibc", printed).high, 2)
    for name, variant, what, most in LIMITS:
        if name in results.workloads and results.has(variant):
            bench.target(what, results.highest(name, variant, printed) / MIB, most, " MiB")
