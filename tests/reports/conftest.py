"""Runs the command, and the programs that it looks at."""

import contextlib
import json
import subprocess

import pytest


class Cli:
    def __init__(self, glassheap, preloaded, folder):
        self.glassheap, self.preloaded, self.folder = glassheap, preloaded, folder

    def call(self, *arguments, status=0, env=None):
        done = subprocess.run([self.glassheap, *map(str, arguments)], stdin=subprocess.DEVNULL, env=env,
                              capture_output=True, encoding="utf-8", timeout=120, cwd=self.folder)
        assert done.returncode == status, done.stderr
        return done

    def text(self, *arguments, env=None):
        return self.call(*arguments, env=env).stdout

    def json(self, *arguments, env=None):
        return json.loads(self.text(*arguments, "--json", env=env))

    def record(self, name, *command, sample_bytes="512k"):
        self.summary = self.call("run", "-o", name, "--sample-bytes", sample_bytes, "--", *command).stderr
        return self.folder / name

    @contextlib.contextmanager
    def live(self, *command, options="sample_bytes=1"):
        """The PID of a preloaded program, once it has printed a line."""
        with subprocess.Popen(list(map(str, command)), env=self.preloaded("allow_inspect=1:" + options),
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self.folder) as process:
            try:
                assert process.stdout.readline()
                yield process.pid
            finally:
                process.kill()

    def shell(self, script):
        subprocess.run(["sh", "-ec", script], cwd=self.folder, check=True, timeout=300)

    @staticmethod
    def own_function(site):
        return site["frames"][site["own_frame"]]["function"] if site["frames"] else None

    def site(self, report, function):
        [site] = [site for site in report["sites"] if self.own_function(site) == function]
        return site


@pytest.fixture
def cli(glassheap, preloaded, tmp_path):
    return Cli(glassheap, preloaded, tmp_path)


@pytest.fixture(scope="module")
def module_cli(glassheap, preloaded, tmp_path_factory):
    return Cli(glassheap, preloaded, tmp_path_factory.mktemp("reports"))
