"""what `run` costs, and how soon `report PID` answers"""

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median

from bench.harness import ROOT, Bench, BenchError, Variant, Workload
from bench.programs import real_programs

GIB = 1 << 30
HEAP_SIZES_GIB = [1, 4, 10]


def parallel_build(bench: Bench) -> Workload:
    """Compiles the library's sources, which starts three short processes for each."""
    sources = sorted(ROOT.glob("src/heap/*.c")) + sorted(ROOT.glob("src/inspect/*.c"))
    compiler = f"cc -O2 -D_GNU_SOURCE '-DGH_VERSION=\"0\"' -I'{ROOT}/src' -o /dev/null"
    rules = [f"{number}:\n\t@{compiler} -c '{source}'\n" for number, source in enumerate(sources)]
    makefile = bench.scratch / "parallel.mk"
    makefile.write_text(f"all: {' '.join(map(str, range(len(rules))))}\n{''.join(rules)}")
    return Workload("parallel-build", ["make", f"-j{len(os.sched_getaffinity(0))}", "-f", makefile],
                    {"MAKEFLAGS": ""})


def measure_run(bench: Bench) -> None:
    script = Workload("tiny-processes", ["sh", "-c", "for i in $(seq 1500); do /bin/true; done"])
    recorded = Variant("run", prefix=[bench.glassheap, "run", "--force", "-o", "bench.glassheap", "--"])
    results = bench.compare([*real_programs(), parallel_build(bench), script],
                            [bench.ours("preloaded"), recorded], close=("preloaded", recorded.name))
    bench.time_table(results, "preloaded")
    if results.has("run", "preloaded"):
        bench.target("time under run over that with the library alone, geometric mean",
                     results.mean("run", "preloaded"), 1.05)
        if "parallel-build" in results.workloads:
            bench.target("the same for a parallel build",
                         results.ratio("parallel-build", "run", "preloaded").median, 1.05)


def available_bytes() -> int:
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(fields["MemAvailable"].split()[0]) * 1024


def report_seconds(bench: Bench, size_gib: int) -> list[float]:
    environment = {"LD_PRELOAD": str(bench.library), "GLASSHEAP_OPTIONS": "allow_inspect=1"}
    times = []
    with subprocess.Popen([bench.workload_program("small_blocks.c"), str(size_gib)], env=environment,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        if not target.stdout or not target.stdout.readline():
            raise BenchError(f"could not fill {size_gib} GiB")
        for _ in range(bench.rounds):
            began = time.monotonic()
            report = subprocess.check_output([bench.glassheap, "report", str(target.pid), "--json"])
            times.append(time.monotonic() - began)
            if json.loads(report)["heap"]["live_bytes"] < size_gib * GIB:
                raise BenchError("the report did not see the whole heap")
    return times


def measure_report(bench: Bench) -> None:
    wanted = [size for size in HEAP_SIZES_GIB if bench.wants(f"report-{size}g")]
    times = {size: report_seconds(bench, size) for size in wanted if size * GIB * 1.5 < available_bytes()}
    bench.table("`report PID` on small blocks: median (lowest–highest round)", ["live heap", "time"], [
        [f"{size} GiB", f"{median(times[size]):.2f} s ({min(times[size]):.2f}–{max(times[size]):.2f})"
         if size in times else "not enough free memory"] for size in wanted])
    if 1 in times:
        bench.target("`report PID` at 1 GiB", median(times[1]), 2, " s")
        if (largest := max(times)) > 1:
            bench.target(f"its time for each GiB at {largest} GiB, over that at 1 GiB",
                         median(times[largest]) / largest / median(times[1]), 1)


def run(bench: Bench) -> None:
    measure_run(bench)
    measure_report(bench)
