"""calls that programs make seldom or in an odd place"""

from bench.harness import Bench, Workload
from bench.peers import GLIBC, ours
from bench.results import printed

# The arguments of rare_calls.c: what is timed, its unit, and the nanoseconds in that unit.
CALLS = {
    "fork": ("`fork` beside 2,000 idle threads, parent and child together", "ms", 1e6),
    "destructor": ("`malloc` and `free` in a thread's late destructor", "ns", 1),
    "mallinfo2": ("`mallinfo2` at 20 million blocks", "µs", 1e3),
}


def run(bench: Bench) -> None:
    program = bench.workload_program("rare_calls.c")
    # Most peers leave mallinfo2 to glibc, which knows nothing of their heaps.
    results = bench.compare([Workload(name, [program, name], same_output=False) for name in CALLS],
                            [*ours(bench, "glassheap", "strict"), GLIBC])
    rows = []
    for name in results.workloads:
        what, unit, nanoseconds = CALLS[name]
        rows.append([name, f"{what}, {unit}", *(results.spread(name, variant, printed, nanoseconds, digits=1)
                                                for variant in results.variants)])
    bench.table("CPU time: median (lowest–highest round)", ["workload", "call", *results.variants], rows)
