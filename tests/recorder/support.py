"""Starts glassheap on the program of recorded.c, and reads the recording with plain SQL."""

import contextlib
import json
import os
import select
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

MIB = 1 << 20
LIMIT_SECONDS = 120
PARTS = ["heap_live", "heap_rounding", "heap_pinned", "heap_retained", "heap_metadata", "profiler", "shadow",
         "stacks", "files", "shared", "other_anonymous"]

# The counters of a memory cgroup, in both versions' files, faked in a private mount namespace.
FAKE_CGROUP = r"""
mount -t tmpfs none /sys/fs/cgroup
v1=$(sed -n 's/^[0-9]*:memory://p' /proc/self/cgroup) v2=$(sed -n 's/^0:://p' /proc/self/cgroup)
if [ -n "$v1" ]; then group=/sys/fs/cgroup/memory$v1; else group=/sys/fs/cgroup$v2; fi
mkdir -p "$group"
ln -s "$PWD/events" "$group/memory.events"; ln -s "$PWD/events" "$group/memory.oom_control"
echo "${LIMIT:-67108864}" | tee "$group/memory.max" "$group/memory.limit_in_bytes" > /dev/null
echo "${CHARGE:-1000}" | tee "$group/memory.current" "$group/memory.usage_in_bytes" > /dev/null
ln -s "$PWD/stat" "$group/memory.stat"
exec "$@"
"""


def eventually(condition):
    deadline = time.monotonic() + LIMIT_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def read_line(stream):
    assert select.select([stream], [], [], LIMIT_SECONDS)[0], "no output came"
    return stream.readline().decode()


def said(process, word):
    """Waits for a `say` step, and gives the pid that it printed."""
    heard, pid = read_line(process.stdout).split()
    assert heard == word
    return int(pid)


def go_on(process):
    """Ends a `wait` step."""
    process.stdin.write(b"\n")


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def holds(live_bytes, mebibytes):
    return mebibytes * MIB <= live_bytes < mebibytes * MIB + 64 * 1024


def can_unshare():
    return subprocess.run(["unshare", "-Urmn", "true"], capture_output=True).returncode == 0


class Lab:
    """One test's folder, recording and processes."""

    def __init__(self, glassheap, program, folder):
        self.glassheap, self.program, self.folder = glassheap, program, folder
        self.path = folder / "out.glassheap"
        self.processes = []

    def command(self, steps, *flags):
        target = [self.program, *steps.split()] if isinstance(steps, str) else steps
        return [self.glassheap, "run", "-o", self.path, *flags, "--", *target]

    def call(self, command, **more):
        return subprocess.run(command, **{"cwd": self.folder, "capture_output": True, "text": True,
                                          "input": "", "timeout": LIMIT_SECONDS, **more})

    def run(self, steps, *flags, **more):
        return self.call(self.command(steps, *flags), **more)

    def spawn(self, command, **more):
        pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
        self.processes.append(subprocess.Popen(command, cwd=self.folder, bufsize=0, **{
            "process_group": 0, **pipes, **more}))
        return self.processes[-1]

    def start(self, steps, *flags, **more):
        return self.spawn(self.command(steps, *flags), **more)

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            if process.stdin:
                process.stdin.close()

    def rows(self, sql, *values):
        with contextlib.closing(sqlite3.connect(f"file:{self.path}?mode=rw", uri=True, timeout=60)) as file:
            return file.execute(sql, values).fetchall()

    def column(self, sql, *values):
        return [row[0] for row in self.rows(sql, *values)]

    def wait_for(self, sql, *values):
        eventually(lambda: self.path.exists() and self.path.stat().st_size)
        return eventually(lambda: self.rows("SELECT 1 FROM sqlite_master") and self.rows(sql, *values))

    def wait_until_read(self, pid, mebibytes=0):
        self.wait_for("SELECT 1 FROM snapshots JOIN processes ON processes.id = process_id "
                      "WHERE pid = ? AND live_bytes >= ?", pid, mebibytes * MIB)

    def marks(self):
        return dict(self.rows("SELECT label, live_bytes FROM snapshots WHERE kind = 'mark'"))

    def live_at_exit(self):
        return self.column("SELECT live_bytes FROM snapshots WHERE kind = 'exit' ORDER BY live_bytes")

    def report(self, *flags):
        result = self.call([self.glassheap, "report", self.path, "--json", *flags])
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert sum(report["rss"]["parts"].get(part) or 0 for part in PARTS) == report["rss"]["total"]
        return report


def open_lab(glassheap, program, folder):
    """The body of a fixture."""
    with contextlib.closing(Lab(glassheap, program("recorded"), folder)) as lab:
        yield lab
