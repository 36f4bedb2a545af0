"""the cost of `glassheap cc`, and the gain from a suggested field order or split"""

from pathlib import Path

from bench import sources
from bench.harness import ROOT, WORKLOADS, Bench, BenchError, Command, Variant, Workload
from bench.manifest import write_project

# A mode, its flags, and the most times its native time that a program may take in it, with its report.
MODES: dict[str, tuple[list[str], float]] = {
    "lines": ([], 1.6), "misses": (["--misses"], 4.0), "fields": (["--fields"], 12.0)}
BUILDS = {"lua-gcc": (sources.LUA, "gcc"), "lua-clang": (sources.LUA, "clang-19"),
          "ninja-gcc": (sources.NINJA, "g++"), "ninja-clang": (sources.NINJA, "clang++-19")}
PARTICLES = ROOT / "examples" / "particles.c"


def built_per_variant(name: str, programs: dict[str, Path], *arguments: str) -> Workload:
    return Workload(name, lambda variant: [programs[variant.name], *arguments])


def jobs_of(bench: Bench, build: str, program: sources.Program) -> dict[str, list[str]]:
    """The arguments of each workload that runs this build."""
    if program is sources.LUA:
        jobs = {build: [str(WORKLOADS / "mix.lua")], f"{build}-loops": [str(WORKLOADS / "loops.lua")]}
        return {name: arguments for name, arguments in jobs.items() if bench.wants(name)}
    if not bench.wants(build):
        return {}
    project = bench.build / "bench" / "sources" / "project"
    write_project(project)
    return {build: ["-C", str(project), "-n", "-j8"]}


def check_report(log: Path) -> None:
    """A program that left out its report would look faster than it is."""
    text = log.read_text() if log.exists() else ""
    if "total working set size" not in text or "could not be run" in text:
        raise BenchError(f"{log} is not a whole report")


def compare_instrumented(bench: Bench) -> None:
    bench.offered.update(["native", *MODES])
    modes = [mode for mode in MODES if not bench.only_variants or mode in bench.only_variants]
    prefixes: dict[str, Command] = {mode: [bench.glassheap, "cc", *MODES[mode][0]] for mode in modes}
    if not bench.only_variants or "native" in bench.only_variants:
        prefixes["native"] = []
    workloads = []
    for name, (program, compiler) in BUILDS.items():
        jobs = jobs_of(bench, name, program)
        if jobs and prefixes:
            programs = {mode: sources.build(bench, program, [*prefix, compiler], f"{name}-{mode}")
                        for mode, prefix in prefixes.items()}
            workloads += [built_per_variant(job, programs, *arguments) for job, arguments in jobs.items()]
    # All run on the same allocator, so that its speed does not hide the cost of the hooks.
    logs = {mode: bench.scratch / f"{mode}.%p.log" for mode in MODES}
    variants = [bench.ours("native"), *(Variant(mode, None, {"GLASSHEAP_OPTIONS": f"log_path={log}"})
                                        for mode, log in logs.items())]
    results = bench.compare(workloads, variants, close=("native", "lines"))
    for mode in modes if workloads else []:
        for log in sorted(bench.scratch.glob(f"{mode}.*.log")) or [logs[mode]]:
            check_report(log)
    bench.time_table(results, "native")
    bench.memory_table(results, "native")
    for mode, (_, limit) in MODES.items():
        for name in results.workloads if results.has(mode, "native") else []:
            bench.target(f"{name} with {mode} over native", results.ratio(name, mode, "native").median, limit)


def compare_field_orders(bench: Bench) -> None:
    if not bench.wants("particles"):
        return
    # 2 MiB, where the number of lines counts most. A larger array needs the split.
    count = "-DPARTICLES=8192"
    programs = {"original": bench.compile(PARTICLES, count),
                "reordered": bench.compile(PARTICLES, count, "-DREORDERED", name="particles-reordered")}
    results = bench.compare([built_per_variant("particles", programs, "9000")], list(map(Variant, programs)))
    bench.time_table(results, "original")
    if results.has("reordered", "original"):
        bench.target("time with the suggested field order over the original's",
                     results.mean("reordered", "original"), 0.9)


def compare_split(bench: Bench) -> None:
    name = "particles-large"
    if not bench.wants(name):
        return
    programs = {variant: bench.compile(PARTICLES, f"-D{variant.upper()}", name=f"{name}-{variant}")
                for variant in ("original", "reordered", "split")}
    results = bench.compare([built_per_variant(name, programs, "1000")], list(map(Variant, programs)))
    bench.time_table(results, "original")
    if results.has("split", "original"):
        bench.target("time with the suggested split over the original's, on 8 MiB",
                     results.mean("split", "original"), 0.9)


def run(bench: Bench) -> None:
    compare_instrumented(bench)
    compare_field_orders(bench)
    compare_split(bench)
