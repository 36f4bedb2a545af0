#include "inspect/facts.h"

const struct gh_facts gh_proc_facts = {.process = gh_process_read,
                                       .describe = gh_process_describe,
                                       .threads = gh_process_list_threads,
                                       .mappings = gh_mappings_read,
                                       .residency = gh_residency_open,
                                       .explain = gh_process_explain,
                                       .find_cgroup = gh_cgroup_find};
