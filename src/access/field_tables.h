/* The memory of the field counts, and its lock-free indexes. For the files that implement fields.h. */
#ifndef GH_ACCESS_FIELD_TABLES_H
#define GH_ACCESS_FIELD_TABLES_H

#include "access/fields.h"
#include "heap/layout.h"

enum { GH_NO_ENTRY = -1, GH_INDEX_SLOTS_PER_ENTRY = 2, GH_FIRST_INDEX_SLOTS = 1 << 14 };

/* What a forked child keeps. An index holds entry numbers plus 1. */
extern GH_HIDDEN struct gh_field_places {
    struct gh_access_module modules[GH_MAX_ACCESS_MODULES];
    struct gh_group groups[GH_MAX_GROUPS];
    uint32_t group_index[GH_MAX_GROUPS * GH_INDEX_SLOTS_PER_ENTRY];
    uint32_t group_of_block[GH_SHADOW_ENTRIES(0) / GH_MIN_ALIGNMENT]; /* by address; plus 1 */
} *gh_field_places;

/* What it forgets. */
extern GH_HIDDEN struct gh_field_tallies {
    struct gh_thread_slots slots[GH_MAX_COUNTING_THREADS];
    struct gh_counting_thread threads[GH_MAX_COUNTING_THREADS];
    struct gh_instruction_record instructions[GH_MAX_INSTRUCTIONS];
    struct gh_counter counters[GH_MAX_COUNTERS];
    struct gh_spread spreads[GH_MAX_SPREADS];
    uint32_t instruction_index[GH_MAX_INSTRUCTIONS * GH_INDEX_SLOTS_PER_ENTRY];
    uint32_t counter_index[GH_MAX_COUNTERS * GH_INDEX_SLOTS_PER_ENTRY];
    struct gh_burst bursts[GH_MAX_BURSTS];
} *gh_field_tallies;

GH_INLINE uint64_t gh_hash_mix(uint64_t hash, uint64_t word) {
    hash = gh_spread(hash ^ word);
    return hash ^ (hash >> 32);
}

/* The slot to try at the nth attempt. The first few lie in a small part of the index, and each next few in
 * one four times as large, so that a program with few entries touches few pages. */
GH_INLINE size_t gh_index_slot(uint64_t hash, size_t attempt, size_t slots) {
    size_t within = attempt < 16 ? (size_t)GH_FIRST_INDEX_SLOTS << (attempt / 4 * 2) : slots;
    return (hash + attempt) & (GH_MIN(within, slots) - 1);
}

static inline long gh_take_entry(struct gh_access_table *table, uint64_t capacity) {
    if (GH_LOAD(table->count) >= capacity)
        return GH_NO_ENTRY;
    uint64_t count = GH_ADD(table->count, 1);
    return count <= capacity ? (long)count - 1 : GH_NO_ENTRY;
}

static inline size_t gh_entries_of(const struct gh_access_table *table, uint64_t capacity) {
    uint64_t count = GH_ACQUIRE(table->count);
    return GH_MIN(count, capacity);
}

// NOLINTBEGIN(readability-non-const-parameter): the builtins write through them

/* Gives what the slot holds afterwards: this entry, or that of a thread that was quicker. */
static inline uint32_t gh_enter(uint32_t *slot, long entry) {
    uint32_t held = 0;
    return __atomic_compare_exchange_n(slot, &held, (uint32_t)entry + 1, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE)
               ? (uint32_t)entry + 1
               : held;
}

GH_INLINE bool gh_replace(uint64_t *field, uint64_t *expected, uint64_t wanted) {
    return __atomic_compare_exchange_n(field, expected, wanted, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

// NOLINTEND(readability-non-const-parameter)

GH_INLINE void gh_raise_to(uint64_t *field, uint64_t value) {
    for (uint64_t old = GH_LOAD(*field); old < value && !gh_replace(field, &old, value);)
        continue;
}

GH_INLINE void gh_lower_to(uint64_t *field, uint64_t value) {
    for (uint64_t old = GH_LOAD(*field); old > value && !gh_replace(field, &old, value);)
        continue;
}

/* Keeps `step` a divisor of the difference between `a` and `b`, and of every one before. */
GH_INLINE void gh_narrow_step(uint64_t *step, uint64_t a, uint64_t b) {
    uint64_t difference = a > b ? a - b : b - a, old = GH_LOAD(*step), divisor;
    if (gh_is_power_of_two(old) && (difference & (old - 1)) == 0)
        return;
    do {
        divisor = gh_common_divisor(difference, old);
    } while (divisor != old && !gh_replace(step, &old, divisor));
}

/* A number below `limit`, which is at most 2^63. Each thread has its own stream, the same in every run. */
extern GH_HIDDEN _Thread_local uint64_t gh_field_random_state;
GH_INLINE uint64_t gh_draw_below(uint64_t limit) {
    uint64_t bits = gh_field_random_state += 0x9e3779b97f4a7c15U;
    bits = gh_hash_mix(0, gh_hash_mix(bits, bits >> 31));
    return (uint64_t)(__extension__(unsigned __int128) bits * limit >> 64);
}

#endif
