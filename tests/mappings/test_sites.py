"""Sites of mappings, the rows beneath the parts, and resident bytes by site."""

import contextlib
import gzip
import re
import sqlite3
import subprocess
from collections import Counter

import pytest

from outputs.consumers import pprof_top
from reports.conftest import Cli

MIB = 1 << 20
# function: MiB mapped, MiB resident, pieces
EVERY_KIND = {
    "half_touched": (16, 8, 1), "cut_up": (10, 10, 2), "reserve": (1020, 2, 2), "commit": (4, 4, 1),
    "before_remap": (0, 0, 0), "remap": (9, 9, 1), "share": (3, 3, 1), "copy_file": (2, 2, 1),
    "map_file": (7, 7, 1), "set_break": (1, 1, 1), "unmapped": (0, 0, 0), "unmapped_raw": (0, 0, 0),
    "replaced_raw": (0, 0, 0),
}
OUTSIDE = ["stacks", "files", "shared", "other_anonymous"]


def total(report, function, key):
    """By the function that called mmap or malloc."""
    sites = [site for site in report["sites"] if site["frames"] and site["frames"][0]["function"] == function]
    assert sites, function
    return sum(site[key] for site in sites)


def assert_rows_add_up(report):
    sums = Counter()
    for row in report["mappings"]:
        sums[row["part"]] += row["resident_bytes"]
    assert {part: sums[part] for part in OUTSIDE} == {part: report["rss"]["parts"][part] for part in OUTSIDE}


def assert_every_kind(report):
    found = {name: (total(report, name, "live_bytes") / MIB, total(report, name, "resident_bytes") / MIB,
                    total(report, name, "live_blocks")) for name in EVERY_KIND}
    assert found == EVERY_KIND
    assert 5 * MIB <= total(report, "move_break", "live_bytes") < 5 * MIB + 65536
    assert total(report, "unmapped", "allocated_bytes") == 5 * MIB
    assert_rows_add_up(report)


@pytest.fixture(scope="module")
def held(glassheap, preloaded, program, tmp_path_factory):
    cli = Cli(glassheap, preloaded, tmp_path_factory.mktemp("mappings"))
    with cli.live(program("mappings_known"), "every_kind", options="") as pid:
        yield cli, pid


def test_every_kind_of_call(held):
    cli, pid = held
    report = cli.json("report", pid)
    assert_every_kind(report)
    mapped = [site for site in report["sites"] if site["frames"][0]["function"] in EVERY_KIND]
    assert {site["kind"] for site in mapped} == {"mapping"}
    assert {site["frames"][0]["function"]: site["file"] for site in mapped if site["file"]} == {
        "map_file": f"{cli.folder}/data <b>.bin", "copy_file": f"{cli.folder}/copied.bin"}
    resident = [site["resident_bytes"] for site in report["sites"]]
    assert resident == sorted(resident, reverse=True)


def test_the_rows_of_a_busy_program_add_up(cli, program):
    with cli.live(program("mappings_known"), "restless", options="") as pid:
        for _ in range(10):
            assert_rows_add_up(cli.json("report", pid))


def test_what_no_site_mapped_has_the_kernels_name(held):
    cli, pid = held
    rows = [row for row in cli.json("report", pid)["mappings"] if row["site"] is None]
    by_name = {row["name"]: row for row in reversed(rows)}
    assert by_name[f"{cli.folder}/raw.bin"]["resident_bytes"] == 2 * MIB
    raw = by_name["[anonymous]"]
    assert (raw["part"], raw["resident_bytes"]) == ("other_anonymous", 11 * MIB)
    assert by_name["[stack]"]["part"] == "stacks"
    assert any("libc.so" in row["name"] and row["part"] == "files" for row in rows)


