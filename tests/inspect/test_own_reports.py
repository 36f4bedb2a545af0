"""What a process prints and returns about itself."""

import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

MIB = 1 << 20
M_DECAY_TIME, M_PURGE_ALL, M_CACHE_COUNT_MAX, M_CACHE_SIZE_MAX, M_LOG_STATS = -100, -104, -200, -201, -205
CLASS_LINE = re.compile(
    r"^  \d\d \( *(?P<size>\d+)\): mapped: +(?P<mapped>\d+)K popped: +(?P<popped>\d+) "
    r"pushed: +(?P<pushed>\d+) inuse: +(?P<inuse>\d+) total: +(?P<total>\d+) "
    r"releases attempted: +(?P<attempted>\d+) last released: +(?P<released>\d+)K "
    r"latest pushed bytes: +\d+K region: 0x[0-9a-f]+ \(0x[0-9a-f]+\)"
    r"(?: Latest release: (?P<seconds>\d+):\d{3} seconds ago)?$", re.M)
PROFILE_LINE = re.compile(
    r"==(?P<pid>\d+)== \d+s \[(?P<number>\d+)\]: RSS (?P<rss>\d+) MB:(?P<parts>(?: [a-z_]+:\d+)+) "
    r"stacks=(?P<stacks>\d+) threads=(?P<threads>\d+/\d+)")


def class_line(text, size):
    lines = [{key: value and int(value) for key, value in match.groupdict().items()}
             for match in CLASS_LINE.finditer(text)]
    return next(line for line in lines if line["size"] > size)


@pytest.mark.parametrize("command", [
    ("scudo_statistics",), ("malloc_stats",), ("report",), ("report_on_small_stack",), ("tune", M_LOG_STATS)])
def test_a_class_counts_its_blocks_exactly(start, command):
    target = start()
    target.do("written", 3000, 1000)
    target.do("thin", 4)
    line = class_line(target.printed_by(*command), 3000)
    assert (line["popped"], line["pushed"], line["inuse"]) == (1000, 750, 250)
    assert line["mapped"] * 1024 >= line["total"] * line["size"] >= 1000 * 3000


def test_releases_say_why_they_were_skipped_and_when_one_was_done(start):
    target = start()
    target.do("tune", M_DECAY_TIME, -1)
    target.do("written", 3000, 10000)
    target.do("thin")
    text = target.printed_by("scudo_statistics")
    line = class_line(text, 3000)
    assert line["attempted"] > 0 and line["released"] == 0 and line["seconds"] is None
    skipped = rf"releases skipped: {line['attempted']} \(.*disabled: "
    assert re.search(rf"size +{line['size']}:.* never {skipped}", text)
    assert "disabled means that release_to_os_interval_ms or M_DECAY_TIME is negative" in text

    target.do("tune", M_PURGE_ALL)
    line = class_line(target.printed_by("scudo_statistics"), 3000)
    assert line["released"] > 0 and line["seconds"] is not None


