"""Site totals, the JSON's keys, and how `report` chooses what to show."""

import math
import os
import re
import subprocess

import pytest

# function: size, live blocks, allocated blocks
KNOWN = {"keep_small": (200, 100000, 100000), "keep_middle": (100000, 300, 300),
         "keep_large": (9000000, 3, 3), "keep_a_quarter": (3000, 5000, 20000),
         "keep_nothing": (1000, 0, 50000)}
PARTS = ["heap_live", "heap_rounding", "heap_pinned", "heap_retained", "heap_metadata", "profiler", "shadow",
         "stacks", "files", "shared", "other_anonymous"]


@pytest.fixture(scope="module")
def known(module_cli, program):
    return module_cli.record("known.glassheap", program("reports_known_sites"), sample_bytes=1)


def assert_exact(cli, report):
    for function, (size, live, allocated) in KNOWN.items():
        site = cli.site(report, function)
        assert (site["live_bytes"], site["live_blocks"]) == (size * live, live)
        assert (site["allocated_bytes"], site["samples"]) == (size * allocated, allocated)
    assert sum(site["live_bytes"] for site in report["sites"]) == report["heap"]["live_bytes"]


def test_totals_are_exact_when_every_block_is_sampled(cli, known, program):
    assert_exact(cli, cli.json("report", known, "--at", "full"))
    with cli.live(program("reports_known_sites")) as pid:
        assert_exact(cli, cli.json("report", pid))


@pytest.mark.parametrize("sample_bytes", [16 << 10, 512 << 10])
def test_totals_are_within_sampling_error(cli, program, sample_bytes):
    with cli.live(program("reports_known_sites"), options=f"sample_bytes={sample_bytes}") as pid:
        report = cli.json("report", pid)
    for function, (size, live, allocated) in KNOWN.items():
        site = cli.site(report, function)
        chance = 1 - math.exp(-size / sample_bytes)
        for key, blocks in ("live_bytes", live), ("allocated_bytes", allocated):
            deviation = size * math.sqrt(blocks * (1 - chance) / chance)
            assert abs(site[key] - size * blocks) <= 5.5 * deviation, (function, key)


def keys_of(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path + "[]")}
    if not isinstance(value, dict):
        return set()
    below = {key for name, item in value.items() for key in keys_of(item, f"{path}.{name}")}
    return below | {f"{path}.{name}" for name in value}


def test_json_has_the_promised_keys_and_the_manual_lists_them_all(cli, known, root):
    report = cli.json("report", known)
    promised = """format pid command threads.live threads.seen swap_bytes pss_bytes cgroup.limit_bytes
        cgroup.current_bytes cgroup.oom_kills rss.total heap.live_bytes heap.live_blocks heap.classes[].size
        heap.classes[].live_blocks heap.classes[].releases_attempted heap.classes[].releases_skipped
        heap.classes[].last_released_bytes heap.classes[].last_release_ms_ago heap.large.live_blocks
        heap.large.cache_hits heap.large.cache_lookups heap.large.unmaps_total heap.large.unmaps.cache_full
        heap.large.unmaps.entry_too_large stack_depot.stacks stack_depot.bytes sites[].frames[].function
        sites[].frames[].file sites[].frames[].line sites[].frames[].module sites[].pinned_bytes""".split()
    assert {"." + key for key in promised} <= keys_of(report)
    assert report["format"] == 1 and list(report["rss"]["parts"]) == PARTS
    assert sum(report["rss"]["parts"].values()) == report["rss"]["total"]
    assert report["sites"][0]["cold_bytes"] is report["working_set"] is report["structs"] is None
    manual = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (root / "docs/json.md").read_text()))))
    assert {key.split(".")[-1] for key in keys_of(report)} - manual == set()


def test_at_chooses_the_moment(cli, known):
    half = cli.json("report", known, "--at", "half")
    assert half["moment"]["label"] == "half" and [mark["label"] for mark in half["marks"]] == ["half", "full"]
    assert "keep_large" not in map(cli.own_function, half["sites"])
    assert cli.json("report", known, "--at", " HALF ")["moment"] == half["moment"]
    assert cli.json("report", known, "--at", "End")["moment"]["end"]
    assert cli.json("report", known, "--at", "5 h")["moment"]["end"]
    assert cli.json("report", known)["rss"]["total"] > half["rss"]["total"] + 70e6


