"""Findings on real programs: the first screen names the culprit, and a healthy program has none."""

import re
import subprocess
import time

import pytest


def first_screen(text):
    return "\n".join(text.splitlines()[:24])


def build_example(cli, root, name):
    cli.shell(f"cc -g -O2 '{root}/examples/{name}.c' -o {name}")
    return f"./{name}"


def report_that_says(cli, path, *phrases):
    """Of a recording that is still being written."""
    deadline, text = time.monotonic() + 120, ""
    while not all(phrase in text for phrase in phrases):
        assert time.monotonic() < deadline, text
        time.sleep(1)
        text = cli.text("report", path)
    return text


def test_the_leaking_server(cli, root):
    path = cli.folder / "leak.glassheap"
    command = [cli.glassheap, "run", "-o", path, "--", build_example(cli, root, "leaky_server")]
    with subprocess.Popen(command, cwd=cli.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        try:
            assert run.stdout.readline()
            text = report_that_says(cli, path, "1. read_body")
        finally:
            run.terminate()
    assert "1. read_body (leaky_server.c:" in first_screen(text) and "Try: " in first_screen(text)
    assert "keeps growing" in first_screen(text) and "\n  2. " not in text


def test_the_fragmenting_server(cli, root):
    server = build_example(cli, root, "fragmenting_server")
    path = cli.record("rush.glassheap", server, 0, sample_bytes="128k")
    with cli.live(server, options="") as pid:
        for subject in pid, path:
            finding = cli.json("report", subject)["findings"][0]
            assert finding["kind"] == "pinning_site" and finding["bytes"] > 40e6
            assert "1. session_new (fragmenting_server.c:" in first_screen(cli.text("report", subject))
    assert "session_new (fragmenting_server.c:" in cli.summary
    cured = cli.json("report", cli.record("cured.glassheap", server, 0, "pooled"), "--at", "end")
    assert cured["findings"] == [] and cured["rss"]["total"] < 80e6


def test_a_cold_site(cli, program):
    path = cli.folder / "cold.glassheap"
    command = [cli.glassheap, "run", "-o", path, "--cold-after", "200ms", "--", program("reports_habits")]
    with subprocess.Popen([*command, "hold"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline()
        text = report_that_says(cli, path, "MiB, of which", "build (habits")
    assert re.search(r"build \(habits.c:\d+\) holds \d+ MiB, of which \d+% was not", first_screen(text))
    assert "Sites by cold bytes" in cli.text("report", path, "--at", "end")


@pytest.mark.parametrize("habit", ["hold", "free", "large_once", "large_again"])
def test_a_healthy_program_gets_none(cli, program, habit):
    with cli.live(program("reports_habits"), habit, options="") as pid:
        assert cli.json("report", pid)["findings"] == []
    assert "No findings." in cli.text("report", cli.record("r.glassheap", program("reports_habits"), habit))


@pytest.mark.parametrize("habit, kind, words", [
    ("no_release", "release_skipped", ["'disabled'", "M_DECAY_TIME"]),
    ("thrash", "large_cache_thrashing", ["reuse_a_large_buffer", "'entry_too_large'", "M_CACHE_SIZE_MAX"])])
def test_a_bad_setting_is_found_with_its_cure(cli, program, habit, kind, words):
    path = cli.record("r.glassheap", program("reports_habits"), habit)
    with cli.live(program("reports_habits"), habit, options="") as pid:
        for subject in pid, path:
            [finding] = cli.json("report", subject)["findings"]
            assert finding["kind"] == kind
            assert all(word in finding["title"] + finding["evidence"] + finding["advice"] for word in words)
