gh_add_scenarios(heap_use support.c call_meter.c instructions.c
                 bounded_work.c cgroup.c clean_blocks.c idle_threads.c large_blocks.c quarantine.c rare_calls.c release.c reuse.c)
# Apart, since the static arrays of the others would count against the limits.
gh_add_scenarios(host_limits support.c limits.c)
gh_add_pytests()
