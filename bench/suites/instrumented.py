"""the cost of `glassheap cc`, and the gain from a suggested field order or split"""

from pathlib import Path

from bench.harness import ROOT, WORKLOADS, Bench, Variant, Workload

# A compiler, and the most times its native time that its instrumented interpreter may take.
COMPILERS = {"clang-19": 1.5, "clang-14": 1.5, "gcc": 2.5}
PARTICLES = ROOT / "examples" / "particles.c"


def built_per_variant(name: str, programs: dict[str, Path], *arguments: str) -> Workload:
    return Workload(name, lambda variant: [programs[variant.name], *arguments])


def compare_instrumented(bench: Bench) -> None:
    workloads = []
    for compiler in COMPILERS:
        name = f"interpreter-{compiler}"
        commands: dict[str, list[str | Path]] = {
            "native": [compiler], "instrumented": [bench.glassheap, "cc", compiler]}
        if bench.wants(name):
            workloads.append(built_per_variant(name, {
                variant: bench.compile(WORKLOADS / "interpreter.c", compiler=command,
                                       name=f"{name}-{variant}")
                for variant, command in commands.items()}))
    # Both run on the same allocator, so that its speed does not hide the cost of the hooks.
    results = bench.compare(workloads, [bench.ours("native"), Variant("instrumented")],
                            close=("native", "instrumented"))
    bench.time_table(results, "native")
    for compiler, limit in COMPILERS.items():
        name = f"interpreter-{compiler}"
        if results.has("instrumented", "native") and name in results.workloads:
            bench.target(f"instrumented time over native with {compiler}, sampling on",
                         results.mean("instrumented", "native", workloads=[name]), limit)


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
