"""what the profile costs with Python's frames and mappings, and its answer, beside memray's"""

import csv
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from bench.harness import WORKLOADS, Bench, Command, Variant, Workload
from bench.results import MIB

SYSTEM_PYTHON = Path("/usr/bin/python3")
# OpenBLAS would start threads that spin.
STEADY = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
SCRIPTS = [("documents", "documents.py", "pymalloc"), ("documents-malloc", "documents.py", "malloc"),
           ("arrays", "arrays.py", "pymalloc"), ("recursion", "recursion.py", "pymalloc")]
MAPPERS = [("map-one-size", "150000 1"), ("map-many-sizes", "150000 1024")]
MEMRAY_FLAGS: dict[str, list[str]] = {"memray": [], "memray-native": ["--native"]}


def python_with_memray(bench: Bench) -> Path | None:
    folder = bench.build / "python-memray"
    if not (folder / "bin/memray").exists():
        if not shutil.which("micromamba"):
            return None
        packages = ["python=3.12", "memray", "numpy"]
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--channel",
                        "conda-forge", *packages], check=True, stdout=subprocess.DEVNULL)
    return folder / "bin/python"


def command_of(python: Path, script: str) -> Callable[[Variant], Command]:
    def command(variant: Variant) -> Command:
        if variant.name not in MEMRAY_FLAGS:
            return [python, WORKLOADS / script]
        return [python, "-m", "memray", "run", "--quiet", "--force", "-o", "memray.bin",
                *MEMRAY_FLAGS[variant.name], WORKLOADS / script]
    return command


def measure_cost(bench: Bench, workloads: list[Workload], others: list[Variant]) -> None:
    pair = [bench.ours("unsampled", "sample_bytes=0"), bench.ours()]
    bench.time_table(bench.compare(workloads, [*pair, Variant("glibc"), *others]), "unsampled")
    results = bench.compare_on_one_core(workloads, pair)
    bench.time_table(results, "unsampled", "CPU time side by side on one core")
    for workload in results.workloads if results.has("glassheap", "unsampled") else []:
        bench.target(f"CPU time over that with sample_bytes=0, {workload}",
                     results.ratio(workload, "glassheap", "unsampled").median, 1.02)


def our_answer(bench: Bench, workload: Workload) -> tuple[dict[str, int], Counter[str]]:
    """What the program says that each function keeps, and what the profile says."""
    recording = bench.scratch / "known_sizes.glassheap"
    run = bench.run(workload, Variant("glassheap", prefix=[bench.glassheap, "run", "-o", recording, "--"]))
    report = subprocess.check_output([bench.glassheap, "report", recording, "--json", "--at", "kept"])
    totals = Counter[str]()
    for site in json.loads(report)["sites"]:
        names = [frame["function"] for frame in site["frames"] if frame["language"] == "python"]
        totals[names[0] if names else ""] += site["live_bytes"]
    return json.loads(run.output)["expected"], totals


def memrays_answer(bench: Bench, workload: Workload, python: Path) -> Counter[str]:
    bench.run(workload, Variant("memray"))
    subprocess.run([python, "-m", "memray", "transform", "csv", "--force", "-o", "memray.csv", "memray.bin"],
                   cwd=bench.scratch, check=True, stdout=subprocess.DEVNULL)
    totals = Counter[str]()
    with (bench.scratch / "memray.csv").open() as file:
        for row in csv.DictReader(file):
            totals[row["stack_trace"].partition(";")[0]] += int(row["size"])
    return totals


def compare_answers(bench: Bench, python: Path, has_memray: bool) -> None:
    workload = Workload("known-sizes", command_of(python, "known_sizes.py"), STEADY)
    if not bench.wants(workload.name):
        return
    expected, ours = our_answer(bench, workload)
    answers = {"kept": Counter(expected), "glassheap": ours}
    if has_memray:
        answers["memray"] = memrays_answer(bench, workload, python)
    bench.table("MiB by function", ["function", *answers],
                [[name, *(f"{answer[name] / MIB:.1f}" for answer in answers.values())] for name in expected])


def run(bench: Bench) -> None:
    with_memray = python_with_memray(bench)
    python = with_memray or SYSTEM_PYTHON
    versions = [subprocess.check_output([python, "--version"], text=True).strip()]
    if with_memray:
        version = subprocess.check_output([python, "-m", "memray", "--version"], text=True)
        versions.append(f"memray {version.strip()}")
    print(" and ".join(versions) + (".\n" if with_memray else "; memray needs micromamba on the PATH.\n"))

    scripts = [Workload(name, command_of(python, script), {**STEADY, "PYTHONMALLOC": allocator})
               for name, script, allocator in SCRIPTS]
    measure_cost(bench, scripts, [Variant(name) for name in MEMRAY_FLAGS if with_memray])
    mapper = bench.workload_program("mappings.c")
    measure_cost(bench, [Workload(name, [mapper, *arguments.split()]) for name, arguments in MAPPERS], [])
    compare_answers(bench, python, with_memray is not None)
