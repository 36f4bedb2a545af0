#include "profile/temporaries.h"

#include "base/clock.h"
#include "profile/python_frame.h"
#include "profile/samples.h"

enum { TABLE_BITS = 9, SITE_BITS = 24, STREAK = 16, SPARED_WALKS = 127 };
/* A flood is this many bytes of temporaries in this time. */
enum { FLOOD_BYTES = 128 << 20, FLOOD_MS = 125 };
_Static_assert(GH_DEPOT_MAX_STACKS < 1 << SITE_BITS, "a site fits below its maker");

static struct entry {
    uint64_t known;  /* a maker, with its site in place of its low bits, so that the two are never torn */
    uint32_t streak; /* of walks that gave that site, and found none of its samples alive */
    uint32_t spared; /* walks since the last */
} entries[1 << TABLE_BITS];

bool gh_is_flooded;
static uint64_t recent_bytes, recent_since_ms;

GH_INLINE struct entry *entry_of(uint64_t maker) {
    return &entries[maker >> (64 - TABLE_BITS)];
}

GH_INLINE bool holds_none(uint32_t site) {
    const struct gh_site_totals *totals = gh_site(site);
    return totals && GH_LOAD(totals->freed.samples) == GH_LOAD(totals->allocated.samples);
}

uint64_t gh_maker(const void *caller) {
    const struct gh_python *python = gh_python_last_asked();
    uintptr_t frame = python ? gh_python_top_frame_by_key(python) : 0;
    uint64_t native = gh_spread((uintptr_t)caller) + (uintptr_t)__builtin_frame_address(0);
    return frame != 0 ? gh_python_digest(python, frame, native) : 0;
}

static void watch_for_flood(uint64_t bytes) {
    bytes += GH_LOAD(recent_bytes);
    GH_STORE(recent_bytes, bytes < FLOOD_BYTES ? bytes : 0);
    if (bytes < FLOOD_BYTES)
        return;
    uint64_t now_ms = gh_coarse_ms();
    GH_STORE(gh_is_flooded, now_ms - GH_LOAD(recent_since_ms) <= FLOOD_MS);
    GH_STORE(recent_since_ms, now_ms);
}

uint32_t gh_maker_site(uint64_t maker, uint64_t bytes) {
    struct entry *entry = entry_of(maker);
    uint64_t known = GH_LOAD(entry->known);
    uint32_t site = (uint32_t)(known & gh_low_bits(SITE_BITS));
    if (maker == 0 || (known ^ maker) >> SITE_BITS != 0 || GH_LOAD(entry->streak) != STREAK ||
        !holds_none(site)) {
        if (GH_LOAD(gh_is_flooded))
            GH_STORE(gh_is_flooded, false);
        return 0;
    }
    watch_for_flood(bytes);
    uint32_t spared = GH_LOAD(entry->spared);
    GH_STORE(entry->spared, spared < SPARED_WALKS ? spared + 1 : 0);
    return spared < SPARED_WALKS ? site : 0;
}

void gh_maker_note(uint64_t maker, uint32_t site) {
    struct entry *entry = entry_of(maker);
    uint64_t known = (maker & ~gh_low_bits(SITE_BITS)) | site;
    bool goes_on = GH_LOAD(entry->known) == known && holds_none(site);
    GH_STORE(entry->streak, goes_on ? GH_MIN(GH_LOAD(entry->streak) + 1, (uint32_t)STREAK) : 0);
    GH_STORE(entry->known, known);
}
