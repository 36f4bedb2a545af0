"""`glassheap wss`, on a program whose working set is known by construction."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile

import pytest

MIB = 1 << 20
EXPECTED = [4 * MIB, 8 * MIB, 0]
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def most_touched(report, addresses):
    """For each mapping, of all intervals: a busy machine may not run the program in some of them."""
    return [max(mapping["touched_bytes"] for interval in report["intervals"]
                for mapping in interval["mappings"] if mapping["start"] == address) for address in addresses]


@pytest.mark.parametrize("arguments", [[], ["main thread ends"]])
def test_reads_and_writes_are_counted_by_mapping(cli, start, program, arguments):
    target = start(program("outputs_toucher"), *arguments)
    addresses = target.stdout.readline().split()
    report = json.loads(cli("wss", target.pid, "--interval", "300 ms", "--count", "3", "--json").stdout)
    assert most_touched(report, addresses) == EXPECTED
    for interval in report["intervals"]:
        for figure in ["touched_bytes", "resident_bytes"]:
            assert interval[figure] == sum(mapping[figure] for mapping in interval["mappings"])
    touched = [interval["touched_bytes"] for interval in report["intervals"]]
    assert report["working_set"] == {"granularity": os.sysconf("SC_PAGESIZE"), "total_bytes": None,
                                     "series": [{"period_ms": 300, "bytes": touched, "wrapped": False}]}


def test_text_shows_the_busy_and_the_large_idle_mappings(cli, start, program):
    target = start(program("outputs_toucher"))
    read, written, idle = (address[2:] for address in target.stdout.readline().split())
    text = cli("wss", target.pid).stdout
    assert re.search(rf"8.0 MiB +16 MiB +50% +0*{written}.*\n +4.0 MiB +16 MiB +25% +0*{read}", text)
    assert re.search(rf" 0 B +16 MiB +0% +0*{idle}", text)


@pytest.mark.parametrize("cumulative", [False, True])
def test_only_a_cumulative_run_remembers_earlier_intervals(glassheap, start, program, cumulative):
    target = start(program("outputs_toucher"))
    target.stdout.readline()
    wss = start(glassheap, "wss", target.pid, "--interval=100ms", "--count=0", *["--cumulative"] * cumulative)
    lines = iter(wss.stdout)
    next(line for line in lines if re.match(r" +1[23] MiB", line))
    target.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, target.pid, os.WSTOPPED)
    if cumulative:
        assert all(re.match(r" +1[23] MiB", next(lines)) for _ in range(5))
    else:
        next(line for line in lines if not re.match(r" +[\d.]+ MiB", line))
    wss.send_signal(signal.SIGINT)
    assert "By mapping" in wss.stdout.read() and wss.wait() == 0


def test_soft_dirty_bits_are_not_cleared_and_the_price_is_said(cli, start, program):
    target = start(program("outputs_toucher"))
    target.stdout.readline()
    kernel = {**os.environ, "LD_PRELOAD": program("outputs_soft_dirty_kernel.so"),
              "ASAN_OPTIONS": "verify_asan_link_order=0"}
    assert "go uncounted" in cli("wss", target.pid, "--interval=20ms", env=kernel).stdout
    report = json.loads(cli("wss", target.pid, "--interval=20ms", "--json", env=kernel).stdout)
    assert report["tlb_flushed"] is False


def test_the_json_is_complete_when_the_process_ends(glassheap, start, program):
    target = start(program("outputs_toucher"))
    wss = start(glassheap, "wss", target.pid, "--interval=20ms", "--count=0", "--json",
                stderr=subprocess.PIPE)
    first = wss.stdout.read(1)
    target.kill()
    assert json.loads(first + wss.stdout.read())["pid"] == target.pid
    assert wss.wait() == 0 and "has ended" in wss.stderr.read()


def test_a_process_that_has_ended_is_refused(cli, start):
    target = start("true")
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    result = cli("wss", target.pid, "--json")
    assert (result.returncode, result.stdout) == (1, "") and "ended" in result.stderr


@pytest.mark.skipif(os.getuid() != 0, reason="the other tests are then run without root")
def test_without_root(glassheap, start, program):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        command = shutil.copy(glassheap, folder)
        own = start(shutil.copy(program("outputs_toucher"), folder), **NOBODY)
        addresses = own.stdout.readline().split()
        wss = start(command, "wss", own.pid, "--interval=300ms", "--count=3", "--json", **NOBODY)
        assert most_touched(json.load(wss.stdout), addresses) == EXPECTED
        refused = start(command, "wss", start("sleep", 600).pid, stderr=subprocess.PIPE, **NOBODY)
        assert "no permission" in refused.stderr.read() and refused.wait() == 1
