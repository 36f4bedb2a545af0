"""Starts cored.c, and makes both kinds of core of it."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest


def allow_cores():
    limit = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))


def need_kernel_cores():
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if not pattern.startswith("core") or "/" in pattern:
        pytest.skip(f"core_pattern is {pattern!r}, which writes no core beside the program")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("the hard limit on the size of cores is not unlimited")


class Subject:
    def __init__(self, process, folder):
        self.process, self.pid, self.folder = process, process.pid, folder
        self.noted = [int(word) for word in process.stdout.readline().split()[1:]]

    def filter(self, bits):
        Path(f"/proc/{self.pid}/coredump_filter").write_text(hex(bits))

    def source(self, kind):
        """What names it to the command. The kernel's core ends the process."""
        if kind == "live":
            return self.pid
        path = self.folder / f"{kind}.{self.pid}"
        if kind == "gcore":
            if not shutil.which("gcore"):
                pytest.skip("gcore is not installed")
            subprocess.run(["gcore", "-o", self.folder / kind, str(self.pid)], check=True,
                           capture_output=True, timeout=120)
            return path
        need_kernel_cores()
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(120)
        [written] = [file for file in self.folder.glob("core*") if not file.name.startswith("cored")]
        return written.rename(path)


class Tools:
    def __init__(self, glassheap, program, preloaded, folder):
        self.glassheap, self.program, self.preloaded, self.folder = glassheap, program, preloaded, folder

    @contextlib.contextmanager
    def start(self, *steps, options="", program="cored", **environment):
        def prepare():
            allow_cores()
            signal.signal(signal.SIGQUIT, signal.SIG_DFL)
        path = program if os.sep in str(program) else self.program(program)
        with subprocess.Popen([path, *steps], env=self.preloaded("allow_inspect=1:" + options, **environment),
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, cwd=self.folder,
                              preexec_fn=prepare) as process:
            try:
                yield Subject(process, self.folder)
            finally:
                process.kill()

    def core(self, kind, *steps, **keywords):
        with self.start(*steps, **keywords) as subject:
            self.noted = subject.noted
            return subject.source(kind)

    def call(self, *arguments, status=0, **environment):
        done = subprocess.run([self.glassheap, *map(str, arguments)], stdin=subprocess.DEVNULL,
                              env={**os.environ, **environment}, capture_output=True, encoding="utf-8",
                              timeout=120, cwd=self.folder)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def text(self, *arguments, **keywords):
        return " ".join(self.call(*arguments, **keywords).stdout.split())

    def json(self, *arguments, **keywords):
        return json.loads(self.call(*arguments, "--json", **keywords).stdout)


@pytest.fixture
def tools(glassheap, program, preloaded, tmp_path):
    yield Tools(glassheap, program, preloaded, tmp_path)
    shutil.rmtree(tmp_path)


@pytest.fixture(params=["kernel", "gcore"])
def kind(request):
    return request.param
