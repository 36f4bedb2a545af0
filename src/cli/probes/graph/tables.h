/* The two compact tables of a scan: a set of numbers that can be counted, and a map between numbers. */
#ifndef GH_CLI_PROBES_GRAPH_TABLES_H
#define GH_CLI_PROBES_GRAPH_TABLES_H

#include "base/compiler.h"

/* As xrealloc, for a long array of numbers that is read at random. All of it soon takes memory. */
uint32_t *gh_long_array(uint32_t *old, size_t count);

/* All zeroes is an empty one. */
struct gh_bits {
    uint64_t *words;
    size_t word_count;
    uint32_t *ranks; /* the members before each word */
    uint32_t *hints; /* the word of every 64th member */
};

/* Makes room for the numbers up to and including this one. */
void gh_bits_reserve(struct gh_bits *bits, size_t number);
/* After the last change, for the two functions that count. Gives the number of members. */
uint64_t gh_bits_index(struct gh_bits *bits);
/* The member that has this many before it. */
uint32_t gh_bits_select(const struct gh_bits *bits, uint32_t rank);
void gh_bits_free(struct gh_bits *bits);

GH_INLINE bool gh_bits_has(const struct gh_bits *bits, uint64_t number) {
    return bits->words[number / 64] >> number % 64 & 1;
}

GH_INLINE void gh_bits_add(struct gh_bits *bits, uint64_t number) {
    bits->words[number / 64] |= UINT64_C(1) << number % 64;
}

/* The builtin is a call, where the compiler may not assume the instruction. */
GH_INLINE uint32_t gh_ones_in(uint64_t word) {
    word -= word >> 1 & 0x5555555555555555U;
    word = (word & 0x3333333333333333U) + (word >> 2 & 0x3333333333333333U);
    return (uint32_t)(((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U >> 56);
}

/* How many members are below the number. */
GH_INLINE uint32_t gh_bits_rank(const struct gh_bits *bits, uint64_t number) {
    return bits->ranks[number / 64] +
           gh_ones_in(bits->words[number / 64] & ((UINT64_C(1) << number % 64) - 1));
}

/* All zeroes is an empty one. No key is 0. */
struct gh_number_map {
    struct gh_number_entry {
        uint64_t key, value;
    } *entries;
    size_t count, capacity;
};

/* The key's value, which starts as 0. Its place lasts until the next call. */
uint64_t *gh_number_at(struct gh_number_map *map, uint64_t key);
/* 0 if there is no such key. */
uint64_t gh_number_of(const struct gh_number_map *map, uint64_t key);

#endif
