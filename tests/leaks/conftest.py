import contextlib
import json
import subprocess

import pytest


@pytest.fixture
def started(preloaded):
    """Runs a command on the library, from its "ready" to the end of its input and then `status`."""
    @contextlib.contextmanager
    def start(*command, options="", status=0, **keywords):
        with subprocess.Popen(list(map(str, command)), env=preloaded("allow_inspect=1," + options), bufsize=0,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, **keywords) as process:
            try:
                assert process.stdout.readline() == b"ready\n"
                yield process
                process.stdin.close()
                assert process.wait(60) == status
            finally:
                process.kill()
    return start


@pytest.fixture
def leaks(glassheap):
    return lambda *arguments: subprocess.run([glassheap, "leaks", *map(str, arguments)], text=True,
                                             capture_output=True, timeout=120)


@pytest.fixture
def scan(leaks):
    def run(subject):
        done = leaks(subject, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
    return run
