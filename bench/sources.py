"""Builds real programs from the distribution's source packages. All of it is kept in BUILD/bench/sources."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Bench, BenchError, Command, progress


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    files: str  # a glob
    left_out: str  # a regular expression for the names of files that are not part of it
    flags: tuple[str, ...]
    libraries: tuple[str, ...] = ()


LUA = Program("lua", "lua5.4", "src/*.c", r"^(luac|onelua|ltests)\.", ("-DLUA_USE_LINUX",), ("-lm", "-ldl"))
NINJA = Program("ninja", "ninja-build", "src/*.cc", r"test\.cc|bench\.cc|-win32|\.in\.cc|^browse",
                ("-DNDEBUG", "-DUSE_PPOLL", "-Wno-deprecated"))


def call(command: Command, folder: Path) -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          env={**os.environ, "TMPDIR": str(folder)})
    if done.returncode:
        raise BenchError(f"`{' '.join(map(str, command))}` failed:\n{done.stdout[-2000:]}")
    return done.stdout


def apt_with_sources(state: Path) -> list[str]:
    """apt-get with a state of its own, and a deb-src line for each archive of the distribution's that the
    machine takes packages from."""
    for folder in ("lists/partial", "cache", "parts"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    archives = call(["apt-get", "indextargets", "--format", "$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)",
                     "Created-By: Packages"], state)
    lines = {f"deb-src {archive}\n" for archive in re.findall(r"(?m)^(?:Debian|Ubuntu) (.*)", archives)}
    if not lines:
        raise BenchError("apt knows no archive of Debian or Ubuntu to get sources from; run `apt-get update`")
    (state / "sources.list").write_text("".join(sorted(lines)))
    apt = ["apt-get", "-qq", f"-oDir::Etc::SourceList={state}/sources.list",
           f"-oDir::Etc::SourceParts={state}/parts", f"-oDir::State::Lists={state}/lists",
           f"-oDir::Cache={state}/cache"]
    call([*apt, "update"], state)
    return apt


def fetch(bench: Bench, program: Program) -> Path:
    """The unpacked source, in a folder that is named after its version."""
    sources = bench.build / "bench" / "sources"
    folder = sources / program.package
    if not folder.exists():
        progress(f"fetching the source of {program.package}")
        partial = sources / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        call([*apt_with_sources(sources / "apt"), "source", "--download-only", program.package], partial)
        # With its patches, a package builds only by its own rules.
        call(["dpkg-source", "--skip-patches", "--extract", *partial.glob("*.dsc")], partial)
        partial.rename(folder)
    return next(path for path in folder.iterdir() if path.is_dir())


def fingerprint(command: Command, inputs: Iterable[Path], folder: Path) -> str:
    """Of all that the compiler's driver would run, less the names of its temporary files."""
    steps = re.sub(re.escape(f"{folder}/") + r"[\w.-]+", "", call([*command, "-###"], folder))
    digest = hashlib.sha256(steps.encode())
    for path in sorted(inputs):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def run_if_changed(stamp: Path, state: str, commands: Iterable[Command]) -> None:
    if stamp.exists() and stamp.read_text() == state:
        return
    stamp.unlink(missing_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", len(os.sched_getaffinity(0))))) as pool:
        list(pool.map(lambda command: call(command, stamp.parent), commands))
    stamp.write_text(state)


def build(bench: Bench, program: Program, compiler: Command, name: str) -> Path:
    """Builds BUILD/bench/sources/NAME/PROGRAM at -O2, a file at a time, unless it is up to date."""
    files = sorted(file for file in fetch(bench, program).glob(program.files)
                   if not re.search(program.left_out, file.name))
    folder = bench.build / "bench" / "sources" / name
    folder.mkdir(exist_ok=True)
    is_instrumented = compiler[0] == bench.glassheap
    runtime = [path for path in (bench.build / "runtime").iterdir() if path.is_file() and is_instrumented]

    progress(f"building {name}")
    compiles = [[*compiler, "-O2", "-g", *program.flags, "-c", file] for file in files]
    compiled = fingerprint(compiles[0], (path for path in runtime if path.suffix in (".h", ".specs")), folder)
    run_if_changed(folder / "compiled", compiled, compiles)
    objects = [f"{file.stem}.o" for file in files]
    link = [*compiler, "-O2", "-g", *objects, *program.libraries, "-o", program.name]
    linked = fingerprint(link, (path for path in runtime if not path.name.startswith("libglassheap")), folder)
    run_if_changed(folder / "linked", compiled + linked, [link])
    return folder / program.name
