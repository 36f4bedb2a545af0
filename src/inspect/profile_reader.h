/* Reads the profiler's books. Stacks and modules never change, so each visit copies only the new ones. */
#ifndef GH_INSPECT_PROFILE_READER_H
#define GH_INSPECT_PROFILE_READER_H

#include "inspect/mappings.h"
#include "inspect/scripts.h"

/* All zeroes, with a source and an address, is a new one. */
struct gh_profile_reader {
    const struct gh_source *source;
    uintptr_t address;    /* of the books */
    uint64_t most_stacks; /* 0 for no limit */
    struct gh_profile_books books;
    struct gh_buffer starts, words, raw_modules, raw_paths, totals; /* flat copies of the logs */
    struct gh_buffer places, texts;                                 /* the same */
    struct gh_script_snapshot scripts;
    struct gh_buffer samples;                       /* a piece of a table */
    struct gh_buffer sites, modules, watched;       /* as the snapshot has them */
    struct gh_buffer full_paths, full_path_offsets; /* where the loader's path is not enough */
};

/* Copies the books, and fills the snapshot's counters. */
enum gh_inspect_error gh_profile_read_counters(struct gh_profile_reader *reader,
                                               struct gh_profile_snapshot *profile);
/* After that: sites, stacks, modules and watched blocks. Sites keep their pinned bytes. */
enum gh_inspect_error gh_profile_read_sites(struct gh_profile_reader *reader,
                                            const struct gh_mappings *mappings,
                                            struct gh_profile_snapshot *profile);
/* The reader can be used again afterwards, and starts from nothing. */
void gh_profile_reader_free(struct gh_profile_reader *reader);

void gh_profile_snapshot_clear(struct gh_profile_snapshot *profile);

#endif
