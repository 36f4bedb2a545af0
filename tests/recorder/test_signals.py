"""Signals and job control under `run`."""

import fcntl
import os
import pty
import select
import shlex
import signal
import termios

import pytest

from recorder.support import LIMIT_SECONDS, eventually, go_on, read_line, said, state


def heard_until_the_last(run):
    run.send_signal(signal.SIGRTMAX)
    return [int(line) for line in run.communicate(timeout=LIMIT_SECONDS)[0].split()][:-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT,
                                    signal.SIGUSR1, signal.SIGWINCH, signal.SIGALRM])
def test_a_signal_to_run_alone_is_forwarded(lab, number):
    run = lab.start("signals")
    said(run, "listening")
    run.send_signal(number)
    assert heard_until_the_last(run) == [number]
    assert run.returncode == 0


@pytest.mark.parametrize("steps", ["signals", "leave-group signals"])
def test_a_signal_to_the_group_arrives_once(lab, steps):
    run = lab.start(steps)
    lab.wait_until_read(said(run, "listening"))
    # Real-time signals queue, so a second copy could not hide behind the first.
    os.killpg(run.pid, signal.SIGRTMIN)
    assert heard_until_the_last(run) == [signal.SIGRTMIN]


def test_a_signal_to_the_parent_does_not_bounce(lab):
    assert lab.run(["sh", "-c", "kill -USR1 $PPID; sleep 0.2"]).returncode == 0


def test_termination_still_gives_the_summary(lab):
    run = lab.start("hold 4 say ready wait")
    lab.wait_until_read(said(run, "ready"), 4)
    run.terminate()
    assert run.wait(LIMIT_SECONDS) == -signal.SIGTERM
    assert b"live heap" in run.stderr.read()


def test_stopping_run_stops_the_command(lab):
    run = lab.start("say ready wait exit 3")
    pid = said(run, "ready")
    run.send_signal(signal.SIGTSTP)
    eventually(lambda: state(pid) == state(run.pid) == "T")
    run.send_signal(signal.SIGCONT)
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 3


def test_a_command_that_is_stopped_and_continued_by_its_pid(lab):
    run = lab.start("say ready wait exit 3")
    pid = said(run, "ready")
    os.kill(pid, signal.SIGSTOP)
    lab.wait_for("SELECT 1 FROM snapshots WHERE state = 'T'")
    os.kill(pid, signal.SIGCONT)
    go_on(run)
    assert run.wait(LIMIT_SECONDS) == 3


def test_with_follow_a_signal_reaches_the_daemon(lab):
    run = lab.start("daemon signals", "--follow")
    said(run, "listening")
    lab.wait_for("SELECT 1 FROM processes WHERE is_root AND ending = 'exit'")
    run.terminate()
    assert int(read_line(run.stdout)) == signal.SIGTERM
    assert heard_until_the_last(run) == []


class Terminal:
    def __init__(self, lab):
        self.master, slave = pty.openpty()
        self.screen = ""
        lab.spawn(["bash", "--norc", "--noediting", "-i"], stdin=slave, stdout=slave, stderr=slave,
                  process_group=None, start_new_session=True, env={**os.environ, "PS1": "prompt> "},
                  preexec_fn=self.take_control)
        os.close(slave)
        self.type("", "prompt> ")

    @staticmethod
    def take_control():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def type(self, keys, expected):
        os.write(self.master, keys.encode())
        while expected not in self.screen:
            assert select.select([self.master], [], [], LIMIT_SECONDS)[0], self.screen
            self.screen += os.read(self.master, 4096).decode(errors="replace")
        self.screen = self.screen.partition(expected)[2]


def test_a_key_that_comes_before_the_command_is_started_reaches_it(lab):
    terminal = Terminal(lab)
    delay = ["env", "ASAN_OPTIONS=detect_leaks=0", "strace", "-o", "trace", "-e", "trace=pipe2",
             "-e", "inject=pipe2:delay_enter=1000000:when=1"]
    terminal.type(shlex.join(map(str, [*delay, *lab.command(["sleep", "1000"])])) + "\n", "1000")
    eventually(lambda: (lab.folder / "trace").exists() and "pipe2" in (lab.folder / "trace").read_text())
    terminal.type("\x03", "SIGINT")
    os.close(terminal.master)


def test_job_control_in_a_shell(lab):
    terminal = Terminal(lab)
    script = "test -t 0 && echo on-$((1+1))-tty; read line; echo got-$line; read line"
    terminal.type(shlex.join(map(str, lab.command(["sh", "-c", script]))) + "\n", "on-2-tty")
    terminal.type("\x1a", "Stopped")
    terminal.type("fg\n", "read line")
    terminal.type("word\n", "got-word")
    terminal.type("\x03", "SIGINT")
    terminal.type("echo status-$?\n", "status-130")
    os.close(terminal.master)
