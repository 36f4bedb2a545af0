"""Threads and forks that have broken other allocators."""

import pytest


def test_fork_while_threads_allocate(passes, on):
    passes("field", "fork_while_threads_allocate", 200 if on else 1000, **on)


def test_fork_while_every_block_is_sampled(passes):
    passes("field", "fork_while_threads_allocate", 200, options="sample_bytes=1")


@pytest.mark.parametrize("name", ["fork_while_a_library_allocates_under_its_lock",
                                  "fork_while_stdio_allocates", "fork_in_a_signal_handler",
                                  "fork_after_a_threads_late_free"])
def test_fork_meets_other_locks(passes, on, name):
    passes("field_forks", name, 63, **on)


def test_fork_handlers_allocate(passes, on):
    passes("field", "fork_handlers_allocate", **on)


@pytest.mark.parametrize("name", ["key_destructors_allocate", "last_key_destructor_allocates"])
def test_short_threads_leave_rss_flat(passes, on, name):
    passes("field", name, 10000, **on)


@pytest.mark.parametrize("size", [100, 200000])
def test_a_sleeping_threads_memory_is_released_by_the_thread_that_frees_it(passes, size):
    passes("field", "sleeping_threads_memory_is_released", size)


def test_producers_and_one_consumer(passes):
    passes("field", "producers_and_one_consumer")


def test_the_process_ends_after_its_main_thread(passes, on):
    passes("field", "main_thread_exits_first", **on)