def test_large_blocks_count_hits_and_unmaps_by_reason(start):
    target = start()
    target.do("tune", M_CACHE_COUNT_MAX, 2)
    target.do("tune", M_CACHE_SIZE_MAX, 30 * MIB)
    # A hit, a block that is too large, two hits on parts of an entry, and one entry too many.
    for size_mib, count in [(5, 1), (5, 1), (40, 1), (20, 1), (10, 3)]:
        target.do("untouched", size_mib * MIB, count)
        target.do("thin")
    text = target.printed_by("scudo_statistics")
    for expected in ["Stats: MapAllocator: allocated 7 times", "Stats: MapAllocatorCache: EntriesCount: 2,",
                     "Stats: CacheRetrievalStats: SuccessRate: 3/7 (42.86%)\nTotal Unmaps: 2\n",
                     "Unmapped (exceeded MaxEntrySize): 1\n",
                     "Unmapped (exceeded DefaultMaxEntriesCount): 1\n"]:
        assert expected in text
    entries = text.split("Cache Entry Info (Most Recent -> Least Recent):\n")[1]
    assert [int(size) // MIB for size in re.findall(r"BlockSize: (\d+)", entries)] == [10, 10]


def test_a_report_changes_nothing_that_a_later_one_shows(start):
    target = start("sample_bytes=4k")
    target.do("written", 100, 50000)
    target.do("thin", 3)
    first = target.printed_by("report")
    before = target.report()
    for _ in range(20):
        last = target.printed_by("report")
    after = target.report()
    assert first.split("The sites that hold most")[1] == last.split("The sites that hold most")[1]
    assert (before["rss"]["parts"], before["stack_depot"]) == (after["rss"]["parts"], after["stack_depot"])


@pytest.mark.parametrize("hindrance", ["none", "older kernel", "changed user"])
def test_a_process_splits_its_own_memory(start, program, hindrance):
    if hindrance == "changed user" and os.geteuid() != 0:
        pytest.skip("changing user needs root")
    wrapper = [program("older_kernel")] if hindrance == "older kernel" else []
    target = start("huge_pages=0", command=[*wrapper, program("known_memory")])
    target.do("written", MIB, 24)
    target.do("only_read", 64 * MIB, 1)
    target.do("map_anonymous", 12 * MIB, 1)
    if hindrance == "changed user":
        target.do("become_nobody")
    text = target.printed_by("report")
    assert re.search(r"live heap +24 MiB", text) and re.search(r"shared memory +12 MiB", text)


def test_statistics_need_no_descriptor(start, program):
    target = start(None, command=["prlimit", "--nofile=3", program("known_memory_static")])
    target.do("written", 3000, 1000)
    text = target.printed_by("report")
    assert "cannot measure itself" in text and class_line(text, 3000)["inuse"] == 1000


def test_mallinfo_and_get_stats_agree_with_the_report(start):
    target = start("sample_bytes=1")
    target.do("written", 100, 1000)
    target.do("thin", 2)
    target.do("untouched", MIB, 3)
    target.do("untouched", 8 * MIB, 2)
    arena, used, free, large_blocks, large_bytes = target.do("answer_mallinfo")
    live_bytes, live_blocks, allocations, frees, unmaps, stacks = target.do("answer_stats")
    report = target.report()
    assert used + large_bytes == live_bytes == report["heap"]["live_bytes"] == 500 * 100 + 19 * MIB
    assert (live_blocks, allocations, frees, unmaps) == (505, 1005, 500, 0)
    assert (arena, large_blocks, large_bytes // MIB) == (used + free, 2, 16)
    assert stacks == report["stack_depot"]["stacks"] > 0


def test_malloc_info_lists_blocks_by_requested_size(start):
    target = start()
    expected = {1234: 10, 4321: 7, 100001: 3, 8 * MIB + 1: 2}
    for size, count in expected.items():
        target.do("untouched", size, count)
    root = ElementTree.fromstring(target.printed_by("print_sizes"))
    assert {int(one.get("size")): int(one.get("count")) for one in root.iter("alloc")} == expected


def test_reports_while_other_threads_allocate(start):
    target = start()
    target.do("churn", 2)
    for _ in range(10):
        assert "Total Unmaps:" in target.printed_by("report")
        assert target.do("answer_mallinfo")[1] < 400 * MIB


def test_report_at_exit_goes_to_the_log(start, tmp_path):
    target = start("report_at_exit=1:log_path=log")
    target.do("written", MIB, 24)
    assert target.end() == 0 and target.log.read_text() == ""
    assert re.search(r"live heap +24 MiB", next(tmp_path.glob("log*")).read_text())


def test_report_at_exit_outlives_a_closed_standard_error(preloaded):
    result = subprocess.run(["ls", "/"], env=preloaded("report_at_exit=1"), capture_output=True, text=True)
    assert result.stderr.count("glassheap: ls (pid") == 1


def profile_lines(path):
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    matches = [PROFILE_LINE.fullmatch(line) for line in lines]
    assert all(matches), lines
    return matches


def next_profile_line(target, path):
    """A line that was measured wholly after this call."""
    count = len(profile_lines(path))
    return target.wait_for(lambda: profile_lines(path)[count + 1:])[-1]


@pytest.mark.parametrize("name", ["stderr", "memory.txt"])
def test_profile_memory_follows_the_program(start, tmp_path, name):
    target = start(f"profile_memory={name}:sample_bytes=64k")
    path = target.log if name == "stderr" else tmp_path / name
    assert next_profile_line(target, path)["threads"] == "1/1"
    target.do("written", MIB, 40)
    target.do("stacks", 0, 3)
    line = next_profile_line(target, path)
    report = target.busy_report()
    assert line["threads"] == "4/4" and report["threads"] == {"live": 4, "seen": 4}
    assert re.search(r" heap(_live)?:4[012] ", line["parts"])
    assert int(line["rss"]) == pytest.approx(report["rss"]["total"] / MIB, abs=2)
    assert int(line["stacks"]) == report["stack_depot"]["stacks"] > 0
    numbers = [int(one["number"]) for one in profile_lines(path)]
    assert numbers == list(range(len(numbers)))


def test_no_thread_without_profile_memory(start):
    assert len(os.listdir(f"/proc/{start().pid}/task")) == 1


def test_children_write_their_own_profiles(start, tmp_path):
    target = start("profile_memory=memory.txt")
    parent = target.pid
    target.do("fork_and_wait")
    own = tmp_path / f"memory.txt.{target.pid}"
    assert next_profile_line(target, own)["threads"] == "1/1"
    target.do("run_again")
    assert next_profile_line(target, own)["threads"] == "1/1"
    assert {int(line["pid"]) for line in profile_lines(own)} == {target.pid}
    assert {int(line["pid"]) for line in profile_lines(tmp_path / "memory.txt")} == {parent}


def test_the_profile_survives_closed_descriptors_and_another_folder(start, tmp_path):
    target = start("profile_memory=memory.txt")
    target.do("close_descriptors")
    assert int(next_profile_line(target, tmp_path / "memory.txt")["pid"]) == target.pid


def test_the_profile_thread_lets_the_program_end(start):
    target = start("profile_memory=stderr")
    target.do("end_main_thread")
    assert next_profile_line(target, target.log)["threads"] == "1/2"
    assert target.end() == 0


def test_buffered_output_is_written_whichever_thread_ends_last(program, preloaded):
    targets = [subprocess.Popen([program("known_memory")], env=preloaded("profile_memory=/dev/null"),
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(40)]
    for command in (b"buffer_text 0 0\n", b"end_main_thread 0 0\n"):
        for target in targets:
            target.stdout.readline()
            target.stdin.write(command)
    outputs = [target.communicate(timeout=60)[0] for target in targets]
    assert all(output.endswith(b"buffered") for output in outputs), outputs


@pytest.mark.skipif(os.geteuid() != 0, reason="chroot needs root")
def test_the_profile_thread_lets_the_program_end_without_proc(start):
    target = start("profile_memory=stderr")
    target.do("end_main_thread")
    # pthread_exit loads libgcc_s, and aborts if the chroot comes first.
    target.wait_for(lambda: ") Z " in Path(f"/proc/{target.pid}/stat").read_text())
    target.do("lose_proc")
    assert target.end() == 0


def test_a_profile_that_cannot_grow_does_not_kill_the_program(preloaded, tmp_path):
    (tmp_path / "memory.txt").write_text("\n" * 200)
    subprocess.run(["prlimit", "--fsize=100", "true"], env=preloaded("profile_memory=memory.txt"),
                   cwd=tmp_path, check=True)


def test_a_profile_that_nobody_reads_does_not_kill_the_program(preloaded):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as unread:
        subprocess.run(["true"], env=preloaded("profile_memory=stderr"), stderr=unread, check=True)


def test_a_profile_that_cannot_be_written_gets_one_warning(start):
    target = start("profile_memory=missing/memory.txt")
    assert target.end() == 0
    [warning] = target.log.read_text().splitlines()
    assert "profile_memory" in warning and "missing/memory.txt" in warning
