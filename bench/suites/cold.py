"""the cost of `glassheap run --cold`"""

from bench.harness import Bench, Variant, Workload
from bench.programs import real_programs


def run(bench: Bench) -> None:
    # A short idle time, so that these short programs pay for as many windows as a long one would.
    cold = ["--cold", "--cold-after", "500ms"]
    # `run` preloads the library of its own build, whatever --library says.
    variants = [Variant("preloaded", bench.build / "libglassheap.so"),
                Variant("cold", prefix=[bench.glassheap, "run", *cold, "--"])]
    synthetic = [Workload(name, [bench.workload_program(file)])
                 for name, file in [("buffers", "buffers.c"), ("containers", "containers.cc")]
                 if bench.wants(name)]
    results = bench.compare(real_programs() + synthetic, variants)
    bench.time_table(results, "preloaded")
    bench.memory_table(results, "preloaded")
    if results.has("cold", "preloaded"):
        bench.target("time with --cold over that with the library alone, geometric mean",
                     results.mean("cold", "preloaded"), 1.10)
