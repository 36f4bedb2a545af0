/* Maps the tables, and keeps the allocation site of every address of the heap.
 *
 * A freed block's entries stay until another block covers them, unless its addresses may leave the heap. Two
 * threads that meet a new site or module at once may both enter it, and the command joins sites of the same
 * name. */
#include "access/host.h"
#include "access/layout.h"
#include "access/misses/misses.h"
#include "access/misses/tables.h"
#include "access/system.h"
#include "base/sys.h"

#include <sys/auxv.h>

#define BOOKS (&GH_MISS_TABLES->books)
#define SITES (&GH_MISS_TABLES->sites)

/* ---- The mapping ---- */

int gh_misses_map(void) {
    if (gh_access_books.misses)
        return 0;
    size_t bytes = (uintptr_t)(GH_MISS_TABLES + 1) - GH_STAMPS;
    int error = gh_reserve_exactly(GH_STAMPS, bytes);
    if (error != 0 || (error = gh_reserve_exactly((uintptr_t)GH_CLOCK, sizeof *GH_CLOCK)) != 0)
        return error;
    gh_access_books.ranges[GH_ACCESS_RANGES - 1] = (struct gh_profile_range){GH_STAMPS, bytes};
    SITES->first_stack_top = getauxval(AT_RANDOM);
    BOOKS->site_count = GH_FIRST_HEAP_SITE;
    gh_restart_clock();
    GH_PUBLISH(gh_access_books.misses, BOOKS);
    return 0;
}

void gh_misses_reset(void) {
    if (!gh_access_books.misses || !gh_advise((void *)GH_STAMPS, (uintptr_t)BOOKS - GH_STAMPS, MADV_DONTNEED))
        return;
    __builtin_memset(&BOOKS->curve, 0, sizeof BOOKS->curve);
    __builtin_memset(BOOKS->lines, 0, sizeof BOOKS->lines);
    for (size_t i = 0; i < GH_MIN(BOOKS->site_count, (uint64_t)GH_MAX_MISS_SITES); i++) {
        struct gh_miss_site *site = &BOOKS->sites[i];
        site->accesses = site->first_touches = 0;
        __builtin_memset(site->reuses, 0, sizeof site->reuses);
    }
    gh_restart_clock();
}

/* ---- Modules ---- */

void gh_misses_add_module(const void *inside) {
    struct gh_loaded_module module;
    uint32_t count = SITES->data_count, slot = 0;
    gh_advise(SITES->known, sizeof SITES->known, MADV_DONTNEED); /* it may lie where another module did */
    while (slot < count && GH_LOAD(SITES->data[slot].bytes) != 0)
        slot++;
    if (slot == GH_MAX_DATA_RANGES || !gh_module_at((uintptr_t)inside, &module))
        return;
    GH_STORE(SITES->data[slot].start, module.start);
    GH_PUBLISH(SITES->data[slot].bytes, module.end - module.start);
    GH_PUBLISH(SITES->data_count, GH_MAX(count, slot + 1));
}

void gh_misses_remove_module(const void *inside) {
    for (uint32_t i = GH_ACQUIRE(SITES->data_count); i-- > 0;)
        if (gh_data_range_holds(&SITES->data[i], (uintptr_t)inside))
            GH_STORE(SITES->data[i].bytes, 0);
}

/* The command that names the sites gets only the books, so they have their own copy of the profiler's entry.
 */
static void copy_module(uint32_t number) {
    const struct gh_profile_books *profile = gh_host->root->profile;
    for (uint64_t i = GH_MIN(GH_LOAD(BOOKS->module_count), (uint64_t)GH_MAX_MISS_MODULES); i-- > 0;)
        if (GH_LOAD(BOOKS->modules[i].number) == number)
            return;
    uint64_t count = GH_ADD(BOOKS->module_count, 1);
    if (count > GH_MAX_MISS_MODULES)
        return;
    const struct gh_profile_module *logged = gh_log_entry(&profile->modules, number - 1, sizeof *logged);
    const char *path = gh_log_entry(&profile->paths, logged->path_at, 1);
    struct gh_miss_module *module = &BOOKS->modules[count - 1];
    *module = (struct gh_miss_module){.start = logged->start,
                                      .end = logged->end,
                                      .bias = logged->bias,
                                      .build_id_bytes = logged->build_id_bytes};
    __builtin_memcpy(module->build_id, logged->build_id, sizeof module->build_id);
    gh_store_module_path(module->path, sizeof module->path, path);
    GH_PUBLISH(module->number, number);
}

