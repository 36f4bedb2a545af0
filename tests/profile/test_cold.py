"""`glassheap run --cold`, on a program whose hot and cold blocks would share pages."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
# function: (cold share, tolerance). With 150 watched blocks, 0.22 is over five standard deviations.
EXPECTED = {"make_hot": (0, 0), "make_cold": (1, 0), "make_half_cold": (0.5, 0.22),
            "make_table": (0.75, 0.01), "grow_log": (1, 0)}
NOBODY = 65534


def shares(report):
    """A recording that is still being written may not have every site's frames yet."""
    return {site["frames"][0]["function"]: site["cold_bytes"] / site["live_bytes"]
            for site in report["sites"] or []
            if site["frames"] and site["live_bytes"] and site.get("cold_bytes") is not None}


@contextmanager
def running(glassheap, folder, options, command, **more):
    recording = folder / "cold.db"
    words = [glassheap, "run", "--cold", "--cold-after", "1s", "-o", recording, *options, "--", *command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, cwd=folder, **more) as process:
        yield recording
    assert process.returncode == 0


def wait_for(glassheap, recording, expected, moment="end", **more):
    """Blocks go cold one after the other, so the figures are right only after a while."""
    deadline = time.monotonic() + 60
    while True:
        result = subprocess.run([glassheap, "report", recording, "--at", moment, "--json"],
                                capture_output=True, **more)
        report = json.loads(result.stdout) if result.returncode == 0 else {"sites": []}
        found = shares(report)
        if all(abs(found.get(name, 9) - share) <= slack + 1e-6 for name, (share, slack) in expected.items()):
            return report
        assert time.monotonic() < deadline, (found, result.stderr)
        time.sleep(0.4)


def test_the_default_report_blames_the_cold_site(glassheap, program, tmp_path):
    with running(glassheap, tmp_path, [], [program("profile_cold"), "500000", "200"]) as recording:
        wait_for(glassheap, recording, EXPECTED)
        wait_for(glassheap, recording, {"make_hot": (0, 0), "make_cold": (1, 0)}, "peak")
    text = subprocess.run([glassheap, "report", recording], check=True, capture_output=True, text=True).stdout
    findings = [line for line in text.splitlines() if "not touched" in line]
    assert any("make_cold" in line for line in findings) and not any("make_hot" in line for line in findings)


def test_mappings_stay_bounded_when_every_block_is_sampled(glassheap, program, tmp_path):
    command = [program("profile_cold"), "40000", "200"]
    with running(glassheap, tmp_path, ["--sample-bytes", "1"], command) as recording:
        report = wait_for(glassheap, recording, EXPECTED)
        assert Path(f"/proc/{report['pid']}/maps").read_text().count("\n") < 9000


def test_an_ordinary_user(glassheap, library, program):
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours, _, cold = (shutil.copy(file, folder) for file in (glassheap, library, program("profile_cold")))
        if user:
            os.chown(folder, NOBODY, NOBODY)
        with running(ours, folder, ["--sample-bytes", "32k"], [cold, "1000", "10000"], **user) as recording:
            wait_for(ours, recording, EXPECTED, **user)


def test_an_instrumented_build(glassheap, root, tmp_path):
    subprocess.run([glassheap, "cc", "gcc", "-O2", "-g", f"-I{root}/tests", HERE / "cold.c", "-o",
                    tmp_path / "cold"], check=True)
    with running(glassheap, tmp_path, ["--sample-bytes", "32k"], ["./cold", "50000", "200"]) as recording:
        wait_for(glassheap, recording, {**EXPECTED, "make_table": (0, 0)})
