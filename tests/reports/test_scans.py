"""Scans for lost blocks in recordings, and in all that is made from those. losses.c has the sizes."""

import contextlib
import gzip
import re
import sqlite3

import pytest

LOST, KEPT = 100 * 2000, 100 * 3000
CONTENTS = b"confidential-contents"


@pytest.fixture(scope="module")
def losses(program):
    return program("reports_losses")


def scan(cli, name, *command, flags=("--leaks",), status=0):
    return cli.call("run", "-fo", name, "--sample-bytes", 1, *flags, "--", *command, status=status).stderr


@pytest.fixture(scope="module")
def scanned(module_cli, losses):
    module_cli.summary = scan(module_cli, "a.ghr", losses, "keep", "@clean", "lose", "@one", "lose")
    return module_cli


def test_each_mark_and_the_exit_has_its_own_scan(scanned):
    moments = [scanned.json("report", "a.ghr", "--at", at)["leaks"] for at in ("clean", "one", "end")]
    assert [(each["lost_bytes"], each["lost_blocks"]) for each in moments] == [
        (0, 0), (LOST, 100), (2 * LOST, 200)]


def test_sites_say_what_is_lost_and_who_holds_the_rest(scanned):
    report = scanned.json("report", "a.ghr")
    lost, kept = scanned.site(report, "lose_blocks"), scanned.site(report, "keep_blocks")
    assert (lost["lost_bytes"], lost["held_by"], kept["lost_bytes"]) == (2 * LOST, None, 0)
    assert kept["held_by"].startswith("kept_list")
    holder = report["holders"][0]
    assert (holder["name"], holder["bytes"], holder["blocks"]) == ("kept_list", KEPT, 100)
    assert [(group["site"], group["size"]) for group in report["leaks"]["groups"]] == [(lost["id"], 2000)]
    [finding] = report["findings"]
    assert (finding["kind"], finding["bytes"], finding["site"]) == ("lost_memory", 2 * LOST, lost["id"])
    for text in scanned.summary, scanned.text("report", "a.ghr"):
        assert re.search(r"391 KiB is lost: nothing points to 200 blocks from lose_blocks \(losses.c:", text)
        assert re.search(r"293 KiB +100 +kept_list", text)


@pytest.mark.parametrize("steps, is_peak", [("spike lose lose", False), ("lose spike lose", False),
                                            ("lose lose spike", True)])
def test_a_loss_after_the_peak_is_shown_at_its_own_moment(cli, losses, steps, is_peak):
    scan(cli, "a.ghr", losses, *steps.split())
    report = cli.json("report", "a.ghr")
    site = cli.site(report, "lose_blocks")
    assert (site["lost_bytes"], site["live_bytes"], report["moment"]["peak"]) == (2 * LOST, 2 * LOST, is_peak)
    assert ("at its peak" in cli.text("report", "a.ghr")) == is_peak
    assert cli.text("report", "a.ghr", "--folded", "--by", "lost").endswith(f" {2 * LOST}\n")
    peak = cli.json("report", "a.ghr", "--at", "peak")
    assert peak["leaks"]["lost_bytes"] == 2 * LOST
    assert all((site["lost_bytes"] or 0) <= site["live_bytes"] for site in peak["sites"])
    scan(cli, "sound.ghr", losses, "spike")
    assert cli.site(cli.json("diff", "sound.ghr", "a.ghr"), "lose_blocks")["lost_bytes"]["change"] == 2 * LOST


def test_no_site_has_lost_more_than_it_has(cli, losses):
    for _ in range(8):
        cli.call("run", "-fo", "a.ghr", "--leaks", "--sample-bytes", "16k", losses, "lose", "lose")
        site = cli.site(cli.json("report", "a.ghr"), "lose_blocks")
        assert site["lost_bytes"] == 2 * LOST <= site["live_bytes"]


def test_the_manual_has_every_key(scanned, root):
    manual = set(re.findall(r"\w+", " ".join(re.findall("`(.*?)`", (root / "docs/json.md").read_text()))))
    report = scanned.json("report", "a.ghr")
    assert {*report["leaks"], *report["leaks"]["groups"][0], *report["holders"][0]} - manual == set()


def test_exports_weigh_by_lost_bytes_and_nothing_holds_contents(scanned):
    [line] = scanned.text("report", "a.ghr", "--folded", "--by", "lost").splitlines()
    assert line.endswith(f"lose_blocks {2 * LOST}")
    scanned.call("report", "a.ghr", "--pprof", "a.pb.gz")
    profile = gzip.decompress((scanned.folder / "a.pb.gz").read_bytes())
    assert b"lost_space" in profile
    texts = [scanned.text("report", "a.ghr", flag).encode() for flag in ("--json", "--stacks")]
    assert not any(CONTENTS in each for each in (profile, (scanned.folder / "a.ghr").read_bytes(), *texts))


