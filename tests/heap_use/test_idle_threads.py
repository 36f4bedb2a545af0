"""Idle and ended threads hold little. glibc, whose threads share a few arenas, is the yardstick."""

MIB = 1 << 20


def test_an_idle_pool_holds_at_most_twice_what_it_does_on_glibc(figures, on_glibc):
    assert figures("idle_pool", 200).idle <= 2 * on_glibc("idle_pool", 200).idle


def test_malloc_trim_reaches_what_idle_threads_hold(figures, on_glibc):
    assert figures("idle_pool", 200).trimmed <= on_glibc("idle_pool", 200).idle


def test_the_half_empty_memory_of_idle_threads_serves_others(figures, on_glibc):
    name = "idle_owners_of_sparse_memory"
    assert figures(name, 100).idle < on_glibc(name, 100).idle


def test_the_records_of_ended_threads_go_back(figures):
    """That is 2 KiB a thread, of which the stacks that glibc keeps for reuse take a quarter."""
    assert figures("threads_end", 4000).kept <= 8 * MIB
