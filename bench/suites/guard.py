"""guarded blocks: their cost, a rare bug beside GWP-ASan, and `--guard all` beside Memcheck"""

import json
import math
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean, mean, median, stdev

from bench.harness import RUN_LIMIT_SECONDS, Bench, BenchError, Command, Variant, Workload, progress
from bench.peers import SCUDO
from bench.programs import real_programs
from bench.results import MIB, Sample, peak_bytes

STRICT = "hardening=strict"
TIMED_REQUESTS = 200_000
MOST_REQUESTS = 150_000_000
BUG_EVERY = 1000
# Neither allocator knows which request has the bug, so each stale read has the same chance however rare they
# are. A frequent bug in a server that has warmed up gives many trials in the time of one.
FREQUENT_EVERY = 10
WARM_REQUESTS = 30_000
TRIALS_PER_ROUND = 15
# Rates so high that their cost stands out from the noise, and so low that neither pool fills.
DENSE_BYTES = "32k"
DENSE_ONE_IN = 100
POOL_BLOCKS = 320


def page_faults(sample: Sample) -> float:
    return sample.page_faults


def scudo(name: str, one_in: int) -> Variant:
    options = (f"GWP_ASAN_Enabled={int(one_in > 0)}:GWP_ASAN_SampleRate={one_in or 1}"
               f":GWP_ASAN_MaxSimultaneousAllocations={POOL_BLOCKS}")
    return Variant(name, SCUDO, {"SCUDO_OPTIONS": options})


def cost_under_strict(bench: Bench) -> None:
    variants = [bench.ours("unguarded", STRICT + ":guard_bytes=0"), bench.ours("strict", STRICT)]
    results = bench.compare(real_programs(), variants)
    bench.memory_table(results, "unguarded")
    if not results.has("strict", "unguarded"):
        return
    more = [results.median(name, "strict", peak_bytes) - results.median(name, "unguarded", peak_bytes)
            for name in results.workloads]
    bench.target("most peak RSS that guarding adds", max(more) / MIB, 2, " MiB")

    results = bench.compare_on_one_core(real_programs(), variants)
    bench.time_table(results, "unguarded", "CPU time side by side on one core")
    names = results.workloads
    rounds = [geometric_mean(results.samples[name, "strict"][number].seconds /
                             results.samples[name, "unguarded"][number].seconds for name in names) - 1
              for number in range(len(results.samples[names[0], "strict"]))]
    # Guarding is paced by the clock, so a program that has half a core guards twice as much.
    bench.target("CPU time that guarding adds at up to twice its usual rate, geometric mean "
                 f"(standard error {stdev(rounds) / math.sqrt(len(rounds)):.2%})", 100 * mean(rounds), 1, "%")


def requests_until_caught(bench: Bench, server: Path, variant: Variant, every: int, first: int) -> int:
    progress(f"a bug in one request of {every} on {variant.name}")
    counter = bench.scratch / "requests"
    done = subprocess.run([server, str(MOST_REQUESTS), counter, str(every), str(first)], cwd=bench.scratch,
                          capture_output=True, text=True, errors="replace", timeout=RUN_LIMIT_SECONDS,
                          env={**os.environ, **variant.environment, "LD_PRELOAD": str(variant.preload)})
    progress("")
    if done.returncode == 0:
        raise BenchError(f"{variant.name} did not catch the bug in {MOST_REQUESTS:,} requests")
    if done.returncode != -signal.SIGSEGV or "after free" not in done.stderr.lower():
        raise BenchError(f"{variant.name} ended with status {done.returncode}:\n{done.stderr[-2000:]}")
    return int.from_bytes(counter.read_bytes(), sys.byteorder) - first


def trials_row(bench: Bench, server: Path, variant: Variant, cost: float) -> list[str]:
    counts = [requests_until_caught(bench, server, variant, FREQUENT_EVERY, WARM_REQUESTS)
              * BUG_EVERY / FREQUENT_EVERY for _ in range(TRIALS_PER_ROUND * bench.rounds)]
    # The wait is close to exponential, whose mean gives its median with less noise.
    return [variant.name, f"{cost:.2%}", str(len(counts)), f"{median(counts) / 1e6:.2f} M",
            f"{mean(counts) * math.log(2) / 1e6:.2f} M ± {1 / math.sqrt(len(counts)):.0%}"]


