"""Runs the static checks on every file of the project, or on the given files and folders."""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DATABASE = ROOT / "build-lint"
CONFIGURED = DATABASE / "cmake"
MAX_LINES = 500
SOURCE_WARNINGS = ["-DGH_CHECKED", "-Wthread-safety", "-Wconversion"]

# What each folder of src/ may include, besides itself. "layout" stands for any folder's layout.h.
MAY_INCLUDE: dict[str, set[str]] = {
    "base": set(),
    "heap": {"base"},
    "profile": {"base", "heap"},
    "inspect": {"base", "layout"},
    "entry": {"base", "heap", "profile", "inspect", "layout"},
    "access": {"base", "heap", "profile", "inspect", "entry"},
    "cli": {"base", "inspect", "layout"},
}

# The folders within some of those, from the lowest layer up. Each may include those of the layers below its
# own. "" stands for the files outside any.
LAYERS: dict[str, list[set[str]]] = {
    "heap": [{"layout.h"}, {"common"}, {"pages"}, {"spans"}, {"cache"}, {""}],
    "cli": [{"common"}, {"model", "symbols", "launch"}, {"probes", "recording"}, {"recorder", "analysis"},
            {"outputs"}, {"commands"}],
}

# A check gives its complaints, or "" when it has none.
Check = Callable[[], str]


def tool(*command: str | Path, folder: Path = ROOT) -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode == 0:
        return ""
    output = re.sub(r"(?m)^\d+ warnings?( and \d+ errors?)? generated\.\n", "", done.stdout)
    return output or f"{command[0]} failed with status {done.returncode}\n"


def may_include_within(file: Path, included: Path) -> bool:
    """For two paths from src/, in the same one of its folders."""
    layer = {name: height for height, names in enumerate(LAYERS[file.parts[0]]) for name in names}
    own, other = (path.parts[1] if len(path.parts) > 2 or path.name in layer else ""
                  for path in (file, included))
    return own in layer and other in layer and (own == other or layer[other] < layer[own])


def upward_includes(files: list[Path]) -> str:
    complaints = ""
    for file in files:
        own = file.parts[1]
        for number, line in enumerate(file.read_text().splitlines(), 1):
            found = re.match(r'\s*#\s*include\s*["<](([\w.]+)/[^">]+)', line)
            if found and found[2] == own and own in LAYERS:
                if not may_include_within(file.relative_to("src"), Path(found[1])):
                    complaints += f"{file}:{number}: {file.parent} may not include {found[1]}\n"
            if not found or found[2] == own or found[2] not in {*MAY_INCLUDE, ".."}:
                continue
            allowed = MAY_INCLUDE.get(own, set())
            if found[2] not in allowed and not ("layout" in allowed and found[1].endswith("/layout.h")):
                complaints += f"{file}:{number}: src/{own} may not include {found[1]}\n"
    return complaints


def long_files(files: list[Path]) -> str:
    lengths = {file: len(file.read_text().splitlines()) for file in files}
    return "".join(f"{file}: {lines} lines; split it to stay within {MAX_LINES}\n"
                   for file, lines in lengths.items() if lines > MAX_LINES)


def write_database() -> None:
    """Has CMake say how clang compiles each file, and keeps one command a file."""
    complaints = tool("cmake", "-S", ROOT, "-B", CONFIGURED, "-DGLASSHEAP_TESTS=ON",
                      "-DCMAKE_C_COMPILER=clang-19", "-DCMAKE_CXX_COMPILER=clang++-19")
    if complaints:
        sys.exit(complaints)
    commands = json.loads((CONFIGURED / "compile_commands.json").read_text())
    first = {command["file"]: command for command in reversed(commands)}
    (DATABASE / "compile_commands.json").write_text(json.dumps(list(first.values())))


def clang_tidy(file: Path) -> str:
    flags = SOURCE_WARNINGS if file.parts[0] == "src" else []
    return tool("clang-tidy-19", "--quiet", "-p", DATABASE, *(f"--extra-arg={flag}" for flag in flags), file)


def is_shell_script(file: Path) -> bool:
    with file.open("rb") as stream:
        return file.suffix in (".sh", ".bash") or bool(re.match(rb"#!.*\b(ba)?sh\b", stream.readline()))


def checks_for(files: list[Path]) -> Iterator[Check]:
    code = [file for file in files if file.suffix in (".c", ".h", ".cc", ".cpp")]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if file.parts[0] != "tests"]
    shell = [file for file in files if is_shell_script(file)]
    units = [file for file in code if file.suffix != ".h"]

    yield partial(long_files, code + python + [file for file in files if file.suffix == ".ts"])
    yield partial(upward_includes, [file for file in code if file.parts[0] == "src"])
    for command, chosen in ((["clang-format-19", "--dry-run", "-Werror"], code), (["flake8"], python),
                            (["mypy"], typed), (["shellcheck"], shell)):
        if chosen:
            yield partial(tool, *command, *chosen)
    web = any(file.parts[0] == "web" for file in files)
    if units or web:
        write_database()
    if web:
        yield partial(tool, "cmake", "--build", CONFIGURED, "--target", "web_lint")
    # The slowest first, so that the cores finish together.
    for file in sorted(units, key=lambda unit: (unit.suffix == ".c", -unit.stat().st_size)):
        yield partial(clang_tidy, file)


def project_files(paths: list[Path]) -> list[Path]:
    names = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths], text=True)
    return [Path(name) for name in sorted(set(names.split("\0"))) if Path(name).is_file()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files and folders (default: all)")
    paths = [path.resolve() for path in parser.parse_args().paths]
    for path in paths:
        if not path.exists():
            parser.error(f"{path} does not exist")
    os.chdir(ROOT)
    files = project_files(paths)
    failures = 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        jobs = [pool.submit(check) for check in checks_for(files)]
        for complaints in (job.result() for job in jobs):
            print(complaints, end="", flush=True)
            failures += bool(complaints)
    print(f"lint: {len(files)} files, {failures} failed checks")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
