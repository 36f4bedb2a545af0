"""A misuse under `run`: printed with names, kept in the recording, and first in every report."""

import re
import signal
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("losses.c")
LINES = {match[1]: number for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
         if (match := re.search(r"line: (\w+)", text))}


@pytest.fixture
def losses(program):
    return program("reports_losses")


def place(frames):
    return frames[0]["function"], frames[0]["line"]


@pytest.mark.parametrize("steps, status", [("twice", -signal.SIGABRT), ("keep fork twice", 0)])
def test_a_double_free_is_named_kept_and_leads(cli, losses, root, steps, status):
    said = cli.call("run", "-o", "a.ghr", "--sample-bytes", 1, losses, *steps.split(), status=status).stderr
    where = f"free_twice (losses.c:{LINES['access']})"
    assert f"#0  {where}" in said and f"1. Stopped in {where}: double free" in said
    report = cli.json("report", "a.ghr")
    crash = report["crash"]
    assert (crash["kind"], place(crash["access"])) == ("double_free", ("free_twice", LINES["access"]))
    assert f"{crash['address']:#x}" in crash["what"] and report["findings"][0]["kind"] == "misuse"
    assert [each["pid"] for each in report["processes"] if each["misused"]] == [report["pid"]]
    first_lines = cli.text("report", "a.ghr").splitlines()[:3]
    assert "double free" in first_lines[0] and where in first_lines[2]
    assert set(crash) - set(re.findall(r"`(\w+)", (root / "docs/json.md").read_text())) == set()
    assert "misuse" in cli.call("diff", "a.ghr", "a.ghr", "--fail-over", "1G", status=2).stderr


def test_a_brief_grandchild_is_named_with_sampling_off(cli, losses):
    cli.call("run", "-o", "a.ghr", "--sample-bytes", 0, "sh", "-c", f"sh -c '{losses} twice; true'; true")
    assert place(cli.json("report", "a.ghr")["crash"]["access"]) == ("free_twice", LINES["access"])


def test_a_guarded_block_has_all_three_stacks(cli, losses):
    cli.call("run", "-o", "a.ghr", "--guard", "all", losses, "twice", status=-signal.SIGABRT)
    crash = cli.json("report", "a.ghr")["crash"]
    assert [place(crash[key]) for key in ("access", "freed", "allocated")] == [
        ("free_twice", LINES["access"]), ("free_twice", LINES["access"] - 1),
        ("make_victim", LINES["allocated"])]


def test_a_guard_fault_is_named_and_kept(cli, losses):
    said = cli.call("run", "-o", "a.ghr", "--guard", "all", losses, "stale", status=-signal.SIGSEGV).stderr
    crash = cli.json("report", "a.ghr")["crash"]
    places = [("read_freed", LINES["read"]), ("read_freed", LINES["freed"]),
              ("make_victim", LINES["allocated"])]
    assert crash["kind"] == "use_after_free"
    assert [place(crash[key]) for key in ("access", "freed", "allocated")] == places
    assert all(f"#0  {function} (losses.c:{line})" in said for function, line in places)


def test_the_stacks_are_printed_once_and_never_withheld_from_a_log(cli, losses):
    raw = f"{losses}+0x"
    said = cli.call("run", "-fo", "a.ghr", losses, "twice", status=-signal.SIGABRT).stderr
    assert said.startswith("glassheap: double free") and "#0  free_twice" in said and raw not in said
    for log, command in [("own", f"{losses} twice 2> own"),
                         ("log*", f"GLASSHEAP_OPTIONS=log_path=log {losses} twice")]:
        assert "#0  free_twice" in cli.call("run", "-fo", "a.ghr", "sh", "-c", command + "; true").stderr
        assert raw in next(cli.folder.glob(log)).read_text()


def test_symbolize_names_it_later(cli, losses):
    cli.shell(f"objcopy --strip-all {losses} bug")
    cli.call("run", "-o", "a.ghr", "./bug", "twice", status=-signal.SIGABRT)
    assert place(cli.json("report", "a.ghr")["crash"]["access"]) == (None, None)
    cli.shell(f"cp {losses} bug")
    cli.call("symbolize", "a.ghr")
    assert place(cli.json("report", "a.ghr")["crash"]["access"]) == ("free_twice", LINES["access"])


def test_a_sound_run_has_no_crash(cli, losses):
    assert cli.json("report", cli.record("a.ghr", losses, "keep"))["crash"] is None
