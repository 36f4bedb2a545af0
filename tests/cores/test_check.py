"""glassheap check"""

import os
import platform
import signal
import subprocess
import time
from pathlib import Path

import pytest

STRICT = "hardening=strict:guard_bytes=0"
SIZES = [1, 40, 1000, 5000, 60000, 100000, 300000, (5 << 20) + 3, (70 << 20) + 5]
SOURCES = pytest.mark.parametrize("source", ["live", "kernel", "gcore"])
MODES = pytest.mark.parametrize("options", ["", STRICT])


def found(report):
    return {(block["kind"], block["address"]) for block in report["damaged"]}


@SOURCES
@MODES
def test_each_overflow_is_found_and_no_other(tools, source, options):
    sizes = SIZES if source == "live" else SIZES[:-1]
    steps = [f"{step}={size}" for step in ("overflow", "block") for size in sizes]
    with tools.start("hoard", *steps, "overflow_zeroes=24", options=options + ":sample_bytes=1") as subject:
        operand = subject.source(source)
        report, text = tools.json("check", operand, status=1), tools.text("check", operand, status=1)
    assert {(block["address"], block["size"], block["kind"]) for block in report["damaged"]} == {
        (address, size, "overflow")
        for address, size in [*zip(subject.noted, sizes), (subject.noted[-1], 24)]}
    assert all(block["site_name"].startswith("overflow") for block in report["damaged"])
    assert report["check"]["checked_blocks"] == report["heap"]["live_blocks"]
    assert "allocated in overflow (cored.c:" in text
    assert "SEC" not in text + str(report) and "534543" not in text and "434553" not in text


@SOURCES
@pytest.mark.parametrize("options", ["", "hardening=strict", "quarantine_size_kb=64"])
def test_a_sound_heap_passes(tools, source, options):
    steps = ["hoard", "sleepers=2", "block=0", *(f"block={size}" for size in SIZES[:-1])]
    with tools.start(*steps, options=options) as subject:
        report = tools.json("check", subject.source(source))
    assert report["damaged"] == [] and report["check"]["checked_blocks"] >= 2008


@SOURCES
def test_strict_mode_finds_writes_to_freed_blocks(tools, source):
    steps = ["write_much_later=2000", "write_after_free=32", "write_after_free=9000", "overflow_eighth=16"]
    with tools.start(*steps, options=STRICT) as subject:
        report = tools.json("check", subject.source(source), status=1)
    assert found(report) == {*(("write_after_free", address) for address in subject.noted[:3]),
                             ("overflow", subject.noted[3])}


def test_the_margin_of_a_guarded_block_is_checked(tools):
    with tools.start("overflow_by_kernel=41", "block=41", options="guard_bytes=1") as subject:
        [block] = tools.json("check", subject.pid, status=1)["damaged"]
    assert (block["address"], block["size"]) == (subject.noted[0], 41)
    assert block["site_name"].startswith("overflow")


def test_a_long_overflow_is_traced_to_its_block(tools):
    with tools.start("overrun=40", options="sample_bytes=1") as subject:
        damaged = tools.json("check", subject.pid, status=1)["damaged"]
        text = tools.text("check", subject.pid, status=1)
    row = subject.noted
    assert [block["address"] for block in damaged] == row[:3]
    assert [block["culprit"]["address"] for block in damaged] == [row[0]] * 3
    assert [block["after"]["address"] for block in damaged] == row[1:]
    assert damaged[1]["before"] == damaged[1]["culprit"] and damaged[1]["before"]["size"] == 40
    assert f"probably by the overflow of a 40-byte block at {row[0]:#x}, allocated in make_row" in text


def test_the_block_that_ended_a_process_is_in_its_core(tools):
    report = tools.json("check", tools.core("kernel", "overflow_and_free=40"), status=1)
    assert [block["size"] for block in report["damaged"]] == [40]
    assert report["core"]["signal"] == signal.SIGABRT


def test_a_protected_block_can_be_checked(tools):
    with tools.start("protected_block=200000") as subject:
        assert tools.json("check", subject.pid)["damaged"] == []


def states(pid):
    files = Path(f"/proc/{pid}/task").glob("*/stat")
    return {file.read_text().rpartition(")")[2].split()[0] for file in files}


def stop(subject):
    subject.process.send_signal(signal.SIGSTOP)
    while states(subject.pid) != {"T"}:
        time.sleep(0.005)


@pytest.mark.parametrize("options", ["", "hardening=strict"])
def test_a_busy_process_raises_no_false_alarm(tools, options):
    with tools.start("busy=4", options=options) as subject:
        for _ in range(8):
            assert tools.json("check", subject.pid)["damaged"] == []
        for _ in range(15):
            stop(subject)
            assert tools.json("check", subject.pid)["damaged"] == []
            assert states(subject.pid) <= {"T", "R"} and subject.process.poll() is None
            subject.process.send_signal(signal.SIGCONT)
            time.sleep(0.01)


@MODES
def test_nor_does_its_core(tools, options):
    for _ in range(4):
        assert tools.json("check", tools.core("kernel", "busy=4", "hoard", options=options))["damaged"] == []


@SOURCES
def test_nor_do_threads_that_wait_in_a_signal_handler(tools, source):
    with tools.start("overflow_zeroes=200", "suspended=80") as subject:
        report = tools.json("check", subject.source(source), status=1)
    assert found(report) == {("overflow", subject.noted[0])}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only these registers show a system call")
def test_a_system_call_of_a_static_program_excuses_no_block(tools, kind):
    with tools.start("overflow_and_read=40", program="cored_static", LD_PRELOAD="") as subject:
        while states(subject.pid) != {"S"}:
            time.sleep(0.005)
        report = tools.json("check", subject.source(kind), status=1)
    assert found(report) == {("overflow", subject.noted[0])}


def test_damage_is_found_among_busy_threads(tools):
    with tools.start("overflow_zeroes=20000", "overflow=100000", "busy=4") as subject:
        expected = {("overflow", address) for address in subject.noted}
        assert found(tools.json("check", subject.pid, status=1)) == expected
        stop(subject)
        assert found(tools.json("check", subject.pid, status=1)) == expected


def test_a_missing_canary_is_not_a_damaged_one(tools, kind):
    core = tools.core(kind, "hoard", "undumped_block=81920")
    assert tools.json("check", core, status=2)["damaged"] is None
    assert "1 block could not be read, because the program kept it out" in tools.text("check", core, status=2)


def test_what_cannot_be_checked(tools):
    with tools.start(LD_PRELOAD="") as subject:
        assert "does not use glassheap" in tools.call("check", subject.pid, status=2).stderr
        assert tools.json("check", subject.pid, status=2)["damaged"] is None
    with subprocess.Popen(["true"]) as ended:
        pass
    tools.call("check", ended.pid, status=2)
    assert "No such file" in tools.call("check", "absent", status=2).stderr
    assert "not a core file" in tools.call("check", __file__, status=2).stderr
    assert "not a core file" in tools.call("check", tools.glassheap, status=2).stderr


def test_a_program_that_is_being_loaded_is_not_said_to_lack_the_library(tools, tmp_path):
    os.mkfifo(tmp_path / "slow.so")
    with subprocess.Popen(["/bin/true"], env={"LD_PRELOAD": str(tmp_path / "slow.so")}) as loading:
        try:
            assert "still starting" in tools.call("check", loading.pid, status=2).stderr
        finally:
            loading.kill()
