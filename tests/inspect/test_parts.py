"""Each part of RSS, on a program whose memory is known by construction."""

import mmap
import os
import re
import signal
import subprocess

import pytest

KIB, MIB, PAGE = 1 << 10, 1 << 20, mmap.PAGESIZE
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
M_DECAY_TIME, M_PURGE_ALL = -100, -104
# What a command moves besides: code that it runs for the first time, a little stack, a few samples.
NOISE = 512 * KIB + 16 * PAGE


def assert_only(growth, **expected):
    for name, grown in growth.items():
        assert grown == pytest.approx(expected.get(name, 0), abs=NOISE), (name, growth)


def class_of(report, size):
    return next(one for one in report["heap"]["classes"] if one["size"] > size and one["live_blocks"])


@pytest.mark.parametrize("size, count", [(1, 100000), (100, 100000), (3000, 5000), (50000, 300)])
def test_slots_are_live_bytes_and_rounding(start, size, count):
    target = start()
    growth = target.growth("written", size, count)
    slot = class_of(target.report(), size)["size"]
    assert growth["heap_live"] == size * count
    if slot < PAGE:
        assert growth["heap_rounding"] == pytest.approx((slot - size) * count, abs=2 * PAGE)
    assert growth["heap_pinned"] < slot * count / 16
    assert 2 * count <= growth["heap_metadata"] < 4 * count + NOISE
    assert abs(growth["other_anonymous"]) < 64 * KIB


@pytest.mark.parametrize("size, count", [(MIB + 5, 20), (9 * MIB + 5, 3)])
def test_runs_and_large_blocks_are_live_bytes(start, reader, size, count):
    growth = start("huge_pages=0", reader=reader).growth("written", size, count)
    assert growth["heap_live"] == size * count
    assert_only(growth, heap_live=size * count)


@pytest.mark.parametrize("command", ["untouched", "only_read"])
@pytest.mark.parametrize("size, count", [(3 * MIB, 8), (64 * MIB, 4)])
def test_blocks_never_written_are_live_but_not_resident(start, reader, command, size, count):
    target = start(reader=reader)
    before = target.report()["heap"]
    assert_only(target.growth(command, size, count))
    heap = target.report()["heap"]
    assert heap["live_bytes"] - before["live_bytes"] == size * count
    assert heap["live_blocks"] - before["live_blocks"] == count


def test_survivors_pin_their_pages_and_their_site_is_charged(start, reader):
    target = start("sample_bytes=1", reader=reader)
    target.do("written", 240, 64000)
    target.do("thin", 16)
    target.do("dense", 1000, 8000)
    report = target.report()
    sparse = class_of(report, 240)
    assert sparse["live_blocks"] == 4000
    assert sparse["pinned_bytes"] == pytest.approx(60000 * sparse["size"], rel=0.1)
    sites = {site["frames"][0]["function"]: site for site in report["sites"] if site["frames"]}
    assert (sites["written"]["live_bytes"], sites["written"]["allocated_bytes"]) == (240 * 4000, 240 * 64000)
    assert sites["written"]["pinned_bytes"] == pytest.approx(sparse["pinned_bytes"], abs=1)
    assert sites["dense"]["pinned_bytes"] == pytest.approx(class_of(report, 1000)["pinned_bytes"], abs=1)
    assert report["rss"]["parts"]["profiler"] > 12000 * 24


def test_sampled_pinned_bytes_are_near_the_measured_ones(start):
    target = start("sample_bytes=16k")
    target.do("written", 240, 320000)
    target.do("thin", 16)
    report = target.report()
    top = max(report["sites"], key=lambda site: site["pinned_bytes"])
    assert top["frames"][0]["function"] == "written"
    assert top["pinned_bytes"] == pytest.approx(report["rss"]["parts"]["heap_pinned"], rel=0.01)


@pytest.mark.parametrize("size, count", [(1000, 24000), (MIB, 24), (8 * MIB, 3)])
def test_free_pages_are_retained_until_released(start, size, count):
    target = start("huge_pages=0")
    target.do("tune", M_DECAY_TIME, -1)
    target.do("written", size, count)
    target.do("thin")
    parts = target.parts()
    assert parts["heap_retained"] == pytest.approx(size * count, rel=0.06)
    assert parts["heap_live"] + parts["heap_pinned"] < NOISE
    target.do("tune", M_PURGE_ALL)
    assert target.parts()["heap_retained"] < NOISE


