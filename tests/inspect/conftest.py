"""Starts known_memory, gives it commands and reads it with `glassheap report`."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


class Target:
    wait_for = staticmethod(wait_for)

    def __init__(self, command, environment, folder, reader):
        self.reader = reader
        self.log = folder / f"stderr-{time.monotonic_ns()}"
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=environment, cwd=folder, stdin=subprocess.PIPE,
                                            stdout=subprocess.PIPE, stderr=log, start_new_session=True)
        self.answer()

    def answer(self):
        words = self.process.stdout.readline().split()
        assert words, self.log.read_text()
        self.pid, *numbers = map(int, words)
        return numbers

    def do(self, name, first=0, second=0):
        os.write(self.process.stdin.fileno(), f"{name} {first} {second}\n".encode())
        return self.answer()

    def printed_by(self, *command):
        before = self.log.stat().st_size
        self.do(*command)
        return self.log.read_bytes()[before:].decode()

    def run_report(self, *flags):
        return subprocess.run([*self.reader, "report", str(self.pid), *flags], capture_output=True, text=True)

    def busy_report(self):
        result = self.run_report("--json")
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert sum(part or 0 for part in report["rss"]["parts"].values()) == report["rss"]["total"]
        return report

    def is_idle(self):
        tasks = Path(f"/proc/{self.pid}/task").glob("*/stat")
        return all(task.read_text().rpartition(") ")[2][0] in "STZ" for task in tasks)

    def report(self):
        """The report on an idle target, whose parts must add up to the kernel's own total. The kernel
        may move or reclaim one of its pages just then, so a report that differs is made once more."""
        for _ in range(2):
            wait_for(self.is_idle)
            report = self.busy_report()
            figures = report["rss"]["total"], report["rss"]["skew_bytes"]
            if figures == (expected := (self.kernel_rss(), 0)):
                break
        assert figures == expected
        return report

    def kernel_rss(self):
        task = max(Path(f"/proc/{self.pid}/task").iterdir(), key=lambda task: task.name != str(self.pid))
        return int(re.search(r"^Rss: +(\d+)", (task / "smaps_rollup").read_text(), re.M)[1]) * 1024

    def parts(self):
        return self.report()["rss"]["parts"]

    def growth(self, *command):
        before = self.parts()
        self.do(*command)
        return {name: bytes_now - before[name] for name, bytes_now in self.parts().items()
                if bytes_now is not None}

    def end(self):
        self.process.stdin.close()
        return self.process.wait(60)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


@pytest.fixture
def start(glassheap, program, preloaded, tmp_path):
    """Starts a target. With `options` None it runs without the library."""
    targets = []

    def start_one(options="", command=None, reader=(), **more):
        environment = dict(os.environ) if options is None else preloaded(f"allow_inspect=1:{options}", **more)
        command = command or [program("known_memory")]
        targets.append(Target(command, environment, tmp_path, [*reader, glassheap]))
        return targets[-1]

    yield start_one
    for target in targets:
        target.kill()


@pytest.fixture(params=["this kernel", "an older kernel"])
def reader(request, program):
    return [] if request.param == "this kernel" else [program("older_kernel")]
