"""The command line that all commands share."""

import re

import pytest

COMMANDS = ["run", "record", "report", "top", "diff", "wss", "cc", "serve"]


def test_version(lab):
    assert re.fullmatch(r"glassheap \d+\.\d+\.\d+\n", lab.call([lab.glassheap, "--version"]).stdout)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_listed_and_fits_a_terminal(lab, name):
    assert f"\n  {name} " in lab.call([lab.glassheap, "--help"]).stdout
    result = lab.call([lab.glassheap, name, "--help"])
    assert result.returncode == 0 and result.stdout.startswith(f"usage: glassheap {name} ")
    assert result.stdout == lab.call([lab.glassheap, "help", name]).stdout
    assert max(map(len, result.stdout.partition("Examples:")[0].splitlines()[1:])) <= 80


@pytest.mark.parametrize("words, message", [
    ("", "usage: glassheap COMMAND"),
    ("python3", "unknown command 'python3'"),
    ("run", "missing the command to run"),
    ("run --", "missing the command to run"),
    ("run --bogus true", "unknown option '--bogus'"),
    ("run -x true", "unknown option '-x'"),
    ("run --follow=1 true", "--follow takes no value"),
    ("run -o -- true", "--output needs a value"),
    ("run --interval", "--interval needs a value"),
    ("run --interval soon true", "bad value 'soon' for --interval"),
    ("run --interval 0 true", "at least 1 ms"),
    ("run --sample-bytes -5 true", "bad value '-5' for --sample-bytes"),
    ("run --cold --sample-bytes 0 true", "samples none"),
    ("run --cold-after 1ms true", "at least 100 ms"),
    ("record", "missing the id"),
    ("record 1 2", "unexpected argument '2'"),
    ("run --\x1b[2J true", "unknown option '--\\x1b[2J'"),
])
def test_bad_usage_is_named_and_starts_nothing(lab, words, message):
    result = lab.call([lab.glassheap, *words.split()])
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert not list(lab.folder.iterdir())


@pytest.mark.parametrize("typed", ["250ms", " 250 MS ", "0.25s", "0.25"])
def test_a_duration_as_people_type_it(lab, typed):
    assert lab.run("", "--interval", typed).returncode == 0
    assert lab.column("SELECT interval_ms FROM recording") == [250]


def test_flags_after_the_command_are_the_commands(lab):
    result = lab.call([lab.glassheap, "run", "printf", "%s,", "--help", "-o", "--"])
    assert result.stdout == "--help,-o,--,"


def test_output_that_cannot_be_written_fails(lab):
    result = lab.call(["sh", "-c", '"$0" --help > /dev/full', lab.glassheap])
    assert result.returncode == 1 and "No space left" in result.stderr