def test_the_text(held):
    cli, pid = held
    text = cli.text("report", pid, "--sites", 20)
    assert re.search(r"Sites by resident bytes\n.*\n +10 MiB +10 MiB .* cut_up \(known.c:\d+\) \[mapping\]",
                     text)
    assert f"[mapping of {cli.folder}/data <b>.bin]" in text
    assert re.search(r"7.0 MiB +7.0 MiB  /\S+data <b>.bin, mapped by map_file \(known.c", text)
    assert re.search(r"11 MiB +11 MiB  \[anonymous\] at 0x", text)


def test_the_exports(held):
    cli, pid = held
    metrics = cli.text("report", pid, "--prometheus")
    assert re.search(rf'^glassheap_site_resident_bytes{{.*function="half_touched"}} {8 * MIB}$',
                     metrics, re.M)
    assert f";half_touched {8 * MIB}\n" in cli.text("report", pid, "--folded", "--by", "resident")
    cli.call("report", pid, "--pprof", "profile")
    strings = gzip.decompress((cli.folder / "profile").read_bytes())
    assert b"resident_space" in strings and b"data <b>.bin" in strings


def test_no_export_counts_untouched_addresses(held):
    cli, pid = held
    metrics = cli.text("report", pid, "--prometheus")
    assert not re.search(r'^glassheap_site_(live|allocated).*function="(reserve|cut_up)"', metrics, re.M)
    in_use = cli.text("report", pid, "--folded")
    assert f";reserve {2 * MIB}\n" in in_use and f";half_touched {8 * MIB}\n" in in_use
    assert ";reserve " not in cli.text("report", pid, "--folded", "--by", "allocated")
    cli.call("report", pid, "--pprof", "in_use")
    assert pprof_top(cli.folder / "in_use", "-sample_index=inuse_space")[1]["reserve"][1] == 2 * MIB
    assert "reserve" not in pprof_top(cli.folder / "in_use", "-sample_index=alloc_space")[1]


def test_a_recording_has_the_same(held):
    cli, pid = held
    cli.call("record", pid, "--duration", "300ms", "-o", "held.glassheap")
    recorded, live = cli.json("report", "held.glassheap"), cli.json("report", pid)
    assert_every_kind(recorded)
    named = [[row for row in report["mappings"] if row["site"]] for report in (recorded, live)]
    assert named[0] == named[1]


