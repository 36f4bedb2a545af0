"""Kernels that lack a file of /proc/PID, as gVisor lacks pagemap. The reader gets a mount namespace of its
own, in which the target's folder has all the others."""

import json
import os
import signal
import subprocess

import pytest

MIB = 1 << 20
HIDE = """pid=$1 file=$2 folder=$3; shift 3
mkdir -p "$folder/real" "$folder/fake"
mount --bind "/proc/$pid" "$folder/real"
ln -sfn "$folder"/real/* "$folder/fake"
rm "$folder/fake/$file"
mount --bind "$folder/fake" "/proc/$pid"
exec "$@"
"""


@pytest.fixture
def without(start, glassheap, tmp_path):
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")

    def start_without(file):
        target = start("sample_bytes=1")
        target.do("written", 1000, 16000)
        target.do("written", 8 * MIB, 2)
        whole = target.report()
        target.reader = ["unshare", "--mount", "sh", "-ec", HIDE, "sh", str(target.pid), file, tmp_path,
                         glassheap]
        return target, whole
    return start_without


def live_bytes(report):
    return sum(site["live_bytes"] for site in report["sites"])


def test_without_pagemap_all_but_the_split_of_the_heap_is_known(without):
    target, whole = without("pagemap")
    result = target.run_report("--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (whole["no_pagemap"], report["no_pagemap"], report["problem"]) == (False, True, None)
    assert report["rss"]["total"] == pytest.approx(whole["rss"]["total"], abs=MIB / 4)
    assert report["rss"]["skew_bytes"] == 0
    assert live_bytes(report) == live_bytes(whole) >= 16000 * 1000 + 16 * MIB
    for part, size in report["rss"]["parts"].items():
        if part in ("heap_live", "heap_rounding", "heap_pinned", "heap_retained"):
            assert size is None
        else:
            assert size == pytest.approx(whole["rss"]["parts"][part], abs=MIB), part
    text = target.run_report().stdout
    assert "no /proc/PID/pagemap" in text and "written" in text


def test_a_recording_without_pagemap_has_sites_and_the_cause(without, glassheap, tmp_path):
    target, whole = without("pagemap")

    def recorded():
        done = subprocess.run([glassheap, "report", tmp_path / "recording", "--json"], capture_output=True)
        return done.returncode == 0 and json.loads(done.stdout)

    command = [*target.reader, "record", str(target.pid), "-o", tmp_path / "recording"]
    with subprocess.Popen(command) as record:
        try:
            target.wait_for(recorded)
        finally:
            record.send_signal(signal.SIGINT)
    assert recorded()["no_pagemap"] and live_bytes(recorded()) == live_bytes(whole)


def test_a_live_process_without_smaps_has_not_ended(without):
    result = without("smaps")[0].run_report()
    assert result.returncode != 0 and "smaps" in result.stderr and "ended" not in result.stderr
