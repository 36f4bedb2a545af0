"""`diff` of two scans, and what `leaks` says to someone who gives it the wrong thing."""

import subprocess

import pytest

SOURCE = r"""
#include <stdlib.h>
#include <string.h>
struct { void *cache[64], *steady; } server;
static void *hidden;
#define SIX(x) *x##a, *x##b, *x##c, *x##d, *x##e, *x##f
struct { void SIX(a), SIX(b), SIX(c), SIX(d); } wide;
int main(int count, char **words) {
    for (int i = 0; i < atoi(words[1]); i++)
        server.cache[i] = calloc(1, 1000);
    server.steady = calloc(1, 500);
    hidden = calloc(1, atoi(words[2]));
    for (int i = 0; i < 24; i++)
        ((void **)&wide)[i] = calloc(1, i ? 100 + i : atoi(words[3]));
}
"""


@pytest.fixture
def scan(cli):
    (cli.folder / "a.c").write_text(SOURCE)

    def run(name, *sizes, flag="-g"):
        subprocess.run(["gcc", flag, "-fno-builtin", "a.c", "-o", "a"], cwd=cli.folder, check=True)
        return " ".join(cli.call("run", "-o", name, "--leaks", "--", "./a", *sizes).stderr.split())
    return run


def test_a_diff_names_the_holders_that_changed(cli, scan):
    scan("one", 2, 9000, 1)
    scan("two", 50, 4000, 701)
    holders = cli.json("diff", "one", "two")["holders"]
    assert [(each["path"].split(" > ")[-1].split()[0], *each["bytes"].values()) for each in holders] == [
        ("server", 2500, 50500, 48000), ("server.cache", 2000, 50000, 48000), ("hidden", 9000, 4000, -5000),
        ("wide.aa", None, 701, None), ("wide", 2577, 3277, 700)]
    table = cli.call("diff", "one", "two").stdout.split("by holder")[1].splitlines()[2:]
    assert len(table) == 4 and "+47 KiB  server > server.cache" in table[0]
    assert "No holder changed" in cli.call("diff", "one", "one").stdout
    cli.call("run", "-o", "plain", "--", "./a", 1, 1, 1)
    assert cli.json("diff", "plain", "two")["holders"] is None


def test_a_stripped_program_is_told_how_to_get_names(scan):
    assert "To name the globals of a," in scan("stripped", 50, 1, 1, flag="-s")
    assert "To name the globals" not in scan("whole", 50, 1, 1)


def test_leaks_names_what_is_wrong_with_its_operand(cli):
    (cli.folder / "empty").touch()
    (cli.folder / "text").write_text("some words")
    for operand, words in (("nginx", "pgrep"), ("empty", "ulimit -c"), ("text", "not a core file"),
                           (".", "not a regular file"), ("no/core", "No such file")):
        assert words in cli.call("leaks", operand, "--fail-over", 0, status=2).stderr
    assert "did you mean 'leaks'" in cli.call("leak", 1, status=2).stderr


def test_leaks_refuses_an_output_before_it_reads_the_process(cli):
    (cli.folder / "taken").write_text("kept")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert "already exists" in cli.call("leaks", process.pid, "-o", "taken", status=1).stderr
        assert "cannot create" in cli.call("leaks", process.pid, "-o", "no/folder", status=1).stderr
        for name in "taken", "fresh":
            cli.call("leaks", process.pid, "-fo", name, status=1)
    assert (cli.folder / "taken").read_text() == "kept" and not (cli.folder / "fresh").exists()
