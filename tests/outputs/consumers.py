"""The real programs that read our exports, and a way to wait."""

import os
import re
import subprocess
import tempfile
import time

MIB = 1 << 20


def eventually(probe):
    """The first true result of `probe`."""
    deadline = time.monotonic() + 90
    while not (result := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def pprof(*arguments, check=True):
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(["go", "tool", "pprof", *map(str, arguments)], capture_output=True, text=True,
                                env={**os.environ, "PPROF_TMPDIR": folder}, timeout=600)
    assert result.returncode == 0 or not check, result.stderr
    return result.stdout if check else result.stderr


def pprof_top(source, *arguments):
    """The total, and each function's own and cumulative figure."""
    text = pprof("-top", "-unit=B", "-nodefraction=0", "-nodecount=10000", *arguments, source)
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B? +\S+% +(.+)$", text, re.M)
    total = int(re.search(r"of (\d+)B? total", text)[1])
    return total, {name: (int(own), int(cumulative)) for own, cumulative, name in rows}


class Metrics:
    """Prometheus's text format, which promtool must pass without a remark."""

    def __init__(self, text):
        check = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True)
        assert (check.returncode, check.stdout + check.stderr) == (0, "")
        rows = re.findall(r"^glassheap_(\w+)(?:\{(.*)\})? (\S+)$", text, re.M)
        assert len({row[:2] for row in rows}) == len(rows), "a series is there twice"
        self.series = [(name, dict(re.findall(r'(\w+)="((?:\\.|[^"\\])*)"', labels)), float(value))
                       for name, labels, value in rows]

    def values(self, wanted, **labels):
        return [value for name, present, value in self.series
                if name == wanted and all(present.get(key) == str(text) for key, text in labels.items())]
