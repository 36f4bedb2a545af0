"""Builds programs with `glassheap cc`, each once."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from esan_text import run

HERE = Path(__file__).resolve().parent


@pytest.fixture(scope="session")
def instrument(glassheap, tmp_path_factory):
    """instrument("life.c", "--fields gcc -O2") gives the program's path."""
    built = {}

    def build(source, command):
        if (source, command) not in built:
            program = tmp_path_factory.mktemp("program") / Path(source).stem
            flags = [*command.split(), "-Wall", "-Wextra", "-Werror", "-pthread", "-D_GNU_SOURCE"]
            done = subprocess.run([glassheap, "cc", *flags, HERE / source, "-o", program],
                                  capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            built[source, command] = str(program)
        return built[source, command]

    return build


@pytest.fixture
def structs_of(glassheap, instrument, tmp_path):
    def record(source, compiler, *arguments, level="-O2"):
        recording = str(tmp_path / "advice.ghr")
        program = instrument(source, f"--fields {compiler} {level}")
        run(glassheap, "run", "--force", "-o", recording, "--", program, *arguments)
        report = json.loads(run(glassheap, "report", recording, "--json").stdout)
        return {struct["name"]: struct for struct in report["structs"]}

    return record


@pytest.fixture
def cachegrind(library, tmp_path):
    """Builds a plain program, and gives its output and its misses in the cache that the report names."""
    allocator = tmp_path / "allocator.so"
    run("strip", "--strip-debug", library, "-o", allocator)  # Valgrind 3.19 cannot read clang's DWARF 5

    def measure(source, compiler, cache, *arguments, flags=()):
        program = str(tmp_path / "plain")
        subprocess.run([compiler, "-O2", "-Wall", "-Werror", *flags, HERE / source, "-o", program],
                       check=True)
        done = run("valgrind", "--tool=cachegrind", "--cache-sim=yes", "--cachegrind-out-file=/dev/null",
                   f"--D1={cache['size']},{cache['ways']},{cache['line_size']}", "--LL=8388608,16,64",
                   program, *arguments, LD_PRELOAD=str(allocator))
        return done.stdout, int(re.search(r"D1 +misses: +([\d,]+)", done.stderr)[1].replace(",", ""))

    return measure


@pytest.fixture
def pasted(tmp_path):
    """Gives the flags with which a program takes the advised declarations."""
    def write(*structs):
        header = tmp_path / "declaration.h"
        header.write_text("".join(line + "\n" for struct in structs for line in struct["declaration"]))
        return [f'-DDECLARATION="{header}"']

    return write
