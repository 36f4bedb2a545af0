"""The list of every block."""

import subprocess

import pytest

SIZES = [1, 12, 13, 100, 4092, 5000, 40000, 65532, 70000, 300000, 5 << 20, 70 << 20]


@pytest.mark.parametrize("options", ["sample_bytes=1", "sample_bytes=0", "hardening=strict:sample_bytes=1",
                                     "guard_bytes=1:sample_bytes=1"])
def test_each_byte_leads_to_its_block(tools, options):
    with tools.start(*(f"block={size}" for size in SIZES), "untouched=4096", options=options) as subject:
        *blocks, mapping = subject.noted
        asked = [start + offset for start, size in zip(blocks, SIZES) for offset in (0, size // 2, size - 1)]
        command = [tools.program("find_blocks"), *map(str, [subject.pid, *asked, mapping, 0, 2**63])]
        output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout
        heap = tools.json("report", subject.pid)["heap"]
    totals, *rows = [tuple(map(int, line.split())) for line in output.splitlines()]
    assert totals == (heap["live_blocks"], heap["live_bytes"], 0)
    is_sampled = int("sample_bytes=1" in options)
    assert rows == [(start, size, is_sampled, 1) for start, size in zip(blocks, SIZES) for _ in range(3)] + [
        (0, 0, 0, 0)] * 3