/* ---- Sites ---- */

// NOLINTNEXTLINE(readability-non-const-parameter): the slot is written
static GH_COLD uint16_t add_site(uint16_t *slot, const uint64_t frames[GH_MISS_SITE_FRAMES]) {
    if (GH_LOAD(BOOKS->site_count) >= GH_MAX_MISS_SITES)
        return GH_SITE_OVERFLOW;
    uint64_t site = GH_ADD(BOOKS->site_count, 1) - 1;
    if (site >= GH_MAX_MISS_SITES)
        return GH_SITE_OVERFLOW;
    for (size_t i = 0; i < GH_MISS_SITE_FRAMES; i++) {
        BOOKS->sites[site].frames[i] = frames[i];
        if (gh_frame_module(frames[i]) != 0)
            copy_module(gh_frame_module(frames[i]));
    }
    GH_PUBLISH(*slot, (uint16_t)site);
    return (uint16_t)site;
}

static uint16_t site_of(const uint64_t frames[GH_MISS_SITE_FRAMES]) {
    uint64_t hash = 0;
    for (size_t i = 0; i < GH_MISS_SITE_FRAMES; i++)
        hash = (hash << 7 | hash >> 57) + frames[i];
    for (size_t at = gh_spread(hash) >> 40;; at++) {
        uint16_t *slot = &SITES->index[at % GH_COUNT_OF(SITES->index)], site = GH_ACQUIRE(*slot);
        if (site == 0)
            return add_site(slot, frames);
        uint64_t differences = 0;
        for (size_t i = 0; i < GH_MISS_SITE_FRAMES; i++)
            differences |= BOOKS->sites[site].frames[i] ^ frames[i];
        if (differences == 0)
            return site;
    }
}

