"""A mapping that grows while smaps is read, which recent kernels then show again and again."""

import json
import subprocess

import pytest

MIB = 1 << 20


def test_it_is_read_to_the_end_and_counted_once(glassheap, program, preloaded):
    def ask(*words):
        return subprocess.check_output([glassheap, *words, str(grower.pid), "--json"], timeout=60)

    with subprocess.Popen([program("grower")], env=preloaded("allow_inspect=1"), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as grower:
        try:
            assert grower.stdout.readline() == "ready\n"
            still = json.loads(ask("report"))
            print(file=grower.stdin, flush=True)
            assert grower.stdout.readline() == "growing\n"
            reports = [json.loads(ask("report")) for _ in range(3)]
            intervals = json.loads(ask("wss", "--interval", "20ms", "--count", "3"))["intervals"]
        finally:
            grower.kill()
    total = still["rss"]["total"]
    assert 317 * MIB < total < 325 * MIB
    for report in reports:
        assert report["rss"]["parts"] == pytest.approx(still["rss"]["parts"], abs=MIB)
        assert report["pss_bytes"] == pytest.approx(still["pss_bytes"], abs=2 * MIB)
    assert [one["resident_bytes"] for one in intervals] == pytest.approx([total] * 3, abs=MIB)
