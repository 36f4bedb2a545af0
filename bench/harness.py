"""What a suite works with: it builds programs, runs workloads under variants and prints Markdown."""

import math
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile

from bench.results import MIB, Metric, Results, Sample, peak_bytes, seconds

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = ROOT / "bench" / "workloads"
RUN_LIMIT_SECONDS = 600
CLOSE_ROUNDS_FACTOR = 4

Command = Sequence[str | Path]


class BenchError(Exception):
    """A measurement could not be made, or would have been of the wrong thing."""


@dataclass(frozen=True)
class Variant:
    """A way to run a workload: a column of the tables."""

    name: str
    preload: str | Path | None = None  # must serve malloc; the harness checks that it does
    environment: Mapping[str, str] = field(default_factory=dict)
    prefix: Command = ()  # goes before the command, as `glassheap run --` does


@dataclass(frozen=True)
class Workload:
    """A row of the tables. It runs in the scratch folder and must exit with 0."""

    name: str
    command: Command | Callable[[Variant], Command]  # a function where each variant has its own build
    environment: Mapping[str, str] = field(default_factory=dict)
    same_output: bool = True  # standard output must be the same in every run
    before: Callable[[], None] | None = None  # not timed
    client: Callable[[], None] | None = None  # for a server: runs meanwhile, and makes it exit

    def command_for(self, variant: Variant) -> list[str]:
        return [str(word) for word in (self.command(variant) if callable(self.command) else self.command)]


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def check_serves_malloc(library: str, program: str) -> None:
    """Has the dynamic loader bind the program's symbols, without running it, and reads where malloc went."""
    trace = subprocess.run([program], capture_output=True, text=True, stdin=subprocess.DEVNULL, env={
        "LD_PRELOAD": library, "LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1",
        "LD_DEBUG": "bindings"})
    # A program without PIE that takes malloc's address lends its stub to the libraries.
    servers = set(re.findall(r" to (\S+) \[\d+\]: normal symbol `malloc'", trace.stderr)) - {program}
    if {Path(server).name for server in servers} != {Path(library).name}:
        raise BenchError(f"{library} does not serve malloc in {program}; {servers or 'nothing'} does")


