"""The recorder's memory, against a program with a million different stacks."""

from recorder.support import MIB

KEPT_STACKS = 1 << 18


def test_the_recorders_memory_is_capped(lab, program):
    result = lab.run([program("many_stacks"), "1000000"], "--sample-bytes", "1")
    assert result.returncode == 0 and int(result.stdout.split()[1]) * 1024 < 200 * MIB
    assert lab.column("SELECT count(*) FROM sites") == [KEPT_STACKS]
    [(snapshot, stacks, dropped)] = lab.rows(
        "SELECT id, depot_stacks, depot_dropped FROM snapshots WHERE kind = 'mark' LIMIT 1")
    assert stacks > 1000000 and dropped == stacks - KEPT_STACKS
    totals = f"FROM site_totals WHERE snapshot_id = {snapshot}"
    assert lab.column(f"SELECT sum(allocated_samples) {totals}") == [stacks]
    assert lab.column(f"SELECT live_bytes {totals} AND site_id = 0") == [MIB]
