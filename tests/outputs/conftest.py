"""Fixtures for the commands that watch a running process."""

import os
import signal
import subprocess
from contextlib import suppress

import pytest


@pytest.fixture
def start():
    """Starts a process with pipes for its input and output, and ends it and its children with the test."""
    started = []

    def start_process(*command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        started.append(subprocess.Popen([str(word) for word in command], text=True, start_new_session=True,
                                        **options))
        return started[-1]

    yield start_process
    for process in started:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def cli(glassheap):
    """Runs the command to its end."""
    return lambda *arguments, **options: subprocess.run(
        [glassheap, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
