"""Builds programs with `glassheap cc`, each once."""

import subprocess
from pathlib import Path

import pytest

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