def test_a_diff_judges_lost_bytes_where_the_heap_is_as_large(cli, losses):
    scan(cli, "kept.ghr", losses, *["keep"] * 20)
    scan(cli, "lost.ghr", losses, *["keep"] * 2, *["lose"] * 27)
    diff = cli.json("diff", "kept.ghr", "lost.ghr")
    assert diff["leaks"]["lost_bytes"] == {"before": 0, "after": 27 * LOST, "change": 27 * LOST}
    assert cli.site(diff, "lose_blocks")["lost_bytes"]["change"] == 27 * LOST
    said = cli.call("diff", "kept.ghr", "lost.ghr", "--fail-over", "4M", status=1).stderr
    assert "lost memory grew" in said
    cli.call("diff", "lost.ghr", "kept.ghr", "--fail-over", "4M")


@pytest.mark.parametrize("steps, limit, status, words", [
    ("keep", 0, 0, "nothing is lost"),
    ("lose", LOST, 0, "195 KiB is lost"),
    ("lose", LOST - 1, 1, "over the limit"),
    ("fork lose", 0, 1, "over the limit"),
    ("lose fork", LOST, 0, "195 KiB is lost"),
    ("lose fail", 0, 7, "over the limit"),
    ("lose vanish", 0, 2, "nothing was scanned"),
])
def test_the_gate_of_run(cli, losses, steps, limit, status, words):
    assert words in scan(cli, "a.ghr", losses, *steps.split(), flags=("--fail-over", limit), status=status)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("ending, lost_bytes", [("return 0", 103), ("exit(0); puts(a); puts(b)", 0)])
def test_the_variables_of_main_hold_blocks_until_it_returns(cli, level, ending, lost_bytes):
    (cli.folder / "a.c").write_text(f"""#include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(void) {{
            char *volatile a = malloc(100), *volatile b = strdup(strcpy(a, "hi"));
            putenv(strdup("PATH=kept"));
            puts(a), puts(b);
            {ending};
        }}""")
    cli.shell(f"cc {level} -fno-builtin a.c -o a")
    scan(cli, "a.ghr", "./a")
    assert cli.json("report", "a.ghr")["leaks"]["lost_bytes"] == lost_bytes


def test_without_the_flag_nothing_is_scanned_and_growth_says_how_to(cli, losses):
    scan(cli, "a.ghr", losses, "grow", "@grown", flags=())
    report = cli.json("report", "a.ghr")
    assert (report["leaks"], report["holders"], report["sites"][0]["lost_bytes"]) == (None, None, None)
    assert ["glassheap leaks" in finding["advice"] for finding in report["findings"]] == [True, True]
    assert "--leaks" in cli.call("report", "a.ghr", "--folded", "--by", "lost", status=1).stderr


def test_growth_is_lost_or_held_and_the_loss_comes_first(cli, losses):
    scan(cli, "a.ghr", losses, "grow")
    findings = cli.json("report", "a.ghr")["findings"]
    lost, held = [finding for finding in findings if finding["kind"] == "growing_site"]
    assert lost["title"].startswith("lose_blocks") and lost["title"].endswith("Its blocks are lost.")
    assert held["title"].startswith("keep_blocks") and "held by kept_list" in held["evidence"]
    assert findings[-1] == held


def test_a_holder_is_not_given_what_others_hold_of_the_same_line(cli, losses):
    with cli.live(losses, "divide", "wait") as pid:
        text = cli.text("leaks", pid)
    assert re.search(r"586 KiB from keep_blocks .* is held by\s+kept_list", text)


def test_leaks_keeps_its_result_as_a_recording(cli, losses):
    with cli.live(losses, "lose", "keep", "wait") as pid:
        live = cli.json("leaks", pid, "-o", "a.ghr")
        first_screen = "\n".join(cli.text("leaks", pid).splitlines()[:8])
    assert re.search(r"1\. lose_blocks .* has lost 195 KiB", first_screen)
    assert re.search(r"2\. 293 KiB from keep_blocks .* is held by\s+kept_list", first_screen)
    kept = cli.json("report", "a.ghr")
    assert kept["holders"] == live["holders"] and kept["sites"] == live["sites"]
    assert kept["leaks"] == {**live["leaks"], "moment": kept["moment"]}


@pytest.mark.parametrize("damage", ["UPDATE holders SET depth = 40", "UPDATE holders SET name = NULL",
                                    "UPDATE holders SET kind = 'x'", "UPDATE scanned_sites SET holder = 999"])
def test_damaged_scans_are_refused(scanned, tmp_path, damage):
    path = tmp_path / "copy.ghr"
    path.write_bytes((scanned.folder / "a.ghr").read_bytes())
    with contextlib.closing(sqlite3.connect(path)) as file:
        file.executescript(damage)
    assert "damaged" in scanned.call("report", path, status=1).stderr
