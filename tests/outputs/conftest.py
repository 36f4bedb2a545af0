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
        # A child that has outlived it ends when this is closed.
        if process.stdout:
            process.stdout.close()


@pytest.fixture
def cli(glassheap):
    """Runs the command to its end."""
    return lambda *arguments, **options: subprocess.run(
        [glassheap, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)


@pytest.fixture
def subject(start, program, preloaded):
    """Starts subject.c on the library. `tell` on the result runs commands and gives the last answer."""
    def start_subject(*arguments, options="sample_bytes=1:allow_inspect=1"):
        process = start(program("outputs_subject"), *arguments, env=preloaded(options))

        def tell(*commands):
            for command in commands:
                print(command, file=process.stdin, flush=True)
                answer = int(process.stdout.readline())
            return answer

        process.tell = tell
        tell("")
        return process
    return start_subject


@pytest.fixture(scope="session")
def recording(glassheap, program, tmp_path_factory):
    """Every block of subject.c sampled, and each kind of allocation done once."""
    path = tmp_path_factory.mktemp("recording") / "subject.ghr"
    subprocess.run([glassheap, "run", "-o", path, "--sample-bytes", "1", "--", program("outputs_subject")],
                   input="grow\nfragment\nchurn\n", text=True, capture_output=True, check=True, timeout=120)
    return path