@pytest.mark.parametrize("options", ["sample_bytes=0", None])
def test_rows_need_neither_samples_nor_the_library(cli, program, preloaded, options):
    environment = preloaded("allow_inspect=1:" + options) if options else None
    with subprocess.Popen([program("mappings_known"), "every_kind"], env=environment, cwd=cli.folder,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        report = cli.json("report", process.pid)
    assert_rows_add_up(report)
    assert {row["site"] for row in report["mappings"]} == {None}
    [row] = [row for row in report["mappings"] if row["name"].endswith("<b>.bin")]
    assert row["resident_bytes"] == 7 * MIB


def test_on_a_kernel_without_the_scan_of_pages(held, program):
    cli, pid = held
    older = Cli(program("older_kernel"), cli.preloaded, cli.folder)
    assert_every_kind(older.json(cli.glassheap, "report", pid))


@pytest.mark.parametrize("flags", ["", "-static"])
def test_linked_with_the_archive(cli, root, build, flags):
    cli.shell(f"gcc -g -D_GNU_SOURCE -w -I{root}/tests -I{root}/include {root}/tests/mappings/known.c "
              f"{root}/tests/scenario.c {build}/libglassheap.a {flags} -o known")
    with cli.live("env", "-u", "LD_PRELOAD", "./known", "every_kind", options="") as pid:
        assert_every_kind(cli.json("report", pid))


@pytest.mark.parametrize("seed", [1, 2])
def test_pieces_at_random(cli, program, seed):
    with cli.live(program("mappings_known"), "at_random", seed) as pid:
        report = cli.json("report", pid)
    expected = [int(word) for word in (cli.folder / "answer").read_text().split()]
    assert [total(report, name, "live_bytes") for name in ("reserve", "first", "second")] == expected


def test_a_late_munmap_spares_the_next_owner(cli, program, library):
    preloads = f"LD_PRELOAD={library} {program('mappings_wrapper.so')}"
    with cli.live("env", preloads, program("mappings_known"), "overtaken") as pid:
        report = cli.json("report", pid)
    assert [total(report, name, "live_bytes") / MIB for name in ("cut_up", "commit")] == [10, 4]


def test_pages_that_are_given_back_leave_their_site(cli, program):
    recording = cli.record("back.glassheap", program("mappings_known"), "give_back")
    found = {}
    for mark in ("full", "again", "given back"):
        report = cli.json("report", recording, "--at", mark)
        found[mark] = [total(report, name, "resident_bytes") / MIB for name in ("left_arena", "right_arena")]
    assert found == {"full": [15, 15], "again": [15, 15], "given back": [0, 15]}


def test_a_busy_caller_is_sampled_and_others_are_not(cli, program):
    estimates = []
    for _ in range(3):
        with cli.live(program("mappings_known"), "churn", options="") as pid:
            report = cli.json("report", pid)
        assert total(report, "grow_arena", "resident_bytes") == 5 * MIB
        assert total(report, "grow_arena", "samples") == 5
        assert total(report, "busy", "samples") < 50000
        assert_rows_add_up(report)
        estimates.append((total(report, "busy", "resident_bytes"), total(report, "busy", "allocated_blocks")))
    # A few dozen samples carry most of what is resident, so one run's standard error is nearly a fifth.
    resident_bytes, blocks = (sorted(figures)[1] for figures in zip(*estimates, strict=True))
    assert resident_bytes == pytest.approx(20000 * 4096, rel=0.5)
    assert blocks == pytest.approx(200000, rel=0.25)


def test_a_service_counts_each_page_once(cli, program):
    with cli.live(program("mappings_known"), "family", options="") as pid:
        summed = cli.json("report", pid, "--all")
        child_pid = max(member["pid"] for member in summed["service"]["members"] if member["pid"] != pid)
        child = cli.json("report", child_pid)
    for function, mebibytes in (("cut_up", 16), ("share", 3), ("grow_arena", 2)):
        assert total(summed, function, "live_bytes") == mebibytes * MIB
        assert total(summed, function, "resident_bytes") == pytest.approx(mebibytes * MIB, abs=0.7 * MIB)
    assert total(child, "cut_up", "inherited_bytes") == total(child, "cut_up", "resident_bytes") == 16 * MIB
    assert total(child, "grow_arena", "inherited_bytes") == 0


def test_untouched_blocks_get_no_blame(cli, program):
    with cli.live(program("mappings_known"), "untouched_blocks", options="sample_bytes=64k") as pid:
        report, text = cli.json("report", pid), cli.text("report", pid)
    assert cli.own_function(report["sites"][0]) == "real_hog" and report["sites"][0]["kind"] == "heap"
    assert total(report, "real_hog", "resident_bytes") == total(report, "real_hog", "live_bytes")
    assert total(report, "reserve_untouched", "live_bytes") == 800 * MIB
    assert total(report, "reserve_untouched", "resident_bytes") < 8 * MIB
    assert total(report, "quarter_touched", "resident_bytes") == pytest.approx(16 * MIB, rel=0.15)
    assert re.search(r"Most live memory is held by .* from real_hog", text)
    assert "blocks from reserve_untouched" not in text
    assert re.search(r"Sites by live bytes\n.*\n.* reserve_untouched ", text)


def test_a_reservation_is_not_blamed_for_the_large_cache(cli, program):
    recording = cli.record("thrash.glassheap", program("mappings_known"), "thrash_beside_reservations")
    [finding] = cli.json("report", recording)["findings"]
    assert finding["kind"] == "large_cache_thrashing" and "most for thrash (" in finding["title"]


# It makes small objects, which go into arenas, and large ones, which go to malloc.
ONE_LINE = """
import time
kept = []
for turn in range(80):
    kept.append(([bytes(400) for _ in range(2500)], [b"x" * (100000 + turn) for _ in range(10)]))
    time.sleep(0.05)
import os; os._exit(0)
"""


@pytest.fixture(scope="module")
def recorded(glassheap, preloaded, program, tmp_path_factory):
    cli = Cli(glassheap, preloaded, tmp_path_factory.mktemp("growth"))
    with contextlib.ExitStack() as stack:
        commands = {name: [program("mappings_known"), name]
                    for name in ("leak_arenas", "leak_files", "leak_both", "only_reserve")}
        for name, command in {**commands, "one_line": ["/usr/bin/python3", "-c", ONE_LINE]}.items():
            command = [glassheap, "run", "-o", name, "--sample-bytes", "64k", "--", *command]
            stack.enter_context(subprocess.Popen(command, cwd=cli.folder, stderr=subprocess.DEVNULL))
    return cli


@pytest.mark.parametrize("name, words", [("leak_arenas", ["grow_arena (known.c:"]),
                                         ("leak_files", ["map_file (known.c:", "index.bin"])])
def test_a_growing_site_is_named(recorded, name, words):
    report = recorded.json("report", name)
    [finding] = report["findings"]
    assert finding["kind"] == "growing_site" and all(word in finding["title"] for word in words)
    [site] = [site for site in report["sites"] if site["id"] == finding["site"]]
    assert site["kind"] == "mapping" and site["resident_bytes"] == 80 * MIB


def test_each_growing_part_has_its_own_site(recorded):
    findings = recorded.json("report", "leak_both")["findings"]
    assert sorted(finding["title"].split()[0] for finding in findings) == ["grow_arena", "map_file"]


@pytest.mark.parametrize("moment", [[], ["--at", "3s"]])
def test_the_blocks_and_arenas_of_one_line_are_one_finding(recorded, moment):
    report = recorded.json("report", "one_line", *moment)
    [finding] = report["findings"]
    sites = [site for site in report["sites"] if site["id"] in finding["sites"]]
    assert finding["kind"] == "growing_site" and {site["kind"] for site in sites} == {"heap", "mapping"}
    held_mebibytes = float(re.search(r"holds ([\d.]+) MiB", finding["title"])[1])
    assert held_mebibytes == pytest.approx(sum(site["resident_bytes"] for site in sites) / MIB, rel=0.15)


def test_growing_addresses_are_no_finding(recorded):
    assert recorded.json("report", "only_reserve")["findings"] == []


def test_a_diff_ranks_by_resident_bytes(recorded):
    first = recorded.json("diff", "only_reserve@end", "leak_arenas@end")["sites"][0]
    assert (first["frames"][0]["function"], first["kind"]) == ("grow_arena", "mapping")
    assert first["resident_bytes"] == {"before": 0, "after": 80 * MIB, "change": 80 * MIB}
    text = recorded.text("diff", "only_reserve@end", "leak_arenas@end")
    assert re.search(r"site\n.*\+80 MiB +\+80 MiB .* grow_arena", text)


def test_so_does_a_diff_with_a_recording_that_lacks_them(recorded, root):
    with contextlib.closing(sqlite3.connect(recorded.folder / "old")) as database:
        database.executescript((root / "tests/recorder/format_1.sql").read_text())
    sites = recorded.json("diff", "old", "leak_arenas@end")["sites"]
    mappers = [site["frames"][0]["function"] for site in sites if site["kind"] == "mapping"]
    assert mappers == ["grow_arena", "reserve"]


def test_pymallocs_arenas(cli):
    script = "d = [{'id': i} for i in range(300000)]; print(flush=True); input()"
    with cli.live("/usr/bin/python3", "-c", script, options="") as pid:
        report = cli.json("report", pid)
    assert report["sites"][0]["kind"] == "mapping"
    mapped = sum(site["resident_bytes"] for site in report["sites"] if site["kind"] == "mapping")
    assert 0.9 < mapped / report["rss"]["parts"]["other_anonymous"] <= 1