/* NULL once the heap has used more addresses than there are tables for. */
static struct gh_site_region *region_at(uintptr_t address) {
    uint16_t *slot = &SITES->region_of[address >> GH_REGION_SHIFT], held = GH_LOAD(*slot);
    if (GH_UNLIKELY(held == 0) && GH_LOAD(SITES->region_count) < GH_MAX_SITE_REGIONS) {
        uint32_t taken = GH_ADD(SITES->region_count, 1);
        if (taken <= GH_MAX_SITE_REGIONS && __atomic_compare_exchange_n(slot, &held, (uint16_t)taken, false,
                                                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            held = (uint16_t)taken;
    }
    return held != 0 ? &SITES->regions[held - 1] : NULL;
}

/* Each round fills entries of the coarsest level that fits, up to the next boundary of the level above. An
 * entry of a higher level that covers them belongs to a block that is gone. */
static void cover(uintptr_t block, size_t size_bytes, uint16_t site) {
    uintptr_t start = gh_align_down(block, 1 << GH_GRANULE_SHIFT);
    const uintptr_t end = gh_align_up(block + size_bytes, 1 << GH_GRANULE_SHIFT);
    while (start < end) {
        struct gh_site_region *region = region_at(start);
        if (!region)
            return;
        unsigned level = 0;
        while (level + 1 < GH_SITE_LEVELS && (start & gh_low_bits(gh_site_shift(level + 1))) == 0 &&
               (end - start) >> gh_site_shift(level + 1) != 0)
            level++;
        for (unsigned above = level + 1; above < GH_SITE_LEVELS; above++)
            if (GH_LOAD(*gh_site_entry(region, above, start)) != 0)
                GH_STORE(*gh_site_entry(region, above, start), 0);
        uintptr_t stop = GH_MIN(end, (start | gh_low_bits(gh_site_shift(level + 1))) + 1);
        size_t count = (stop - start) >> gh_site_shift(level);
        uint16_t *entries = gh_site_entry(region, level, start);
        for (size_t i = 0; i < count; i++)
            GH_STORE(entries[i], site);
        start += count << gh_site_shift(level);
    }
}

/* ---- Known stacks ---- */

/* profile/shortcuts.h proves a whole stack, for a sample. These check only the few frames of a site, for
 * every block, and on any stack. */

/* Whether the return addresses of its site lie where they did. That is much quicker to see than to unwind. An
 * entry that two threads write at once matches no stack, or else rightly. */
static bool is_present_stack(const struct gh_known_stack *known, uint16_t site, uintptr_t caller,
                             uintptr_t sp, struct gh_window window) {
    const uint64_t *frames = BOOKS->sites[site].frames;
    if (gh_frame_address(frames[0]) != caller)
        return false;
    for (size_t i = 1; i < GH_MISS_SITE_FRAMES && frames[i] != 0; i++) {
        uintptr_t place = sp + GH_LOAD(known->words_above[i - 1]) * sizeof place;
        if (!gh_window_holds(window, place) || gh_load_word(place) != gh_frame_address(frames[i]))
            return false;
    }
    return true;
}

/* Walks the stack a frame at a time. A call of x86-64 leaves its return address just below the caller's
 * frame. */
static GH_COLD void learn_stack(struct gh_known_stack *known, uint16_t site, uintptr_t caller,
                                struct gh_registers at) {
    const uintptr_t sp = at.sp;
    GH_STORE(known->site, 0);
    for (size_t i = 0; i + 1 < GH_MISS_SITE_FRAMES && BOOKS->sites[site].frames[i + 1] != 0; i++) {
        uint64_t frame;
        gh_unwind_innermost(&at, i == 0 ? caller : at.pc, &frame, 1);
        uintptr_t words = (at.sp - sp) / sizeof sp - 1;
        if (words > UINT16_MAX || at.pc != gh_frame_address(BOOKS->sites[site].frames[i + 1]))
            return;
        GH_STORE(known->words_above[i], (uint16_t)words);
    }
    GH_STORE(known->sp, sp);
    GH_STORE(known->site, site);
}

/* `at` was captured in the caller's frame. Only some of the walks are learnt, since that takes another. */
static uint16_t calling_site(struct gh_registers at, uintptr_t caller) {
    enum { WALKS_PER_LESSON = 7 };
    static __thread uint32_t walks;
    struct gh_known_stack *set = SITES->known[(gh_spread(at.sp << 20 ^ caller) >> 40) % GH_KNOWN_STACK_SETS];
    struct gh_window window = gh_window_at(at.sp, true);
    size_t way = 0;
    for (; way < GH_KNOWN_STACK_WAYS && GH_LOAD(set[way].site) != 0; way++) {
        uint16_t site = GH_LOAD(set[way].site);
        if (GH_LOAD(set[way].sp) == at.sp && is_present_stack(&set[way], site, caller, at.sp, window))
            return site;
    }
    uint64_t frames[GH_MISS_SITE_FRAMES] = {0};
    struct gh_registers walked = at;
    gh_unwind_innermost(&walked, caller, frames, GH_MISS_SITE_FRAMES);
    uint16_t site = site_of(frames);
    if (!GH_HAS_LINK_REGISTER && site >= GH_FIRST_HEAP_SITE && frames[1] != 0 &&
        ++walks % WALKS_PER_LESSON == 0)
        learn_stack(&set[way < GH_KNOWN_STACK_WAYS ? way : walks % GH_KNOWN_STACK_WAYS], site, caller, at);
    return site;
}

void gh_misses_note_block(uintptr_t block, size_t size_bytes, const void *caller) {
    uint16_t site = calling_site(gh_capture_registers(), gh_strip_signature((uintptr_t)caller));
    cover(block, size_bytes, site);
}

void gh_misses_forget_block(uintptr_t block, size_t size_bytes) {
    cover(block, size_bytes, GH_SITE_ELSEWHERE);
}
