"""Makes the recorder's system calls fail, one in each run.

By default that is a middle and the last call of each kind; GLASSHEAP_EVERY_FAULT=1 tries all but close.
"""

import collections
import os
import re
from pathlib import Path

STEPS = "hold 2 mark full say finished exit 3"
# These cannot fail, or glibc and the sanitizers end the process if they do.
INFALLIBLE = {"exit_group", "getpid", "gettid", "getuid", "geteuid", "getgid", "clock_gettime", "futex",
              "brk", "rt_sigprocmask", "rt_sigaction", "sched_yield", "sigaltstack"}
# In a build with ASan these are its allocator's, which cannot go on without them.
ASANS_OWN = {"mmap", "munmap", "mprotect", "madvise"}


def trace(lab, *options):
    for path in lab.folder.glob("out.*"):
        path.unlink()
    # LeakSanitizer cannot work under strace.
    command = ["strace", "-o", lab.folder / "trace", *options, *lab.command(STEPS, "--sample-bytes", "0")]
    return lab.call(command, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"})


def faults(lab):
    """Each call after the loader's, as its name and its number among those with that name."""
    trace(lab)
    spared = INFALLIBLE | (ASANS_OWN if b"__asan_init" in Path(lab.glassheap).read_bytes() else set())
    counts = collections.Counter()
    numbers = collections.defaultdict(list)
    started = False
    for line in (lab.folder / "trace").read_text().splitlines():
        if call := re.match(r"(\w+)\(", line):
            counts[call[1]] += 1
            started = started or (lab.program in line and call[1] != "execve")
            if started and call[1] not in spared:
                numbers[call[1]].append(counts[call[1]])
    for name, each in numbers.items():
        # A close that strace fails leaves the descriptor open, as no real one does, and a pipe may never end.
        tries_all = os.environ.get("GLASSHEAP_EVERY_FAULT") and name != "close"
        chosen = each if tries_all else {each[len(each) // 2], each[-1]}
        yield from ((name, number) for number in sorted(chosen))


def test_each_call_fails_in_turn(lab):
    chosen = list(faults(lab))
    assert len(chosen) > 40
    for name, number in chosen:
        result = trace(lab, "-e", f"trace={name}", "-e", f"inject={name}:error=ENOMEM:when={number}")
        what = f"{name} #{number}: status {result.returncode}\n{result.stderr}"
        if not result.stdout:
            assert result.returncode in (125, 126, 127) and result.stderr.startswith("glassheap: "), what
            continue
        assert result.stdout.startswith("finished") and result.returncode == 3, what
        if "is not recorded" in result.stderr and not lab.path.exists():
            continue
        assert lab.column("PRAGMA integrity_check") == ["ok"], what
        was_counted = lab.column("SELECT marks_skipped FROM recording") == [1]
        was_said = re.search("^glassheap: .*(cannot|stopped)", result.stderr, re.MULTILINE)
        assert "full" in lab.marks() or was_counted or was_said, what
