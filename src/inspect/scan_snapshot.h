/* What reading a process's blocks adds to a snapshot: what is lost, who holds the rest, and what is damaged.
 *
 * Plain data, which belongs to whoever filled it. It has sizes, addresses and names, and never a block's
 * contents. Bytes are as requested, and exact unless a member says otherwise. */
#ifndef GH_INSPECT_SCAN_SNAPSHOT_H
#define GH_INSPECT_SCAN_SNAPSHOT_H

#include "base/compiler.h"

/* Lost blocks of one kind. The groups add up to the totals. A lost block is *dropped* if no other lost block
 * points to it, or if it stands for a cycle; the others hang off those. */
struct gh_lost_group {
    uint64_t site_id;     /* where its sampled blocks were allocated; unmeasured if it has none */
    uint64_t block_bytes; /* of each block; unmeasured if they differ */
    const char *type;     /* the C++ class, by its vtable; or NULL */
    uint64_t bytes, blocks;
    uint64_t dropped_bytes, dropped_blocks;
};

/* X(constant, name) */
#define GH_HOLDER_KINDS(X)                                                       \
    X(GH_HOLDER_GLOBAL, "global")                                                \
    X(GH_HOLDER_STACK, "stack") /* with its thread's registers */                \
    X(GH_HOLDER_TLS, "tls")                                                      \
    X(GH_HOLDER_MAPPING, "mapping")                                              \
    X(GH_HOLDER_SHARED, "shared") /* what several roots hold, counted once */    \
    X(GH_HOLDER_BLOCKS, "blocks") /* of one type or size; a list is one entry */ \
    X(GH_HOLDER_OTHERS, "others") /* the sum of its smaller siblings */

#define GH_HOLDER_CONSTANT(constant, name) constant,
enum gh_holder_kind { GH_HOLDER_KINDS(GH_HOLDER_CONSTANT) GH_HOLDER_KIND_COUNT };

enum { GH_MAX_HOLDER_DEPTH = 32, GH_MAX_HOLDERS = 1 << 16, GH_MAX_LOST_GROUPS = 1 << 16 };

/* A node of the tree of holders. The array has each node before its children, and siblings largest first. */
struct gh_holder {
    uint32_t depth; /* 0 for a root; at most one more than the entry before, and below GH_MAX_HOLDER_DEPTH */
    enum gh_holder_kind kind;
    const char *name;       /* never NULL; a global's is its symbol */
    uint64_t bytes, blocks; /* retained: its own and its children's */
    uint64_t site_id;       /* where most of its own sampled bytes were allocated; or unmeasured */
};

/* A heap site that has live samples. Its bytes are estimates, on the scale of the site's `live_bytes`. */
struct gh_scanned_site {
    uint32_t site_id;
    uint64_t lost_bytes, lost_blocks;
    uint64_t holder;     /* the index of the one that has most of its reachable bytes; or unmeasured */
    uint64_t held_bytes; /* how many */
};

struct gh_leaks {
    /* All of these are unmeasured if `incomplete` leaves them unknown. */
    uint64_t lost_bytes, lost_blocks;
    uint64_t dropped_bytes, dropped_blocks; /* of the lost ones */
    uint64_t reachable_bytes, reachable_blocks;
    /* Of the reachable bytes, those that are reached only through weak roots, and so may be lost too. */
    uint64_t dead_stack_bytes; /* through the part of a stack beyond its pointer */
    uint64_t interior_bytes;   /* through pointers into the middle of a block */

    uint64_t paused_ms; /* for how long the process was stopped; unmeasured for a core */
    uint64_t took_ms;
    /* Each is NULL, or a phrase without a capital or a full stop. */
    const char *incomplete; /* what could not be read, and why */
    const char *why_paused; /* why it was stopped for the whole scan */

    size_t group_count; /* largest first */
    struct gh_lost_group *groups;
    size_t holder_count;
    struct gh_holder *holders;
    size_t site_count; /* by rising id; a site that is not here has lost nothing */
    struct gh_scanned_site *sites;
};

/* X(constant, name) */
#define GH_DAMAGE_KINDS(X)                                         \
    X(GH_DAMAGE_OVERFLOW, "overflow") /* its canary has changed */ \
    X(GH_DAMAGE_WRITE_AFTER_FREE, "write_after_free")              \
    X(GH_DAMAGE_UNDERFLOW, "underflow") /* the margin before a guarded block has changed */

enum gh_damage_kind { GH_DAMAGE_KINDS(GH_HOLDER_CONSTANT) GH_DAMAGE_KIND_COUNT };

/* A live block. All of it is unmeasured if there is none. */
struct gh_neighbour {
    uint64_t address, size_bytes, site_id;
};

#define GH_NO_NEIGHBOUR ((struct gh_neighbour){UINT64_MAX, UINT64_MAX, UINT64_MAX})

struct gh_damaged_block {
    enum gh_damage_kind kind;
    uint64_t address;
    uint64_t size_bytes; /* as requested; of its slot if it is free */
    uint64_t site_id;    /* unmeasured if it was not sampled */
    struct gh_neighbour before, after;
    struct gh_neighbour culprit; /* the block that probably overflowed: this one, or one further down */
};

struct gh_damage {
    uint64_t checked_blocks;
    uint64_t damaged_blocks; /* may be more than are listed */
    const char *incomplete;  /* as in gh_leaks */
    size_t count;            /* by rising address */
    struct gh_damaged_block *blocks;
};

#endif