@dataclass
class Bench:
    build: Path
    library: Path
    scratch: Path  # removed at the end
    rounds: int = 3
    cpu_time: bool = False
    only_workloads: Sequence[str] = ()
    only_variants: Sequence[str] = ()
    more_peers: Sequence[Variant] = ()  # from --peer
    offered: set[str] = field(default_factory=set)  # every name that a filter could have matched
    missed: list[str] = field(default_factory=list)

    @property
    def glassheap(self) -> Path:
        return self.build / "glassheap"

    def ours(self, name: str = "glassheap", options: str = "") -> Variant:
        return Variant(name, self.library, {"GLASSHEAP_OPTIONS": options})

    def compile(self, source: Path, *flags: str | Path, compiler: Command = (), name: str = "") -> Path:
        """Builds BUILD/bench/NAME, by default with cc or c++ at -O2. It stays there, for a profiler."""
        program = self.build / "bench" / (name or source.stem)
        program.parent.mkdir(exist_ok=True)
        command = [*(compiler or ["cc" if source.suffix == ".c" else "c++"]), "-O2", "-g", "-pthread",
                   "-D_GNU_SOURCE", f"-I{ROOT / 'include'}", source, "-o", program, *flags]
        progress(f"compiling {program.name}")
        if subprocess.run(command).returncode:
            raise BenchError(f"{source} did not compile")
        return program

    def workload_program(self, file_name: str, *flags: str) -> Path:
        """Builds a file of bench/workloads so that the compiler removes none of its allocations."""
        return self.compile(WORKLOADS / file_name, "-fno-builtin", *flags)

    def __post_init__(self) -> None:
        self._launch = self.compile(ROOT / "bench" / "launch.c")
        self._in_list = False  # Markdown wants a blank line after a list

    def wants(self, workload: str) -> bool:
        """Whether --workload lets this one run. Ask before a slow preparation; compare() asks by itself."""
        self.offered.add(workload)
        return not self.only_workloads or workload in self.only_workloads

    def run(self, workload: Workload, variant: Variant) -> Sample:
        settings = {**workload.environment, **variant.environment}
        if variant.preload:
            settings["LD_PRELOAD"] = str(variant.preload)
        report = self.scratch / f"launch-report-{threading.get_ident()}"
        command: Command = [self._launch, report, *(f"{name}={value}" for name, value in settings.items()),
                            *variant.prefix, *workload.command_for(variant)]
        if workload.before:
            workload.before()
        with TemporaryFile("w+", errors="replace") as output, TemporaryFile("w+", errors="replace") as errors:
            process = subprocess.Popen(command, cwd=self.scratch, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=errors, start_new_session=True)
            try:
                if workload.client:
                    workload.client()
                process.wait(RUN_LIMIT_SECONDS)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                raise BenchError(f"{workload.name} on {variant.name} ended with status {process.returncode}:"
                                 f"\n{errors.read()[-2000:]}")
            wall, cpu, peak, faults, sleeps = report.read_text().split()
            return Sample(float(cpu if self.cpu_time else wall), float(cpu), int(peak), int(faults),
                          int(sleeps), output.read())

    def compare(self, workloads: Iterable[Workload], variants: Sequence[Variant], rounds: int = 0,
                close: Collection[str] = (), close_factor: int = CLOSE_ROUNDS_FACTOR,
                far_factor: float = math.inf) -> Results:
        """Runs each workload under each variant, in interleaved rounds whose order rotates.

        The variants named in `close` differ by less than a round's noise, so they go on until they have run
        `close_factor` times as many rounds. Any other runs a workload only once if it then takes
        `far_factor` times as long as the fastest."""
        self.offered.update(variant.name for variant in variants)
        rows = [workload for workload in workloads if self.wants(workload.name)]
        columns = [one for one in variants if not self.only_variants or one.name in self.only_variants]
        results = Results([row.name for row in rows if columns], [column.name for column in columns], {})
        for row in rows:
            for column in columns:
                self._check_variant(row, column)
        plan = [columns] * (rounds or self.rounds)
        rivals = [column for column in columns if column.name in close]
        if len(rivals) > 1:
            plan += [rivals] * (len(plan) * (close_factor - 1))
        for number, running in enumerate(plan):
            for row in rows:
                for index in range(len(running)):
                    column = running[(index + number) % len(running)]
                    spared = number > 0 and column.name not in close
                    if spared and results.first_lag(row.name, column.name) > far_factor:
                        continue
                    progress(f"round {number + 1}: {row.name} on {column.name}")
                    sample = self.run(row, column)
                    results.samples.setdefault((row.name, column.name), []).append(sample)
                    first = results.samples[row.name, columns[0].name][0]
                    if row.same_output and sample.output != first.output:
                        raise BenchError(f"{row.name} gave other output on {column.name}")
        progress("")
        return results

    def compare_on_one_core(self, workloads: Iterable[Workload], pair: Sequence[Variant]) -> Results:
        """For a difference far below the machine's noise. Both run at once and take turns on one core, so
        they meet the same noise. The seconds are CPU time. It suits workloads of one thread and no files."""
        self.offered.update(variant.name for variant in pair)
        is_wanted = not self.only_variants or all(one.name in self.only_variants for one in pair)
        rows = [workload for workload in workloads if self.wants(workload.name) and is_wanted]
        results = Results([row.name for row in rows], [one.name for one in pair], {})
        core = max(os.sched_getaffinity(0))
        with ThreadPoolExecutor(len(pair), initializer=os.sched_setaffinity, initargs=(0, {core})) as pool:
            for number in range(self.rounds * CLOSE_ROUNDS_FACTOR):
                for row in rows:
                    progress(f"round {number + 1}: {row.name} on one core")
                    order = pair[::-1] if number % 2 else pair
                    runs = {one.name: pool.submit(self.run, row, one) for one in order}
                    for name, run in runs.items():
                        sample = replace(run.result(), seconds=run.result().cpu_seconds)
                        results.samples.setdefault((row.name, name), []).append(sample)
        progress("")
        return results

    def _check_variant(self, workload: Workload, variant: Variant) -> None:
        name = workload.command_for(variant)[0]
        program = shutil.which(name)
        if not program:
            raise BenchError(f"{workload.name} needs {name}; `make bench` installs what it needs")
        if variant.preload:
            check_serves_malloc(str(variant.preload), program)

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [header, *rows]
        if len(lines) == 1:
            return
        widths = [max(3, *map(len, column)) for column in zip(*lines)]
        lines.insert(1, ["-" * width for width in widths])
        print(f"\n{title}\n" if self._in_list else f"{title}\n")
        self._in_list = False
        for line in lines:
            print("| " + " | ".join(cell.ljust(width) for cell, width in zip(line, widths)) + " |")
        print(flush=True)

    def time_table(self, results: Results, baseline: str, title: str = "") -> None:
        self._ratio_table(title or ("CPU time" if self.cpu_time else "Time"), results, baseline, seconds,
                          lambda value: f"{value:.2f} s")

    def memory_table(self, results: Results, baseline: str) -> None:
        self._ratio_table("Peak RSS", results, baseline, peak_bytes, lambda value: f"{value / MIB:.1f} MiB")

    def _ratio_table(self, title: str, results: Results, baseline: str, metric: Metric,
                     unit: Callable[[float], str]) -> None:
        if not results.workloads:
            return
        if baseline not in results.variants:
            baseline = results.variants[0]
        others = [variant for variant in results.variants if variant != baseline]
        rows = [[workload, unit(results.median(workload, baseline, metric)),
                 *(str(results.ratio(workload, other, baseline, metric)) for other in others)]
                for workload in results.workloads]
        if len(rows) > 1:
            means = [f"{results.mean(other, baseline, metric):.2f}" for other in others]
            rows.append(["geometric mean", "", *means])
        self.table(f"{title}, as a multiple of {baseline}'s: median (lowest–highest round)",
                   ["workload", baseline, *others], rows)

    def target(self, what: str, measured: float, at_most: float, unit: str = "") -> None:
        """Prints a figure beside its target. The run ends with a list of those that were missed."""
        line = f"{what}: {measured:.2f}{unit}, target at most {at_most:.2f}{unit}"
        print(f"- {line}: {'met' if measured <= at_most else 'MISSED'}", flush=True)
        self._in_list = True
        if measured > at_most:
            self.missed.append(line)
