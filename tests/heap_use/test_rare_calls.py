"""Rare calls cost about what they do on glibc, counted in work. The `rare` benchmark has the times."""


def test_a_forked_child_does_not_work_for_each_thread_of_its_parent(figures, on_glibc):
    """glibc's own fork visits each thread's stack."""
    ours, control = (run("fork_beside_idle_threads", 2000) for run in (figures, on_glibc))
    assert ours.child_faults <= control.child_faults + 500
    assert ours.page_tables <= 4 * control.page_tables


def test_calls_in_a_late_thread_destructor_are_ordinary_ones(figures, on_glibc):
    """Sampling is off, because one sample takes more instructions than all these calls."""
    name = "calls_in_a_late_destructor"
    control = on_glibc(name)
    assert control.finished
    assert figures(name, options="sample_bytes=0", MOST_STEPS=str(2 * control.instructions)).finished


def test_mallinfo2_does_not_grow_with_the_blocks(figures):
    few = figures("mallinfo2_of_blocks", 2000)
    assert few.finished
    assert figures("mallinfo2_of_blocks", 20_000_000, MOST_STEPS=str(2 * few.instructions + 2000)).finished
