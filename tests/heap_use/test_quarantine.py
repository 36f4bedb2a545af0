"""Under hardening=strict, many threads cause no false report and share one quarantine of under 64 MiB."""

MIB = 1 << 20
STRICT = "hardening=strict"


def test_threads_that_only_free_are_not_reported(scenario):
    done = scenario("heap_use", "threads_that_only_free", 8, options=STRICT)
    assert (done.returncode, done.stderr) == (0, "")


def test_idle_and_ended_threads_share_one_limit(figures):
    kept = figures("threads_free_16_mib_each", 100, options=STRICT)
    assert kept.idle < 64 * MIB
    assert kept.ended < 64 * MIB


def test_consumers_share_one_limit(figures):
    """The peak also has the queue's 10 MiB, and free pages that are kept for reuse."""
    kept = figures("one_producer_and_many_consumers", options=STRICT)
    assert kept.idle < 64 * MIB
    assert kept.peak < (64 + 10 + 64) * MIB
