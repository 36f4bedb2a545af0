"""`diff` between moments and across rebuilds."""

import re

import pytest

SOURCE = """
#include <stdlib.h>
#include <string.h>
%s
void *volatile sink;
void steady(void) { for (int i = 0; i < 2000; i++) memset(sink = malloc(5000), 1, 5000); }
void growing(void) { for (int i = 0; i < %d; i++) memset(sink = malloc(10000), 1, 10000); }
void untouched(void) { sink = malloc(%d); }
int main(void) { steady(); growing(); untouched(); return 0; }
"""


def record_build(cli, name, flags, padding, blocks, untouched=1):
    (cli.folder / f"{name}.c").write_text(SOURCE % (padding, blocks, untouched))
    cli.shell(f"cc {flags} {name}.c -o {name}")
    return cli.record(f"{name}.glassheap", f"./{name}", sample_bytes=1)


@pytest.fixture(scope="module")
def builds(module_cli):
    moved = "\n" * 30 + "int added(int x) { return x * x; }"
    return (record_build(module_cli, "old", "-g -O0", "", 1000),
            record_build(module_cli, "new", "-g -O2", moved, 4000))


def changes(cli, diff):
    return {cli.own_function(site): site["live_bytes"]["change"] for site in diff["sites"]
            if site["live_bytes"]["change"]}


def test_sites_match_across_a_rebuild(cli, builds):
    diff = cli.json("diff", *builds)
    assert changes(cli, diff) == {"growing": 30000000}
    assert cli.site(diff, "steady")["live_bytes"] == {"before": 10000000, "after": 10000000, "change": 0}
    assert diff["heap"]["live_bytes"]["change"] == 30000000
    assert sum(part["change"] for part in diff["rss"]["parts"].values()) == diff["rss"]["total"]["change"]
    text = cli.text("diff", *builds)
    assert re.search(r"live heap .* \+29 MiB", text) and re.search(r"\+29 MiB .* growing \(new.c:37\)", text)
    assert re.search(r"-29 MiB .* growing", cli.text("diff", *reversed(builds)))


def test_stripped_builds_still_add_up(cli):
    old, new = record_build(cli, "a", "-s", "", 1000), record_build(cli, "b", "-s", "int f(void) {}", 1100)
    assert changes(cli, cli.json("diff", old, new)) == {None: 1000000}
    assert len(cli.json("diff", old, old)["sites"]) == 3


def test_fail_over_is_a_gate(cli, builds):
    assert "over the limit of 20 MiB" in cli.call("diff", *builds, "--fail-over", "20 MiB", status=1).stderr
    cli.call("diff", *builds, "--fail-over", "20m", "--json", status=1)
    cli.call("diff", *builds, "--fail-over", "40M")
    cli.call("diff", *reversed(builds), "--fail-over", "1")
    assert "No site changed" in cli.text("diff", builds[0], builds[0], "--fail-over", "0")
    assert "missing" in cli.call("diff", builds[0], "missing@end", "--fail-over", "1G", status=2).stderr


def test_the_gate_sees_a_leak_that_is_not_resident(cli, builds):
    leaky = record_build(cli, "leaky", "-g", "", 1000, untouched=100000000)
    assert "the live heap grew" in cli.call("diff", builds[0], leaky, "--fail-over", "20M", status=1).stderr


def test_moments_of_one_recording(cli, program):
    path = cli.record("a@b.glassheap", program("reports_known_sites"), "c@d", sample_bytes=1)
    assert changes(cli, cli.json("diff", f"{path}@half", f"{path}@c@d")) == {
        "keep_middle": 30000000, "keep_large": 27000000, "keep_a_quarter": 15000000}
    assert cli.json("diff", f"{path}@half", path)["after"]["moment"]["peak"]
    assert "no moment 'later'" in cli.call("diff", path, f"{path}@later", status=2).stderr
