"""`glassheap top` in a real terminal: a tmux server of the test's own."""

import os
import re
import shlex
import subprocess
import sys
import tempfile

import pytest
from consumers import eventually


class Terminal:
    def __init__(self, folder):
        self.socket = os.path.join(folder, "tmux")

    def tmux(self, *arguments):
        return subprocess.run(["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *map(str, arguments)],
                              capture_output=True, text=True, check=True, timeout=60).stdout

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)

    def shows(self, pattern):
        def probe():
            self.screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, self.screen, re.M)
        try:
            return eventually(probe)
        except AssertionError:
            pytest.fail(f"no {pattern} in:\n{self.screen}")


@pytest.fixture
def top(glassheap):
    # A socket's path is short, which pytest's own folders need not be.
    with tempfile.TemporaryDirectory(prefix="top") as folder:
        terminal = Terminal(folder)

        def open_top(*arguments, variables=("LC_ALL=C.UTF-8",)):
            command = shlex.join(["env", *variables, glassheap, "top", *map(str, arguments)])
            # The watcher ends the server even if this test is killed.
            watcher = f"tail --pid={os.getpid()} -s 0.2 -f /dev/null; tmux kill-server"
            terminal.tmux("new-session", "-d", "-x", 100, "-y", 30, "sh", "-c",
                          f"({watcher}) & {command}; echo status $?; read _")
            return terminal

        yield open_top
        terminal.tmux("kill-server")


def first_site(function):
    return rf"SITE.*\n.* {function} \("


def test_a_live_process_until_it_ends(top, subject):
    target = subject()
    terminal = top(target.pid, "--interval", "100ms")
    terminal.shows(rf"pid {target.pid}\)")
    target.tell("grow")
    terminal.shows(r"live heap +16 MiB +\d+% █")
    terminal.shows(r"^history .*█")
    terminal.press("Space")
    terminal.shows("PAUSED")
    target.tell("grow")
    terminal.press("Space")
    terminal.shows(r"^ +32 MiB .* new_entry \(subject.c:\d+\) < grow_cache < main")
    target.kill()
    terminal.shows("has ended")
    terminal.press("Enter")
    terminal.shows(r"ENDED(.*\n)+#1 +grow_cache")
    terminal.press("q")
    terminal.shows("status 0")