def test_pid_chooses_the_process_and_the_highest_is_the_default(cli, program):
    path = cli.record("two.glassheap", "sh", "-c", '"$0" hold; "$1"; true', program("reports_habits"),
                      program("reports_known_sites"))
    report = cli.json("report", path)
    assert report["command"].endswith("reports_known_sites")
    [holder] = [process["pid"] for process in report["processes"] if process["command"].endswith(" hold")]
    assert cli.json("report", path, "--pid", holder)["heap"]["live_blocks"] >= 200000
    assert re.search(rf"pid {holder} .*reports_habits", cli.text("report", path))


@pytest.mark.parametrize("arguments, status, words", [
    (["--at", "nowhere"], 1, "no moment 'nowhere'; choose peak, end, a time such as 30s, or a mark: 'half'"),
    (["--pid", "1"], 1, "has no process 1; choose one of"),
    (["--json", "--folded"], 2, "choose only one"),
    (["--pprof", "FILE"], 1, "the export would replace")])
def test_a_wrong_request_says_what_to_choose(cli, known, arguments, status, words):
    arguments = [known if word == "FILE" else word for word in arguments]
    done = cli.call("report", known, *arguments, status=status)
    assert words in done.stderr and not done.stdout
    assert cli.json("report", known)["sites"]


def test_a_damaged_file_gets_one_message(cli, known):
    (cli.folder / "cut").write_bytes(known.read_bytes()[:5000])
    (cli.folder / "text").write_text("hello")
    for name in "cut", "text", "missing":
        [line] = cli.call("report", name, status=1).stderr.splitlines()
        assert name in line


def test_a_process_without_the_library_has_the_kernels_parts_only(cli):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"x")
        assert cat.stdout.read(1)
        report, text = cli.json("report", cat.pid), cli.text("report", cat.pid)
        assert "only the present" in cli.call("report", cat.pid, "--at", "end", status=1).stderr
    parts = report["rss"]["parts"]
    assert report["heap"] is report["sites"] is report["stack_depot"] is parts["heap_live"] is None
    assert sum(filter(None, parts.values())) == report["rss"]["total"]
    assert "mapped files" in text and "LD_PRELOAD" in text and "No findings" not in text


def test_without_sampling_sites_are_null(cli, program):
    with cli.live(program("reports_habits"), "hold", options="sample_bytes=0") as pid:
        assert cli.json("report", pid)["sites"] is None
        assert "sampling is off" in cli.text("report", pid)


def test_names_from_the_target_stay_text(cli, program):
    nasty = os.fsdecode(b"\x1b[2J\xff\xc2\x9b\r")
    original = program("reports_known_sites")
    cli.shell(f"objcopy --strip-debug --redefine-sym 'keep_large=f{nasty}' '{original}' 'p{nasty}'")
    path = cli.record("nasty.glassheap", f"./p{nasty}", nasty)
    text = cli.text("report", path, "--stacks", "--at", nasty)
    assert text.count("\\x1b[2J\\xff\\xc2\\x9b\\x0d") >= 4
    for output in (text, cli.summary, cli.text("diff", f"{path}@half", f"{path}@{nasty}"),
                   cli.text("report", path, "--json"),
                   cli.call("report", path, "--at", "x", status=1).stderr):
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", output)
    assert cli.site(cli.json("report", path), "f\x1b[2J\ufffd\x9b\r")["live_blocks"] == 3


def test_the_summary_of_a_run_shows_peak_and_exit(cli, program):
    cli.record("summary.glassheap", program("reports_known_sites"), sample_bytes="16k")
    assert re.search(r"reports_known_sites \(pid \d+\): \d+ MiB resident at its peak", cli.summary)
    assert re.search(r"at peak +at exit\n +live heap +8\d MiB +\d\d% +█+\S? +8\d MiB\n", cli.summary)
    for words in "high-water mark", "swap", "cgroup limit", "keep_middle (known_sites.c:":
        assert words in cli.summary
