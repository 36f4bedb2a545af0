/* Every block of a heap, from any source, and the ranges that are the library's own.
 *
 * A *group* is a span of equal slots, or one block with pages of its own. The list takes two bytes for each
 * slot, live or not, and reads no block. It is exact for a process that stands still; of a running one, each
 * group is of its own moment. */
#ifndef GH_CLI_PROBES_BLOCKS_BLOCKS_H
#define GH_CLI_PROBES_BLOCKS_BLOCKS_H

#include "inspect/mappings.h"
#include "inspect/snapshot.h"

struct gh_range {
    uint64_t start, end;
};

enum gh_group_kind { GH_GROUP_SPAN, GH_GROUP_RUN, GH_GROUP_LARGE, GH_GROUP_GUARDED };

struct gh_block_group {
    uint64_t base;       /* of its first slot */
    uint64_t slot_bytes; /* outside a span: from the block's start to the end of its pages, or of a guarded
                            one's margin */
    uint64_t size_bytes; /* outside a span: as requested */
    uint64_t first_slot; /* slots are numbered through the whole list, by rising address */
    uint64_t descriptor; /* the address of its struct gh_unit, or of its struct gh_guarded */
    uint64_t states_address;
    uint32_t slots;      /* 1 outside a span */
    uint32_t reciprocal; /* of a span: 2^32 / slot_bytes, rounded down */
    enum gh_group_kind kind;
};

struct gh_listed_sample {
    uint64_t block;
    uint32_t site_id;
    float weight; /* the blocks that it stands for */
};

/* A free unit that was last part of a span. */
struct gh_emptied_unit {
    uint64_t start, descriptor;
};

/* 4 GiB of addresses. Groups count from 1 here, and 0 is none. */
struct gh_block_leaf {
    uint32_t *last_groups; /* for each unit, the last group that has a byte of it */
    uint32_t only_group;   /* without those: the one that has all of the leaf */
};

/* All arrays are by rising address, and their entries do not overlap. */
struct gh_block_list {
    struct gh_block_group *groups;
    uint16_t *states; /* by slot number, as in heap/layout.h */
    struct gh_listed_sample *samples;
    struct gh_range *own;      /* arenas, large blocks, books and the library's globals: never roots */
    struct gh_range *unlisted; /* heap memory whose books could not be read, and which may hold any blocks */
    struct gh_emptied_unit *emptied;
    size_t emptied_count;
    size_t group_count, slot_count, sample_count, own_count, unlisted_count;
    uint64_t live_blocks, live_bytes;
    /* A thread was changing the list of large blocks, so one that realloc is moving may be missing. */
    bool is_in_change;
    struct gh_block_leaf *leaves; /* GH_LEAF_COUNT of them */
};

/* One slot, in any state. */
struct gh_listed_block {
    const struct gh_block_group *group;
    uint64_t number, address;
    uint64_t size_bytes; /* as requested; 0 unless it is live */
    uint16_t state;
};

/* `root_address` is gh_collector_root_address. Without `mappings`, of the library's globals only the books
 * count as its own. Free the list whatever the result. */
enum gh_inspect_error gh_block_list_read(struct gh_block_list *list, const struct gh_source *source,
                                         uintptr_t root_address, const struct gh_mappings *mappings);
void gh_block_list_free(struct gh_block_list *list);

/* NULL unless a sampled block starts at the address. */
const struct gh_listed_sample *gh_block_sample(const struct gh_block_list *list, uint64_t address);
/* The first of the ranges that ends after the address, or NULL. */
const struct gh_range *gh_range_from(const struct gh_range *ranges, size_t count, uint64_t address);
/* Sorts the ranges and joins those that touch. Gives how many are left. */
size_t gh_ranges_settle(struct gh_range *ranges, size_t count);

/* Of a slot of the group that has this state. */
GH_INLINE uint64_t gh_size_in_group(const struct gh_block_group *group, uint16_t state) {
    if (!gh_state_is_live(state))
        return 0;
    if (group->kind != GH_GROUP_SPAN)
        return group->size_bytes;
    return GH_MIN((uint64_t)gh_state_size(state, (uint32_t)group->slot_bytes), group->slot_bytes);
}

GH_INLINE struct gh_listed_block gh_block_in(const struct gh_block_list *list,
                                             const struct gh_block_group *group, uint64_t slot) {
    uint16_t state = list->states[group->first_slot + slot];
    return (struct gh_listed_block){group, group->first_slot + slot, group->base + slot * group->slot_bytes,
                                    gh_size_in_group(group, state), state};
}

/* For a unit that several groups share: how many of the first `count` groups start at or below the address.
 */
uint32_t gh_block_rank_below(const struct gh_block_list *list, uint32_t count, uint64_t address);

/* That of the last group that has a byte of the address's unit. */
GH_INLINE uint32_t gh_rank_at_unit(const struct gh_block_list *list, uint64_t address) {
    if (address >> GH_LEAF_SHIFT >= GH_LEAF_COUNT)
        return 0;
    const struct gh_block_leaf *leaf = &list->leaves[address >> GH_LEAF_SHIFT];
    return leaf->last_groups ? leaf->last_groups[(address >> GH_UNIT_SHIFT) % GH_LEAF_UNITS]
                             : leaf->only_group;
}

/* Starts to bring into the cache what gh_group_find will read. */
GH_INLINE void gh_group_fetch(const struct gh_block_list *list, uint64_t address) {
    uint32_t rank = gh_rank_at_unit(list, address);
    const struct gh_block_group *group = &list->groups[rank - (rank > 0)];
    __builtin_prefetch(&group->base);
    __builtin_prefetch(&group->reciprocal);
}

/* The group and the slot that have the address, without a look at the slot's state. NULL if there is none. */
GH_INLINE const struct gh_block_group *gh_group_find(const struct gh_block_list *list, uint64_t address,
                                                     uint64_t *found) {
    uint32_t rank = gh_rank_at_unit(list, address);
    if (rank > 0 && list->groups[rank - 1].base > address)
        rank = gh_block_rank_below(list, rank - 1, address);
    if (rank == 0)
        return NULL;
    const struct gh_block_group *group = &list->groups[rank - 1];
    uint64_t offset = address - group->base;
    if (offset >= group->slots * group->slot_bytes)
        return NULL;
    uint64_t slot = offset * group->reciprocal >> 32;
    slot += (slot + 1) * group->slot_bytes <= offset;
    *found = slot;
    return group;
}

/* The slot that has the address, which may lie past the requested size. False if there is none. */
GH_INLINE bool gh_block_find(const struct gh_block_list *list, uint64_t address,
                             struct gh_listed_block *block) {
    uint64_t slot = 0;
    const struct gh_block_group *group = gh_group_find(list, address, &slot);
    if (group)
        *block = gh_block_in(list, group, slot);
    return group != NULL;
}

#endif