def test_mappings_come_by_resident_bytes(top, glassheap, program, tmp_path):
    subprocess.run([glassheap, "run", "-o", "maps", "--", program("mappings_known"), "every_kind"],
                   cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    terminal = top(tmp_path / "maps", "--at", "end")
    terminal.shows(r"SITE.*\n +10 MiB .* cut_up \(known.c:\d+\) \[mapping\]")
    terminal.press("l")
    terminal.shows(first_site("reserve"))
    terminal.press("/", "<b>", "Enter")
    terminal.shows(r"SITE \(1 with <b>\)\n.* map_file ")


def test_sites_sort_filter_and_open(top, recording):
    terminal = top(recording, "--at", "end")
    terminal.shows(first_site("new_entry"))
    for key, heading, function in [("s", "LIVE", "new_entry"), ("s", "PINNED", "keep_sessions"),
                                   ("s", "ALLOCATED", "churn_buffers"), ("b", "BLOCKS", "new_entry")]:
        terminal.press(key)
        terminal.shows(rf"\*{heading}.*" + first_site(function))
    terminal.press("c")
    terminal.shows("run --cold")
    terminal.press("Down", "Enter")
    terminal.shows(r"512 KiB live.* 2048 blocks(.*\n)+#0 +keep_sessions +subject.c:\d+.*\n#1 +main")
    terminal.press("Enter", "/", "CHURNq", "BSpace", "Enter")
    terminal.shows(r"SITE \(1 with CHURN\)\n.* churn_buffers")
    terminal.press("Escape")
    terminal.shows(first_site("new_entry"))
    terminal.press("?")
    terminal.shows("sort by the next column")


def test_moments_and_processes_of_a_recording(top, cli, tmp_path):
    script = ("import ctypes, os\n"
              "mark = ctypes.CDLL(None).glassheap_mark\n"
              "if os.fork() == 0: mark(b'in child'); os._exit(0)\n"
              "os.wait(); big = b'x' * (32 << 20); mark(b'first'); mark(b'second')")
    assert cli("run", "-o", tmp_path / "tree.ghr", "--", sys.executable, "-c", script).returncode == 0
    terminal = top(tmp_path / "tree.ghr", "--at", "second")
    parent, place = terminal.shows(r"pid (\d+).*\[second .*?(\d+)/").groups()
    terminal.press("Left")
    terminal.shows(rf"\[(.* )?{int(place) - 1}/")
    terminal.press("Right")
    terminal.shows(r"\[second")
    terminal.press("n")
    terminal.shows(rf"\(pid (?!{parent}\))")


def test_every_page_survives_any_size(top, recording):
    terminal = top(recording, "--at", "end")
    terminal.shows("ALLOCATED")
    terminal.resize(40, 12)
    terminal.shows(r"^ +\*RESIDENT +SITE.*\n +16 MiB +new_entry")
    for key in ["End", "Enter", "?", "?", "Home"]:
        terminal.press(key)
        for columns, rows in [(1, 1), (9, 3), (20, 7), (2, 50), (300, 2)]:
            terminal.resize(columns, rows)
            terminal.press("Down")
    terminal.resize(160, 50)
    terminal.shows(r"ALLOCATED(.*\n){30,}q quit")


def test_names_cannot_steer_the_terminal_and_ascii_works(top, subject):
    target = subject("\x1b[2Jé")
    target.tell("grow")
    terminal = top(target.pid, variables=["LC_ALL=C"])
    terminal.shows(r"^\\x1b\[2J\? \(pid")
    terminal.shows(r"live heap +16 MiB +\d+% ##")
    assert terminal.screen.isascii()


def test_without_the_library_it_says_how_to_get_more(top, start):
    terminal = top(start("sleep", 600).pid)
    terminal.shows(r"mapped files(.*\n)+No sites: it does not use glassheap")


@pytest.mark.parametrize("name", ["dumb", "no-such-terminal"])
def test_a_terminal_that_cannot_be_drawn_on(top, recording, name):
    top(recording, variables=[f"TERM={name}"]).shows(rf"cannot draw .*{name}(.*\n)+status 1")


def test_without_a_terminal(cli, recording):
    result = cli("top", recording, stdin=subprocess.DEVNULL)
    assert result.returncode == 1 and "glassheap report" in result.stderr


def test_a_tree_opens_with_the_service(top, subject):
    target = subject()
    child = target.tell("grow", "fork")
    terminal = top(target.pid)
    terminal.shows(r"\(2 processes\): \d+ MiB, each page counted once")
    terminal.shows(rf"^ .*iB .* {child} +outputs_subject")


def test_n_goes_through_the_processes_of_a_live_service(top, subject):
    parent = subject()
    child = parent.tell("fork")
    terminal = top(parent.pid, "--interval", "100ms")
    for pid in parent.pid, child, parent.pid:
        terminal.shows(rf"pid {pid}\)")
        terminal.press("n")


def test_a_core_shows_no_figure_that_it_lacks(top, subject, tmp_path):
    target = subject()
    target.tell("grow")
    subprocess.run(["gcore", "-o", tmp_path / "core", str(target.pid)], check=True, capture_output=True,
                   timeout=120)
    terminal = top(tmp_path / f"core.{target.pid}")
    terminal.shows(r"RSS is not in a core, live heap 1[67] MiB(.*\n)+.* new_entry ")
    for key, sign in [("s", r"\*ALLOCATED"), ("b", r"\*BLOCKS"), ("Enter", "live samples")]:
        assert "EiB" not in terminal.screen and "1844674" not in terminal.screen
        terminal.press(key)
        terminal.shows(sign)
    assert "EiB" not in terminal.screen and "resident" not in terminal.screen
