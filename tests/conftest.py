"""Fixtures that find what the build made."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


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
