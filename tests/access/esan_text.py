"""Runs an instrumented program and reads its reports as a script of ESan's users would."""

import os
import re
import subprocess
from dataclasses import dataclass, field

MIB_LINES = 16384
# A test program's own stack and globals.
FEW_LINES = 60


@dataclass
class Report:
    pid: int = 0
    total: int = 0
    samples: int = None
    periods: list = field(default_factory=list)
    series: list = field(default_factory=list)
    wrapped: list = field(default_factory=list)


def run(*command, status=0, **environment):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300,
                          env={**os.environ, **environment})
    assert done.returncode == status, done.stderr
    return done


def reports_in(text):
    reports, report = [], Report()
    for line in text.splitlines():
        if found := re.fullmatch(r"==\d+== Total number of samples: (\d+)", line):
            report.samples = int(found[1])
        elif found := re.fullmatch(r"==\d+== Samples array #(\d) at period (\d+ \w+)", line):
            assert int(found[1]) == len(report.series)
            report.periods.append(found[2])
            report.series.append([])
            report.wrapped.append(False)
        elif re.match(r"==\d+== \(wrapped", line):
            report.wrapped[-1] = True
        elif found := re.fullmatch(r"==\d+==# *\d+: +\d+ (?:MB|KB|Bytes) \( *(\d+) cache lines\)", line):
            report.series[-1].append(int(found[1]))
        elif found := re.fullmatch(r"==(\d+)== EfficiencySanitizer: the total working set size: "
                                   r"\d+ (?:MB|KB|Bytes) \((\d+) cache lines\)", line):
            report.pid, report.total = int(found[1]), int(found[2])
            reports.append(report)
            report = Report()
    return reports
