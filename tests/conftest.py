"""Fixtures that find what the build made."""

import os
import resource
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

# Many tests make a program abort. The one that wants a core file raises this limit again.
resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
# Some distributions set this for every shell.
os.environ.pop("DEBUGINFOD_URLS", None)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return Path(os.environ.get("GLASSHEAP_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def glassheap(build):
    return str(build / "glassheap")


@pytest.fixture(scope="session")
def library(build):
    return str(build / "libglassheap.so")


@pytest.fixture(scope="session")
def program(build):
    """The path of a program that gh_add_program built."""
    return lambda name: str(build / "tests" / "bin" / name)


@pytest.fixture(scope="session")
def preloaded(library):
    """An environment that preloads the library, with the given GLASSHEAP_OPTIONS."""
    return lambda options="", **more: {
        **os.environ, "LD_PRELOAD": library, "GLASSHEAP_OPTIONS": options, **more}


@pytest.fixture(scope="session")
def scenario(program, preloaded):
    """Runs a scenario (scenario.h) on the library. `options` are its options, and other keywords are set in
    the environment: LD_PRELOAD="" gives glibc."""
    def run(name, *arguments, options="", prefix=(), **environment):
        return subprocess.run([*prefix, program(name), *map(str, arguments)], text=True, errors="replace",
                              env=preloaded(options, **environment), capture_output=True, timeout=600)
    return run


@pytest.fixture(scope="session")
def passes(scenario):
    """The same, for a scenario that must succeed and write nothing to standard error. Gives its output."""
    def run(*arguments, **keywords):
        done = scenario(*arguments, **keywords)
        if done.returncode != 0 or done.stderr:
            pytest.fail(f"{arguments} ended with status {done.returncode}: {done.stderr}")
        return done.stdout
    return run
