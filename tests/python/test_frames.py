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


def test_the_top_levels_of_two_files_stay_apart(python, glassheap, tmp_path):
    (tmp_path / "first.py").write_text("kept = b'x' * (8 << 20)\n")
    (tmp_path / "second.py").write_text("import first\nkept = b'y' * (24 << 20)\n")
    (tmp_path / "empty.py").write_text("")

    def call(*arguments):
        return subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True, text=True).stdout

    for name in ("empty", "second"):
        call(glassheap, "run", "--sample-bytes", "1", "-o", name, "--", python, f"{name}.py")
    metrics = call(glassheap, "report", "second", "--prometheus")
    sizes = dict(re.findall(r'site_live_bytes.*function="<module> in (\w+).py"} (\d+)', metrics))
    assert int(sizes["first"]) >> 20 == 8 and int(sizes["second"]) >> 20 == 24
    changes = call(glassheap, "diff", "empty", "second")
    assert re.search(r"\+8.0 MiB.*first.py:1", changes) and re.search(r"\+24 MiB.*second.py:2", changes)
    call(glassheap, "report", "second", "--pprof", "heap.pb.gz")
    assert "<module> in first.py" in call("go", "tool", "pprof", "-top", "heap.pb.gz")
