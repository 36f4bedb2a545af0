"""the stack depot beside LLVM's, on stacks from real programs, and the cost of one sample"""

import subprocess
from pathlib import Path
from statistics import median

from bench.harness import ROOT, WORKLOADS, Bench, Variant, Workload
from bench.programs import real_programs

# Every nth malloc is recorded. Lua is left out: it allocates through realloc.
EVERY = {"python": 31, "perl": 7, "sqlite": 7, "clang": 1, "z3": 1}
# main, two frames of libc's start-up, _start, and the two innermost calls.
BASE_FRAMES = 6


def with_profiler(bench: Bench, file_name: str, *flags: str, name: str = "") -> Path:
    sources = [source for folder in ("base", "profile") for source in (ROOT / "src" / folder).glob("*.c")]
    return bench.compile(WORKLOADS / file_name, *sources, f"-I{ROOT / 'src'}", '-DGH_VERSION=""', "-fPIC",
                         "-fno-strict-aliasing", "-ftls-model=initial-exec", *flags, name=name)


def numbers(*command: str | Path) -> list[list[float]]:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [[float(word) for word in line.split()] for line in output.splitlines()]


def compare_depots(bench: Bench, workloads: list[Workload]) -> None:
    runtimes = subprocess.run(["clang-19", "--print-libgcc-file-name", "--rtlib=compiler-rt"], check=True,
                              capture_output=True, text=True).stdout.strip()
    depot = with_profiler(bench, "depot.c", runtimes.replace("builtins", "ubsan_standalone"), "-lstdc++")
    recorder = with_profiler(bench, "record_stacks.c", "-shared", name="record_stacks.so")
    rows, times, sizes = [], [], []
    for workload in workloads:
        file = bench.scratch / "stacks"
        bench.run(workload, Variant("record", recorder, {"STACKS_FILE": str(file),
                                                         "STACKS_EVERY": str(EVERY[workload.name])}))
        (stacks, unique, depth), (our_bytes, their_bytes), *rounds = numbers(depot, file)
        file.unlink()
        ratios = [ours / theirs for ours, theirs in rounds]
        times.append((median(ratios), workload.name))
        sizes.append((our_bytes / their_bytes, workload.name))
        rows.append([workload.name, f"{stacks:.0f}", f"{unique:.0f}", f"{depth:.0f}",
                     f"{median(theirs for _, theirs in rounds):.0f} ns",
                     f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
                     f"{their_bytes / 1024:.0f} KiB", f"{our_bytes / their_bytes:.2f}"])
    bench.table("The depot, as a multiple of LLVM's: median (lowest–highest round)",
                ["stacks from", "stacks", "unique", "mean depth", "LLVM's hit", "ours",
                 "LLVM's resident memory", "ours"], rows)
    bench.target(f"depot hit over LLVM's, worst program ({max(times)[1]})", max(times)[0], 1.0)
    bench.target(f"depot memory over LLVM's, worst program ({max(sizes)[1]})", max(sizes)[0], 0.5)


def time_one_sample(bench: Bench) -> None:
    program = with_profiler(bench, "sampling.c")
    rows = []
    for frames in (6, 20, 60):
        columns = zip(*numbers(program, str(frames - BASE_FRAMES)))
        rows.append([str(frames), *(f"{median(ns):.0f} ns ({min(ns):.0f}–{max(ns):.0f})" for ns in columns)])
    bench.table("One sample, recorded and forgotten: median (lowest–highest round)",
                ["frames", "a stack that repeats", "stacks that vary"], rows)


def run(bench: Bench) -> None:
    workloads = [one for one in real_programs() if one.name in EVERY and bench.wants(one.name)]
    if workloads:
        compare_depots(bench, workloads)
    if bench.wants("one-sample"):
        time_one_sample(bench)
