/* A core file, from the kernel or from gcore, as a source for the collector.
 *
 * A read gives what the process had at that address, or fails: it never gives zeroes for bytes that the core
 * lacks. The mappings include those that it lacks. Its `pid` is 0, since that process is not
 * here. One thread at a time. */
#ifndef GH_CLI_PROBES_CORE_CORE_H
#define GH_CLI_PROBES_CORE_CORE_H

#include "inspect/source.h"

struct gh_core;

struct gh_core_thread {
    int id;
    uint64_t stack_pointer, program_counter;
    uint64_t thread_pointer;          /* 0 if the core does not say */
    uint64_t *words;                  /* every register, general and vector */
    size_t word_count, general_count; /* the general ones come first */
    uint64_t live_stack;              /* as in inspect/recorder_link.h, if it waits for a recorder; else 0 */
    uint64_t call_frame;              /* the frame pointer of the function in which it then waits */
    bool is_in_system_call;           /* false where the registers do not show it */
};

enum gh_gap_cause {
    GH_GAP_TRUNCATED,
    GH_GAP_FILTERED,  /* by coredump_filter */
    GH_GAP_EXCLUDED,  /* by MADV_DONTDUMP */
    GH_GAP_ABANDONED, /* gcore met a page that it could not read, and left the rest of the mapping empty */
    GH_GAP_CAUSE_COUNT
};

/* Memory that the process may have written, and that the core lacks. It may be the library's own. */
struct gh_core_gap {
    uint64_t start, end;
    enum gh_gap_cause cause;
};

/* What the core says of itself. It lasts as long as the core. */
struct gh_core_facts {
    bool is_from_gcore;
    int pid;               /* 0 if it lacks its notes */
    int signal;            /* that ended the process, or 0 */
    uint64_t root_address; /* for gh_collector_expect_root; 0 if none was found */
    struct gh_core_thread *threads;
    size_t thread_count;
    bool lacks_threads;       /* its notes are cut or damaged, so that registers may be missing */
    struct gh_core_gap *gaps; /* by rising address, and apart */
    size_t gap_count;
};

/* Whether the file starts as a core does, or as a compressed file. */
bool gh_is_core_file(const char *path);
/* On failure it gives NULL and sets `*problem` to a phrase that can follow "PATH: ", to free. */
struct gh_core *gh_core_open(const char *path, char **problem);
/* Takes NULL too. */
void gh_core_close(struct gh_core *core);

/* It lasts as long as the core. */
const struct gh_source *gh_core_source(const struct gh_core *core);
/* NULL unless the source is a core's. */
const struct gh_core_facts *gh_core_facts_of(const struct gh_source *source);
/* For a loaded file without a build id: whether the file at its path here is provably no other. */
bool gh_core_vouches_for(const struct gh_source *source, uint64_t start);
/* Narrows a range to its first stretch that the file itself stores, which leaves out its holes. If there is
 * none,
 * `*start` becomes `*end`. */
void gh_core_next_stored(const struct gh_source *source, uint64_t *start, uint64_t *end);
/* The first gap that ends after the address, or NULL. */
const struct gh_core_gap *gh_core_gap_from(const struct gh_core_facts *facts, uint64_t address);
/* Why such bytes are missing and what to do, as a phrase that can follow "because". */
const char *gh_gap_reason(enum gh_gap_cause cause);
/* As in the JSON. */
const char *gh_gap_name(enum gh_gap_cause cause);

#endif
