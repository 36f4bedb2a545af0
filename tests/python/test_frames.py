"""Python's frames, on the system's own Python: a static, stripped program."""

import re
import subprocess

import pytest
from each_python import *  # noqa: F401,F403


@pytest.fixture
def python():
    return "/usr/bin/python3"


def test_the_demo_names_its_own_lines(root, glassheap, tmp_path):
    (tmp_path / "glassheap").symlink_to(glassheap)
    summary = subprocess.check_output([root / "scripts/demo", tmp_path], stderr=subprocess.STDOUT, text=True)
    lines = (root / "scripts/demo_job.py").read_text().splitlines()
    named = {name: lines[int(line) - 1] for name, line in re.findall(r"(\S+) \(demo_job.py:(\d+)\)", summary)}
    assert "ast.parse" in named["parse"] and "executemany" in named["add_uses"]
