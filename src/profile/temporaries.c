#include "profile/temporaries.h"

#include "base/clock.h"
#include "profile/python_runtime.h"
#include "profile/readable.h"
#include "profile/samples.h"

enum { TABLE_BITS = 8, WITNESS_BITS = 9, STREAK = 32 };

/* A leaky bucket for the whole process. A thinned sample adds SAMPLE_MS to it, and it drains with the clock.
 * Each HALVING_MS in it halve the chance once more. */
enum { LEAST_HALVINGS = 3, MOST_HALVINGS = 6, SAMPLE_MS = 10, HALVING_MS = 8 * SAMPLE_MS };
/* Large temporaries are what a peak is made of, so this many bytes of them give at least one sample. */
enum { LONGEST_LARGE_GAP = 8 << 20 };

bool gh_is_flooded;

static struct {
    uint64_t random, empty_at_ms;
    unsigned more_halvings;
} bucket;

static struct entry {
    uint32_t tag, site;
    uint32_t streak;  /* of samples that found `site` with none alive */
    uint64_t witness; /* its last one */
} entries[1 << TABLE_BITS];

/* The live blocks that were thinned out. Each has the number of its entry above its address, which another
 * maker may get next. */
static uint64_t witnesses[1 << WITNESS_BITS];

GH_INLINE uint64_t *place_of(uint64_t witness) {
    return &witnesses[gh_spread(witness << TABLE_BITS) >> (64 - WITNESS_BITS)];
}

GH_INLINE struct entry *entry_of(uint64_t maker) {
    return &entries[maker >> (64 - TABLE_BITS)];
}

GH_INLINE uint32_t tag_of(uint64_t maker) {
    return (uint32_t)(maker >> (32 - TABLE_BITS)) | 1;
}

GH_INLINE bool holds_none(const struct entry *entry) {
    const struct gh_site_totals *totals = gh_site(GH_LOAD(entry->site));
    return totals && GH_LOAD(totals->freed.samples) == GH_LOAD(totals->allocated.samples);
}

uint64_t gh_maker(const void *caller) {
    const struct gh_python *python = gh_python_last_asked();
    uintptr_t frame = python ? gh_python_top_frame_by_key(python) : 0;
    if (frame == 0)
        return 0;
    uint64_t code = gh_spread(gh_object_word(frame, python->layout.code) ^ (uintptr_t)caller << 16);
    return gh_spread(code + (uint32_t)gh_object_word(frame, python->layout.instruction));
}

static void fill_bucket(void) {
    enum { FULLEST_MS = (MOST_HALVINGS - LEAST_HALVINGS + 1) * HALVING_MS - 1 };
    uint64_t now_ms = gh_coarse_ms();
    uint64_t level_ms = GH_MAX(GH_LOAD(bucket.empty_at_ms), now_ms) - now_ms + SAMPLE_MS;
    level_ms = GH_MIN(level_ms, (uint64_t)FULLEST_MS);
    GH_STORE(bucket.empty_at_ms, now_ms + level_ms);
    GH_STORE(bucket.more_halvings, (unsigned)(level_ms / HALVING_MS));
    GH_STORE(gh_is_flooded, level_ms / HALVING_MS == MOST_HALVINGS - LEAST_HALVINGS);
}

GH_INLINE bool keeps_nothing(const struct entry *entry, uint64_t maker) {
    uint64_t witness = GH_LOAD(entry->witness);
    return maker != 0 && GH_LOAD(entry->tag) == tag_of(maker) && GH_LOAD(entry->streak) == STREAK &&
           (witness == 0 || GH_LOAD(*place_of(witness)) != witness) && holds_none(entry);
}

int gh_maker_draw(uint64_t maker, uintptr_t block, size_t size_bytes, unsigned blind) {
    struct entry *entry = entry_of(maker);
    uint64_t witness = (uint64_t)(entry - entries) << (64 - TABLE_BITS) | block;
    /* A free in a signal handler may not have been heard of. */
    gh_maker_forget(block);
    if (!keeps_nothing(entry, maker) || GH_LOAD(*place_of(witness)) != 0) {
        if (GH_LOAD(gh_is_flooded))
            GH_STORE(gh_is_flooded, false);
        return 0;
    }
    unsigned halvings = LEAST_HALVINGS + GH_LOAD(bucket.more_halvings);
    while (halvings > blind && size_bytes > (size_t)LONGEST_LARGE_GAP >> halvings)
        halvings--;
    uint64_t random = GH_LOAD(bucket.random) * 6364136223846793005U + 1;
    GH_STORE(bucket.random, random);
    if ((random >> (64 - MOST_HALVINGS) & gh_low_bits(halvings - blind)) == 0) {
        fill_bucket();
        return (int)halvings;
    }
    GH_STORE(*place_of(witness), witness);
    GH_STORE(entry->witness, witness);
    return GH_THINNED_OUT;
}

void gh_maker_note(uint64_t maker, uint32_t site) {
    struct entry *entry = entry_of(maker);
    bool is_known = GH_LOAD(entry->tag) == tag_of(maker), goes_on = is_known && holds_none(entry);
    GH_STORE(entry->streak, goes_on ? GH_MIN(GH_LOAD(entry->streak) + 1, (uint32_t)STREAK) : 0);
    GH_STORE(entry->tag, tag_of(maker));
    if (goes_on || !is_known)
        GH_STORE(entry->site, site);
}

bool gh_maker_forget(uintptr_t block) {
    uint64_t *place = place_of(block);
    bool is_witness = GH_LOAD(*place) << TABLE_BITS == block << TABLE_BITS;
    if (is_witness)
        GH_STORE(*place, 0);
    return is_witness;
}
