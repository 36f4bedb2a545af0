/* One look at one block, and the state that the files of this folder share. */
#ifndef GH_CLI_PROBES_CHECK_LOOK_H
#define GH_CLI_PROBES_CHECK_LOOK_H

#include "cli/common/memory.h"
#include "cli/probes/blocks/blocks.h"
#include "cli/probes/check/check.h"

/* A block that has looked damaged every time so far. */
struct gh_suspect {
    uint64_t address;
    struct gh_block_group group; /* with no slots for a unit that a span has left */
    uint32_t slot;
    uint16_t state;
    enum gh_damage_kind kind;
    bool reaches_end; /* the last byte of its canary has changed too */
    uint32_t site_id; /* where its own record has one; or 0 */
};

struct gh_checker {
    const struct gh_source *source;
    const struct gh_mappings *mappings;
    uintptr_t root_address;
    struct gh_root root;
    struct gh_heap_books books;
    struct gh_block_list list;
    bool is_strict;
    struct gh_suspect *suspects;
    size_t suspect_count, suspect_capacity;
    uint8_t room[GH_SPAN_MAX_UNITS * GH_UNIT_BYTES];
};

enum gh_verdict {
    GH_SOUND,
    GH_BROKEN,
    GH_CHANGED, /* it is no longer the block that it was */
    GH_UNREADABLE,
};

/* Reads the books, the block and the books again. On GH_BROKEN it fills the suspect's last members. */
enum gh_verdict gh_look_at(struct gh_checker *checker, struct gh_suspect *suspect);
/* Looks at every suspect once more, and keeps those that are still broken. */
void gh_look_again(struct gh_checker *checker);

/* Whether the descriptor still describes the group. */
bool gh_is_same_group(const struct gh_checker *checker, const struct gh_block_group *group,
                      const struct gh_unit *unit);
/* For a copy of a whole slot of a span. */
bool gh_slot_looks_sound(const struct gh_checker *checker, const struct gh_block_group *span, uint64_t stamp,
                         uint32_t slot, uint16_t state, const uint8_t *copy);

/* A call of the allocator leaves a block looking damaged for a moment, and a thread may stand in that moment
 * for any time. This drops the suspects that a thread was working on. False if some thread could not be
 * ruled out. */
bool gh_rule_out_threads(struct gh_checker *checker, uint64_t proven_address);

#endif
