"""On Debian's kernel, which has soft-dirty bits, a program that relies on them keeps them while it is
watched."""

import pytest
from machine import Machine, Unavailable

SCRIPT = """
cd /tmp
/soft_dirty true
/soft_dirty 'echo 4 >/proc/$PPID/clear_refs'
/soft_dirty '/glassheap wss $PPID --interval 100ms --count 2 >&2'
/glassheap run --cold-after 100ms -o cold.ghr -- /soft_dirty '
    until /glassheap report cold.ghr --pid $PPID --at end --json 2>&1 | grep -q "cold_bytes.: *[0-9]"; do
        sleep 1
    done'
"""


def test_the_bits_stay(build, glassheap, library, program):
    files = {"/soft_dirty": program("outputs_soft_dirty"), "/glassheap": glassheap,
             "/libglassheap.so": library}
    try:
        done = Machine(build / "machine").run(SCRIPT, files, timeout=300)
    except Unavailable as reason:
        pytest.skip(str(reason))
    assert done.returncode == 0, done.stderr
    unwatched, cleared, under_wss, under_cold = map(int, done.stdout.split())
    assert (unwatched, cleared, under_wss, under_cold) == (128, 0, 128, 128)
    assert done.stderr.count("soft-dirty") == 2
