#include "profile/temporaries.h"

#include "profile/python_runtime.h"
#include "profile/readable.h"
#include "profile/samples.h"

enum { TABLE_BITS = 8, STREAK = 64 };

static struct entry {
    uint32_t tag, site;
    uint32_t streak; /* of samples that found `site` with none alive */
} entries[1 << TABLE_BITS];

GH_INLINE struct entry *entry_of(uint64_t maker) {
    return &entries[maker >> (64 - TABLE_BITS)];
}

GH_INLINE uint32_t tag_of(uint64_t maker) {
    return (uint32_t)(maker >> (32 - TABLE_BITS)) | 1;
}

static bool holds_none(const struct entry *entry) {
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

bool gh_maker_keeps_nothing(uint64_t maker) {
    const struct entry *entry = entry_of(maker);
    return GH_LOAD(entry->tag) == tag_of(maker) && GH_LOAD(entry->streak) == STREAK && holds_none(entry);
}

void gh_maker_note(uint64_t maker, uint32_t site) {
    struct entry *entry = entry_of(maker);
    bool is_known = GH_LOAD(entry->tag) == tag_of(maker), goes_on = is_known && holds_none(entry);
    GH_STORE(entry->streak, goes_on ? GH_MIN(GH_LOAD(entry->streak) + 1, (uint32_t)STREAK) : 0);
    GH_STORE(entry->tag, tag_of(maker));
    if (goes_on || !is_known)
        GH_STORE(entry->site, site);
}
