"""Other projects' own tests, on the library. They take minutes, so `make test-long` runs them."""

import re
import signal
import subprocess

import pytest

CPYTHON_TESTS = ["test_thread", "test_threading", "test_threading_local", "test_threadedtempfile",
                 "test_fork1", "test_wait4", "test_subprocess", "test_ctypes", "test_mmap", "test_asyncio"]

MODES = ["", "hardening=strict"]


def output_of(command, folder, environment):
    done = subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=3600,
                          # A shell's background job ignores SIGINT, and CPython's tests need it.
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    assert done.returncode == 0 and "glassheap:" not in done.stdout, done.stdout
    return done.stdout


@pytest.mark.parametrize("options, allocator", [*((mode, "malloc") for mode in MODES),
                                                ("sample_bytes=1", "malloc"), ("sample_bytes=1", "pymalloc")])
@pytest.mark.parametrize("name", CPYTHON_TESTS)
def test_cpython(preloaded, tmp_path, name, options, allocator):
    output = output_of(["/usr/bin/python3", "-m", "test", "-W", name], tmp_path,
                       preloaded(options, PYTHONMALLOC=allocator))
    # Newer versions count each file of test_asyncio as a test.
    assert re.search(r"1 test OK|\d+ tests OK" if name == "test_asyncio" else "1 test OK", output)


@pytest.mark.parametrize("options", MODES)
@pytest.mark.parametrize("largest", ["1k", "64k", "8m"])
def test_stress_ng(for_stress_ng, tmp_path, largest, options):
    output = output_of(["stress-ng", "--malloc", "2", "--malloc-pthreads", "4", "--malloc-bytes", largest,
                        "--malloc-max", "200" if largest == "8m" else "20000", "--malloc-touch", "--verify",
                        "--timeout", "10", "-v"], tmp_path, for_stress_ng(options))
    assert " successful run completed" in output and "child died" not in output
