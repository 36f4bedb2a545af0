#include "cli/probes/graph/tables.h"

#include "base/sys.h"
#include "cli/common/memory.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>

enum { HUGE_FROM_BYTES = 16 << 20, HUGE_PAGE_BYTES = 2 << 20, MALLOC_BYTES = 64 };

struct pages {
    uintptr_t start, end;
};

/* It changes no byte, so the array may be in use, or gone. Short steps hold no other call up. */
static void *make_pages(void *argument) {
    struct pages *pages = argument;
    while (pages->start + HUGE_PAGE_BYTES <= pages->end &&
           gh_advise((void *)pages->start, HUGE_PAGE_BYTES, GH_MADV_POPULATE_WRITE))
        pages->start += HUGE_PAGE_BYTES;
    free(pages);
    return NULL;
}

/* In a virtual machine, making new pages is a fifth of a large scan. */
static void make_pages_meanwhile(uintptr_t start, uintptr_t end) {
    struct pages *pages = xmalloc(sizeof *pages);
    *pages = (struct pages){gh_align_up(start, HUGE_PAGE_BYTES), end};
    sigset_t all, before;
    sigfillset(&all);
    pthread_t thread;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, make_pages, pages) == 0)
        pthread_detach(thread);
    else
        free(pages);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

uint32_t *gh_long_array(uint32_t *old, size_t count) {
    size_t bytes = count * sizeof *old;
    if (bytes < HUGE_FROM_BYTES)
        return xrealloc(old, bytes);
    /* The kernel aligns a mapping of whole huge pages. Another has them split when it moves. */
    uint32_t *array = xrealloc(old, gh_align_up(bytes + MALLOC_BYTES, HUGE_PAGE_BYTES) - MALLOC_BYTES);
    /* All of its pages, so that it stays one mapping that can grow in place. */
    uintptr_t start = gh_align_down((uintptr_t)array, gh_page_bytes());
    uintptr_t end = gh_align_up((uintptr_t)array + malloc_usable_size(array), gh_page_bytes());
    gh_advise((void *)start, end - start, MADV_HUGEPAGE);
    make_pages_meanwhile(start, end);
    return array;
}

void gh_bits_reserve(struct gh_bits *bits, size_t number) {
    bits->words = gh_grow(bits->words, &bits->word_count, number / 64 + 1, sizeof *bits->words);
}

uint64_t gh_bits_index(struct gh_bits *bits) {
    bits->ranks = xmalloc((bits->word_count + 1) * sizeof *bits->ranks);
    bits->hints = xmalloc((bits->word_count + 2) * sizeof *bits->hints);
    uint64_t members = 0;
    size_t hinted = 0;
    for (size_t i = 0; i < bits->word_count; i++) {
        bits->ranks[i] = (uint32_t)members;
        members += gh_ones_in(bits->words[i]);
        if (hinted * 64 < members)
            bits->hints[hinted++] = (uint32_t)i;
    }
    bits->hints[hinted] = (uint32_t)bits->word_count - 1;
    return members;
}

uint32_t gh_bits_select(const struct gh_bits *bits, uint32_t rank) {
    uint32_t low = bits->hints[rank / 64], high = bits->hints[rank / 64 + 1];
    while (low < high) {
        uint32_t middle = (low + high + 1) / 2;
        if (bits->ranks[middle] <= rank)
            low = middle;
        else
            high = middle - 1;
    }
    uint64_t word = bits->words[low];
    uint32_t left = rank - bits->ranks[low], place = 0;
    if (word == UINT64_MAX)
        return low * 64 + left;
    for (uint32_t width = 32; width > 0; width /= 2) {
        uint32_t below = gh_ones_in(word >> place & ((UINT64_C(1) << width) - 1));
        place += below <= left ? width : 0;
        left -= below <= left ? below : 0;
    }
    return low * 64 + place;
}

void gh_bits_free(struct gh_bits *bits) {
    free(bits->words);
    free(bits->ranks);
    free(bits->hints);
    *bits = (struct gh_bits){0};
}

static struct gh_number_entry *place_of(const struct gh_number_map *map, uint64_t key) {
    size_t at = gh_spread(key) >> (64 - gh_highest_bit(map->capacity));
    while (map->entries[at].key != 0 && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

uint64_t *gh_number_at(struct gh_number_map *map, uint64_t key) {
    if (map->count * 2 >= map->capacity) {
        struct gh_number_map old = *map;
        map->capacity = GH_MAX(old.capacity * 2, (size_t)64);
        map->entries = xcalloc(map->capacity, sizeof *map->entries);
        for (size_t i = 0; i < old.capacity; i++)
            if (old.entries[i].key != 0)
                *place_of(map, old.entries[i].key) = old.entries[i];
        free(old.entries);
    }
    struct gh_number_entry *entry = place_of(map, key);
    map->count += entry->key == 0;
    entry->key = key;
    return &entry->value;
}

uint64_t gh_number_of(const struct gh_number_map *map, uint64_t key) {
    return map->capacity ? place_of(map, key)->value : 0;
}