def rare_bug(bench: Bench) -> None:
    if not bench.wants("server"):
        return
    server = bench.workload_program("stale_request.c")
    strict = bench.ours("strict", STRICT)
    variants = [bench.ours("unguarded", STRICT + ":guard_bytes=0"), strict,
                bench.ours("dense", f"{STRICT}:guard_bytes={DENSE_BYTES}"),
                scudo("scudo", 0), scudo("scudo-dense", DENSE_ONE_IN)]
    results = bench.compare([Workload("server", [server, str(TIMED_REQUESTS)])], variants,
                            rounds=bench.rounds + 2)
    if not results.has(*(variant.name for variant in variants)):
        return
    bench.time_table(results, "unguarded")
    dense_cost = results.ratio("server", "dense", "unguarded").median - 1
    scudo_dense_cost = results.ratio("server", "scudo-dense", "scudo").median - 1
    if min(dense_cost, scudo_dense_cost) <= 0:
        raise BenchError("the machine is too noisy to show what dense guarding costs; try --cpu-time")
    # Each guarded block takes a page fault, which counts them.
    faults = {name: results.median("server", name, page_faults) for name in ("unguarded", "strict", "dense")}
    cost = dense_cost * (faults["strict"] - faults["unguarded"]) / (faults["dense"] - faults["unguarded"])
    if cost <= 0:
        raise BenchError("strict mode guarded no block of the server")
    one_in = max(1, round(DENSE_ONE_IN * scudo_dense_cost / cost))
    bench.table(f"Requests until a read after free in one of {BUG_EVERY:,} is caught, scaled from one of "
                f"{FREQUENT_EVERY}; costs are scaled from the dense rates",
                ["allocator", "cost of guarding", "runs", "median", "median from the mean"],
                [trials_row(bench, server, strict, cost),
                 trials_row(bench, server, scudo(f"Scudo, 1 in {one_in:,}", one_in),
                            scudo_dense_cost * DENSE_ONE_IN / one_in)])
    counts = [requests_until_caught(bench, server, strict, BUG_EVERY, 0) for _ in range(bench.rounds)]
    bench.table(f"The same with the bug in one of {BUG_EVERY:,}, from the start", ["allocator", "each run"],
                [[strict.name, ", ".join(f"{count:,}" for count in sorted(counts))]])


def blocks_row(bench: Bench, name: str) -> list[str]:
    """Both sides must have had the program's blocks. A guarded one is counted in no size class."""
    log = (bench.scratch / f"memcheck-{name}").read_text(errors="replace")
    summary = re.search(r"total heap usage: ([\d,]+) allocs", log)
    theirs = int(summary[1].replace(",", "")) if summary else 0
    report = json.loads(subprocess.check_output(
        [bench.glassheap, "report", "--json", "--at", "end", bench.scratch / f"{name}.ghr"]))
    ours = sum(site["allocated_blocks"] for site in report["sites"])
    unguarded = sum(row["popped"] for row in report["heap"]["classes"])
    unguarded += report["heap"]["large"]["allocations"]
    if not ours / 10 < theirs < ours * 10:
        raise BenchError(f"Memcheck saw {theirs:,} blocks of {name}, and --guard all about {ours:,}")
    if unguarded > theirs / 1000:
        raise BenchError(f"--guard all left {unguarded:,} of the {theirs:,} blocks of {name} unguarded")
    return [name, f"{theirs:,}", f"{ours:,}", f"{unguarded:,}"]


def beside_memcheck(bench: Bench) -> None:
    # A false alarm ends a workload, and with it the suite. Debian's Redis is linked with jemalloc.
    memcheck = ["valgrind", "--leak-check=no", "--soname-synonyms=somalloc=libjemalloc*",
                "--log-file=memcheck-%q{BENCH_WORKLOAD}"]
    guard_all: Command = ["sh", "-c", 'exec "$0" run --force -o $BENCH_WORKLOAD.ghr --guard all -- "$@"',
                          bench.glassheap]
    workloads = [replace(one, environment={**one.environment, "BENCH_WORKLOAD": one.name})
                 for one in real_programs()]
    variants = [Variant("guard-all", prefix=guard_all), Variant("memcheck", prefix=memcheck)]
    results = bench.compare(workloads, variants, rounds=max(1, bench.rounds // 3))
    bench.time_table(results, "memcheck")
    bench.memory_table(results, "memcheck")
    if results.has("guard-all", "memcheck"):
        bench.table("What each side saw",
                    ["workload", "Memcheck's blocks", "ours, from samples", "unguarded"],
                    [blocks_row(bench, name) for name in results.workloads])
        bench.target("time of --guard all over Memcheck's, geometric mean",
                     results.mean("guard-all", "memcheck"), 1 / 3)


def run(bench: Bench) -> None:
    cost_under_strict(bench)
    beside_memcheck(bench)
    rare_bug(bench)
