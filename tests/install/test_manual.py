"""The manual pages, docs/commands.md and bash completion agree with the command."""

import os
import re

import pytest
from installed import run

COMPLETE = r"""
. /usr/share/bash-completion/bash_completion
. "$1"
COMP_LINE=$2 COMP_POINT=${#2}
read -ra COMP_WORDS <<<"${2//=/ = }"
[[ $2 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
compopt() { :; } # It only works inside readline.
_glassheap
printf '%s\n' "${COMPREPLY[@]}"
"""


@pytest.fixture(scope="module")
def flags(glassheap):
    """By command, as --help lists them."""
    commands = re.findall(r"^  (\w+)  ", run(glassheap, "--help").stdout, re.M)
    assert {"run", "report", "cc"} <= set(commands)
    flag = re.compile(r"^  (?:-\w,|   ) (--[\w-]+)", re.M)
    return {command: set(flag.findall(run(glassheap, command, "--help").stdout)) for command in commands}


@pytest.fixture
def complete(build, tmp_path):
    (tmp_path / "server.ghr").touch()
    script = build / "packaging/completion.bash"
    return lambda line: set(run("bash", "-c", COMPLETE, "bash", script, line, cwd=tmp_path).stdout.split())


def manual(build, section):
    return re.sub(r".\x08", "", run("mandoc", "-Tascii", build / f"packaging/glassheap.{section}").stdout)


@pytest.mark.parametrize("section", [1, 3, 7])
def test_manual_pages_are_well_formed(build, section):
    run("mandoc", "-Tlint", "-Wwarning", build / f"packaging/glassheap.{section}")


def test_the_manual_has_every_flag_under_its_command(build, flags):
    sections = dict(re.findall(r"^   (\w+)\n(.*?)(?=^ {0,3}\S)", manual(build, 1), re.M | re.S))
    assert sections.keys() == flags.keys()
    for command, names in flags.items():
        assert names - set(re.findall(r"--[\w-]+", sections[command])) <= {"--help"}


def test_the_manual_has_every_option_with_its_default(build, library):
    printed = run("true", LD_PRELOAD=library, GLASSHEAP_OPTIONS="help=1").stderr
    listed = re.findall(r"^  (\w+=.*)", printed, re.M)
    assert "sample_bytes=524288" in listed
    assert set(listed) - set(manual(build, 7).split()) == {"help=1"}


def test_the_commands_page_is_up_to_date(root, build, tmp_path):
    run(build / "packaging/gh_manual", root / "packaging/commands.md.in", tmp_path / "commands.md")
    assert (root / "docs/commands.md").read_text() == (tmp_path / "commands.md").read_text(), \
        "to write it again: cmake --build build --target commands_page"


def test_completion_offers_every_command_and_flag(complete, flags):
    assert complete("glassheap ") == {*flags, "help"}
    for command, names in flags.items():
        assert complete(f"glassheap {command} --") == names


@pytest.mark.parametrize("line, offered", [
    ("glassheap rep", "report"),
    ("glassheap report ser", "server.ghr"),
    ("glassheap report server.ghr --at pe", "peak"),
    ("glassheap report server.ghr --at=pe", "peak"),
    ("glassheap run -o ser", "server.ghr"),
    ("glassheap run -o out.ghr -- unam", "uname"),
    ("glassheap run --interval 10ms unam", "uname"),
    ("glassheap run --interval=10ms --col", "--cold"),
    ("glassheap run -- cat ser", "server.ghr"),
    ("glassheap cc --fields gc", "gcc"),
])
def test_completion_of_values(complete, line, offered):
    assert offered in complete(line)


def test_completion_of_process_ids(complete):
    assert str(os.getpid()) in complete("glassheap wss ")
