"""the cost of `glassheap run --cold`"""

from bench.harness import Bench, Variant, Workload
from bench.programs import real_programs


def run(bench: Bench) -> None:
    # A short idle time, so that these short programs pay for as many windows as a long one would.
    cold = ["--cold", "--cold-after", "500ms"]
    variants = [Variant("native"), Variant("cold", prefix=[bench.glassheap, "run", *cold, "--"])]
    synthetic = [Workload(name, [bench.workload_program(file)])
                 for name, file in [("buffers", "buffers.c"), ("containers", "containers.cc")]
                 if bench.wants(name)]
    results = bench.compare(real_programs() + synthetic, variants)
    bench.time_table(results, "native")
    bench.memory_table(results, "native")
    if results.has("cold", "native"):
        bench.target("time with --cold over native, geometric mean", results.mean("cold", "native"), 1.10)
