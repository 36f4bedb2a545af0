import re
import subprocess

import pytest


@pytest.fixture(scope="session")
def stacks(program):
    """The program's frames in a report, as (function, line) under "access", "freed" and "allocated"."""
    def read(report):
        found, title = {}, "access"
        for line in report.splitlines():
            frame = re.match(r"  #\d+ (\S+)\+(0x\w+)", line)
            if frame and frame[1] == program("guarded"):
                found.setdefault(title, []).append(frame[2])
            elif not line.startswith(("  #", "glassheap: ")):
                event = re.match(r"The block was (\w+)", line)
                title = event[1] if event else line
        for title, offsets in found.items():
            command = ["addr2line", "-fis", "-e", program("guarded"), *offsets]
            lines = subprocess.check_output(command, text=True)
            found[title] = [(name, int(number)) for name, number in re.findall(r"(\S+)\n\S+:(\d+)", lines)]
        return found
    return read