@pytest.mark.parametrize("options", ["", None])
@pytest.mark.parametrize("command, argument, part", [
    ("map_anonymous", 0, "other_anonymous"), ("map_anonymous", 1, "shared"),
    ("map_memfd", 0, "shared"), ("map_system_v", 0, "shared")])
def test_mappings_of_the_programs_own(start, options, command, argument, part):
    target = start(options)
    target.do("written", 8 * MIB, 1)
    assert_only(target.growth(command, 16 * MIB, argument), **{part: 16 * MIB})


def test_written_pages_of_a_private_file_mapping_are_anonymous(start, tmp_path):
    (tmp_path / "data").write_bytes(b"x" * 16 * MIB)
    assert_only(start().growth("map_file", 16 * MIB, 4 * MIB), files=12 * MIB, other_anonymous=4 * MIB)


@pytest.mark.parametrize("options", ["", None])
def test_stacks_of_threads_that_never_allocate(start, reader, options):
    target = start(options, reader=reader)
    growth = target.growth("stacks", MIB, 6)
    assert 6 * MIB <= growth.pop("stacks") <= 6 * (2 * MIB + NOISE)
    assert_only(growth)
    assert target.report()["threads"] == {"live": 7, "seen": 7}


@pytest.mark.skipif(KERNEL < (6, 15), reason="this kernel does not show guard markers")
@pytest.mark.parametrize("options", ["", None])
def test_stacks_whose_guards_are_markers(start, options):
    assert_only(start(options).growth("marked_stacks", MIB, 6), stacks=6 * MIB, other_anonymous=8 * MIB)


def test_threads_that_ended_are_seen(start):
    target = start()
    target.do("passing_threads", 10)
    target.wait_for(lambda: len(os.listdir(f"/proc/{target.pid}/task")) == 1)
    assert target.report()["threads"] == {"live": 1, "seen": 11}


def test_a_forked_child_has_its_own_figures(start, reader):
    target = start("huge_pages=0", reader=reader)
    target.do("written", 1000, 16000)
    target.do("written", 8 * MIB, 1)
    target.do("only_read", 32 * MIB, 1)
    target.do("stacks", 0, 2)
    parent = target.report()
    target.do("fork_and_wait")
    child = target.report()
    assert child["pid"] != parent["pid"]
    assert child["threads"] == {"live": 1, "seen": 1}
    assert child["rss"]["parts"]["heap_live"] == pytest.approx(parent["rss"]["parts"]["heap_live"], abs=NOISE)
    assert child["pss_bytes"] < 0.7 * child["rss"]["total"]
    assert target.growth("written", 8 * MIB, 1)["heap_live"] == 8 * MIB


def test_a_child_forked_by_another_thread_keeps_that_stack(start):
    target = start()
    target.do("fork_from_thread")
    assert target.parts()["stacks"] >= MIB


def test_huge_pages_count_whole(start, reader):
    target = start(reader=reader)
    growth = target.growth("huge", 32 * MIB)
    huge_bytes = target.report()["rss"]["huge_bytes"]
    if huge_bytes == 0:
        pytest.skip("the kernel gave no huge pages")
    assert growth["heap_live"] == pytest.approx(huge_bytes, abs=NOISE)


def test_an_instrumented_build_has_a_shadow_and_an_uncounted_thread(start, glassheap, root, tmp_path):
    built = tmp_path / "instrumented"
    subprocess.run([glassheap, "cc", "gcc", "-D_GNU_SOURCE", "-fno-builtin", f"-I{root}/include", "-pthread",
                    root / "tests/inspect/known_memory.c", "-o", built], check=True)
    target = start(None, command=[built])
    before = target.busy_report()["rss"]["parts"]
    target.do("written", 128 * MIB, 1)
    report = target.busy_report()
    assert 10 * MIB <= report["rss"]["parts"]["shadow"] - before["shadow"] < 11 * MIB + NOISE
    assert report["rss"]["parts"]["other_anonymous"] - before["other_anonymous"] < NOISE
    assert report["threads"] == {"live": 1, "seen": 1}
    assert len(os.listdir(f"/proc/{target.pid}/task")) == 2


