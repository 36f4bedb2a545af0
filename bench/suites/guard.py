"""guarded blocks: their cost, a rare bug beside GWP-ASan, and `--guard all` beside Memcheck"""

import os
import signal
import subprocess
import sys
from pathlib import Path
from statistics import median

from bench.harness import RUN_LIMIT_SECONDS, Bench, BenchError, Variant, Workload
from bench.peers import SCUDO
from bench.programs import real_programs
from bench.results import MIB, peak_bytes

STRICT = "hardening=strict"
TIMED_REQUESTS = 200_000
MOST_REQUESTS = 50_000_000
# Rates so high that their cost stands out from the noise. It is proportional to the rate.
DENSE_ONE_IN = 10
SCUDO_ONE_IN = 5000


def scudo(name: str, one_in: int) -> Variant:
    options = f"GWP_ASAN_Enabled={int(one_in > 0)}:GWP_ASAN_SampleRate={one_in or 1}"
    return Variant(name, SCUDO, {"SCUDO_OPTIONS": options})


def cost_under_strict(bench: Bench) -> None:
    variants = [bench.ours("unguarded", STRICT + ":guard_bytes=0"), bench.ours("strict", STRICT)]
    results = bench.compare(real_programs(), variants, close=("unguarded", "strict"))
    bench.time_table(results, "unguarded")
    bench.memory_table(results, "unguarded")
    if results.has("strict", "unguarded"):
        bench.target("time with guarding over that without, geometric mean",
                     results.mean("strict", "unguarded"), 1.01)
        more = [results.median(name, "strict", peak_bytes) - results.median(name, "unguarded", peak_bytes)
                for name in results.workloads]
        bench.target("most peak RSS that guarding adds", max(more) / MIB, 2, " MiB")


def requests_until_caught(bench: Bench, server: Path, variant: Variant) -> int:
    """Above MOST_REQUESTS if it was not."""
    counter = bench.scratch / "requests"
    done = subprocess.run([server, str(MOST_REQUESTS), counter], capture_output=True, text=True,
                          timeout=RUN_LIMIT_SECONDS,
                          env={**os.environ, **variant.environment, "LD_PRELOAD": str(variant.preload)})
    if done.returncode and (done.returncode != -signal.SIGSEGV or "after free" not in done.stderr.lower()):
        raise BenchError(f"{variant.name} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return int.from_bytes(counter.read_bytes(), sys.byteorder)


def rare_bug(bench: Bench) -> None:
    if not bench.wants("server"):
        return
    server = bench.workload_program("stale_request.c")
    variants = [bench.ours("unguarded", STRICT + ":guard_bytes=0"), bench.ours("strict", STRICT),
                scudo("scudo", 0),
                scudo("scudo-dense", DENSE_ONE_IN)]
    results = bench.compare([Workload("server", [server, str(TIMED_REQUESTS)])], variants,
                            close=("unguarded", "strict"))
    if not results.has(*(variant.name for variant in variants)):
        return
    ours = results.ratio("server", "strict", "unguarded")
    dense_cost = results.ratio("server", "scudo-dense", "scudo").median - 1
    # Our cost is within the noise, so Scudo gets at least the share of the time that our pacing aims at.
    equal_one_in = max(1, round(DENSE_ONE_IN * dense_cost / max(ours.median - 1, 0.005)))
    sides = [(bench.ours("glassheap, strict", STRICT), f"{ours} times the time")]
    sides += [(scudo(f"Scudo, {label}: 1 in {one_in:,}", one_in),
               f"{dense_cost * DENSE_ONE_IN / one_in:.2%}, scaled")
              for label, one_in in (("equal cost", equal_one_in), ("default", SCUDO_ONE_IN))]
    rows = []
    for variant, cost in sides:
        counts = [requests_until_caught(bench, server, variant) for _ in range(3 * bench.rounds)]
        rows.append([variant.name, cost,
                     f"{sum(count <= MOST_REQUESTS for count in counts)} of {len(counts)}",
                     f"{median(counts):,.0f} ({min(counts):,}–{max(counts):,})"])
    bench.table("Requests until a read after free in one of 1,000 is caught",
                ["allocator", "cost of guarding", "runs caught", "median (lowest–highest)"], rows)


def beside_memcheck(bench: Bench) -> None:
    # A false alarm ends a workload, and with it the suite.
    memcheck = ["valgrind", "-q", "--leak-check=no", "--soname-synonyms=somalloc=libjemalloc*"]
    variants = [Variant("guard-all", prefix=[bench.glassheap, "run", "--guard", "all", "--"]),
                Variant("memcheck", prefix=memcheck)]
    results = bench.compare(real_programs(), variants, rounds=max(1, bench.rounds // 3))
    bench.time_table(results, "memcheck")
    bench.memory_table(results, "memcheck")
    if results.has("guard-all", "memcheck"):
        bench.target("time of --guard all over Memcheck's, geometric mean",
                     results.mean("guard-all", "memcheck"), 1 / 3)


def run(bench: Bench) -> None:
    cost_under_strict(bench)
    rare_bug(bench)
    beside_memcheck(bench)
