"""Runs the benchmarks and prints Markdown. From make: make bench ARGS="--suite allocator --rounds 5"."""

import argparse
import importlib
import os
import pkgutil
import platform
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import suites
from bench.harness import ROOT, Bench, BenchError, Variant
from bench.peers import OURS, PEERS

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def peer(text: str) -> Variant:
    name, _, library = text.partition("=")
    if not re.fullmatch(r"[^\s,|]+", name) or not library:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=LIB, as in snmalloc=/opt/libsnmalloc.so")
    if "/" not in library and not Path(library).is_file():
        return Variant(name, library)  # for the dynamic loader to find
    path = Path(library).expanduser().absolute()
    if not path.is_file():
        raise argparse.ArgumentTypeError(f"{library} is not a file")
    return Variant(name, path)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    for flag, meaning in (("--suite", f"of {', '.join(SUITES)}"), ("--workload", "rows to run"),
                          ("--allocator", "columns to run")):
        parser.add_argument(flag, type=names, action="extend", default=[], metavar="A,B",
                            help=f"{meaning} (default: all)")
    parser.add_argument("--peer", type=peer, action="append", default=[], metavar="NAME=LIB",
                        help="one more allocator to measure, as a library to preload; may be repeated")
    parser.add_argument("--rounds", type=int, default=3,
                        help="runs of each cell; more where a target is close (default: 3)")
    parser.add_argument("--cpu-time", action="store_true", help="compare CPU time, for a busy machine")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build folder")
    parser.add_argument("--library", type=Path, help="another libglassheap.so than the build's")
    arguments = parser.parse_args()
    arguments.library = arguments.library or arguments.build / "libglassheap.so"
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    for suite in set(arguments.suite) - set(SUITES):
        parser.error(f"there is no suite {suite}; choose from {', '.join(SUITES)}")
    columns = [*OURS, *(one.name for one in PEERS + arguments.peer)]
    for name in {name for name in columns if columns.count(name) > 1}:
        parser.error(f"there is a column {name} already; give the peer another name")
    for path in (arguments.build, arguments.library):
        if not path.exists():
            parser.error(f"{path} does not exist; run make first")
    return arguments


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"Linux {platform.release()}, {' '.join(platform.libc_ver())}")


def main() -> None:
    arguments = parse_arguments()
    with TemporaryDirectory(prefix="glassheap-bench-") as scratch:
        bench = Bench(arguments.build.resolve(), arguments.library.resolve(), Path(scratch), arguments.rounds,
                      arguments.cpu_time, arguments.workload, arguments.allocator, arguments.peer)
        print(f"{machine()}; {bench.rounds} rounds; load average {os.getloadavg()[0]:.1f} at the start.")
        failures = []
        for name in arguments.suite or SUITES:
            suite = importlib.import_module(f"bench.suites.{name}")
            print(f"\n## {name}: {(suite.__doc__ or '').splitlines()[0]}\n", flush=True)
            try:
                suite.run(bench)
            except (BenchError, subprocess.SubprocessError) as error:
                print(f"bench: {error}", file=sys.stderr)
                failures.append(f"bench: the suite {name} failed")
    if bench.missed:
        print("\n## Missed targets\n\n" + "\n".join(f"- {line}" for line in bench.missed))
    for name in sorted({*arguments.workload, *arguments.allocator} - bench.offered):
        failures.append(f"bench: nothing is named {name}; there are {', '.join(sorted(bench.offered))}")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