def test_the_padding_of_watched_blocks_is_the_profilers(start):
    target = start("cold=1:sample_bytes=16k")
    growth = target.growth("written", 100, 100000)
    assert growth["heap_live"] == 100 * 100000
    assert growth["heap_rounding"] == pytest.approx(12 * 100000, rel=0.05)
    assert growth["profiler"] > 100 * PAGE


def test_a_stopped_process(start):
    target = start()
    target.do("written", 100, 1000)
    running = target.report()
    os.kill(target.pid, signal.SIGSTOP)
    stopped = target.report()
    assert stopped["heap"]["live_bytes"] == running["heap"]["live_bytes"] >= 100000
    assert stopped["rss"]["parts"] == running["rss"]["parts"]


def test_a_busy_heap_stays_in_the_heaps_parts(start):
    target = start()
    own_bytes = target.parts()["other_anonymous"]
    target.do("churn", 2)
    reports = [target.busy_report() for _ in range(9)]
    assert all(report["rss"]["parts"]["heap_live"] is not None for report in reports)
    assert all(report["heap"]["live_bytes"] < 400 * MIB for report in reports)
    assert sorted(report["rss"]["parts"]["other_anonymous"] for report in reports)[4] < own_bytes + NOISE


def test_after_the_main_thread_has_ended(start):
    target = start()
    target.do("written", MIB, 4)
    target.do("end_main_thread")
    report = target.wait_for(lambda: (one := target.report())["threads"]["live"] == 1 and one)
    assert report["rss"]["parts"]["heap_live"] >= 4 * MIB


def test_without_the_library_only_the_kernels_parts_are_known(start):
    target = start(None)
    growth = target.growth("written", 1000, 16000)
    assert set(growth) == {"stacks", "files", "shared", "other_anonymous"}
    assert growth["other_anonymous"] == pytest.approx(16000 * 1008, abs=NOISE)
    result = target.run_report()
    assert "glassheap run" in result.stdout + result.stderr


def test_the_root_is_found_in_a_stripped_static_program(start, program):
    target = start(None, command=[program("known_memory_static")])
    assert target.growth("written", 100, 1000)["heap_live"] == 100000


def test_the_root_is_found_in_a_stripped_library_that_was_deleted(start, library, tmp_path):
    copy = tmp_path / "renamed.so"
    subprocess.run(["strip", "-o", copy, library], check=True)
    target = start(LD_PRELOAD=str(copy))
    copy.unlink()
    assert target.growth("written", 100, 1000)["heap_live"] == 100000


def test_of_two_copies_the_one_that_serves_malloc_is_read(start, library, tmp_path):
    copy = tmp_path / "second.so"
    subprocess.run(["strip", "-o", copy, library], check=True)
    target = start(LD_PRELOAD=f"{library}:{copy}")
    target.do("written", 100, 1)
    assert target.growth("written", 100, 1000)["heap_live"] == 100000


def test_another_release_is_read_if_it_has_the_same_layout(start, library, glassheap, tmp_path):
    version = subprocess.check_output([glassheap, "--version"], text=True).split()[-1]
    other = "9" + version[1:]
    copy = tmp_path / "other.so"
    with open(library, "rb") as original:
        copy.write_bytes(original.read().replace(f"{version}\0".encode(), f"{other}\0".encode()))
    target = start(LD_PRELOAD=str(copy))
    assert target.growth("written", 100, 1000)["heap_live"] == 100000
    assert target.report()["library_version"] == other


def test_a_library_of_another_layout_is_named(start, library, tmp_path):
    with open(library, "rb") as original:
        content = bytearray(original.read())
    for root in re.finditer(b"heaproot", bytes(content)):
        content[root.end()] ^= 1
    (tmp_path / "other.so").write_bytes(content)
    result = start(LD_PRELOAD=str(tmp_path / "other.so")).run_report()
    assert "another layout" in " ".join((result.stdout + result.stderr).split())


def test_a_process_that_has_ended(start):
    target = start()
    os.kill(target.pid, signal.SIGKILL)
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    result = target.run_report()
    assert result.returncode != 0 and "ended" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
@pytest.mark.parametrize("command, cause", [("written", "no permission"), ("become_nobody", "not dumpable")])
def test_a_process_that_is_closed_to_the_reader(start, command, cause):
    target = start(reader=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    target.do(command)
    result = target.run_report()
    assert result.returncode != 0 and cause in result.stderr
