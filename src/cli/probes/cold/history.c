#include "cli/probes/cold/history.h"

#include "base/search.h"
#include "cli/common/memory.h"

static int compare_numbers(uint64_t left, uint64_t right) {
    return (left > right) - (left < right);
}

static int by_serial(const void *left, const void *right) {
    return compare_numbers(((const struct gh_block_history *)left)->serial,
                           ((const struct gh_block_history *)right)->serial);
}

static int by_address(const void *left, const void *right) {
    return compare_numbers(((const struct gh_wss_mapping *)left)->start,
                           ((const struct gh_wss_mapping *)right)->start);
}

static const struct gh_block_history *find_block(const struct gh_cold_history *history, uint64_t serial) {
    struct gh_block_history key = {.serial = serial};
    if (history->block_count == 0)
        return NULL;
    return bsearch(&key, history->blocks, history->block_count, sizeof key, by_serial);
}

static size_t first_mapping_past(const struct gh_wss_reading *reading, uint64_t address) {
    return GH_RANK(reading->mappings, reading->count, end, address);
}

/* The program may have split the block's mapping, with mprotect or mlock. A mapping that starts before the
 * block means that it was freed or thinned out a moment ago. */
static uint64_t touched_bytes(const struct gh_wss_reading *reading, const struct gh_watched_block *block) {
    uint64_t bytes = 0;
    for (size_t i = first_mapping_past(reading, block->block); i < reading->count; i++) {
        const struct gh_wss_mapping *mapping = &reading->mappings[i];
        if (mapping->start < block->block)
            return block->size_bytes;
        if (mapping->start - block->block >= block->size_bytes)
            break;
        bytes += mapping->touched_bytes;
    }
    return GH_MIN(bytes, block->size_bytes);
}

/* The books come from the target, which may have damaged them. */
static double weight_of(const struct gh_watched_block *block) {
    return block->weight > 0 && block->weight < 0x1p64 ? block->weight : 0;
}

static void shift_in(uint64_t newer[GH_COLD_WINDOWS], const uint64_t older[GH_COLD_WINDOWS],
                     uint64_t latest) {
    memmove(newer + 1, older, (GH_COLD_WINDOWS - 1) * sizeof *newer);
    newer[0] = latest;
}

void gh_history_add(struct gh_cold_history *history, const struct gh_profile_snapshot *profile,
                    struct gh_wss_reading *reading) {
    if (reading->count > 0)
        qsort(reading->mappings, reading->count, sizeof *reading->mappings, by_address);
    struct gh_block_history *blocks = xcalloc(profile->watched_count, sizeof *blocks);
    history->partly_touched_bytes = 0;
    for (size_t i = 0; i < profile->watched_count; i++) {
        const struct gh_watched_block *block = &profile->watched[i];
        const struct gh_block_history *known = find_block(history, block->serial);
        uint64_t bytes = known ? touched_bytes(reading, block) : block->size_bytes;
        blocks[i].serial = block->serial;
        shift_in(blocks[i].touched_bytes, (known ? known : &blocks[i])->touched_bytes, bytes);
        if (bytes > 0 && bytes < block->size_bytes)
            history->partly_touched_bytes += (double)block->size_bytes * weight_of(block);
    }
    qsort(blocks, profile->watched_count, sizeof *blocks, by_serial);
    free(history->blocks);
    history->blocks = blocks;
    history->block_count = profile->watched_count;
    history->heap_bytes = gh_watched_bytes(profile);
    shift_in(history->window_ms, history->window_ms, reading->window_ms);
}

void gh_history_clear(struct gh_cold_history *history) {
    free(history->blocks);
    *history = (struct gh_cold_history){0};
}

size_t gh_history_windows(const struct gh_cold_history *history, uint64_t idle_ms) {
    uint64_t covered_ms = 0;
    for (size_t i = 0; i < GH_COLD_WINDOWS; i++) {
        covered_ms += history->window_ms[i];
        if (covered_ms >= idle_ms)
            return i + 1;
    }
    return 0;
}

uint64_t gh_history_cold_bytes(const struct gh_cold_history *history, const struct gh_watched_block *block,
                               size_t windows) {
    const struct gh_block_history *known = find_block(history, block->serial);
    uint64_t bytes = known ? block->size_bytes : 0;
    for (size_t i = 0; known && i < windows; i++)
        bytes -= GH_MIN(bytes, known->touched_bytes[i]);
    return bytes;
}

double gh_watched_bytes(const struct gh_profile_snapshot *profile) {
    double bytes = 0;
    for (size_t i = 0; i < profile->watched_count; i++)
        bytes += (double)profile->watched[i].size_bytes * weight_of(&profile->watched[i]);
    return bytes;
}

static uint64_t share_of(uint64_t bytes, double share) {
    double part = (double)bytes * share;
    return part < (double)bytes ? (uint64_t)part : bytes;
}

void gh_estimate_cold_sites(struct gh_profile_snapshot *profile, const uint64_t *cold_bytes) {
    struct {
        double all_bytes, cold_bytes;
    } *sums = xcalloc(profile->site_count, sizeof *sums);
    for (size_t i = 0; i < profile->watched_count; i++) {
        const struct gh_watched_block *block = &profile->watched[i];
        if (block->site >= profile->site_count)
            continue;
        sums[block->site].all_bytes += (double)block->size_bytes * weight_of(block);
        sums[block->site].cold_bytes += (double)cold_bytes[i] * weight_of(block);
    }
    for (size_t id = 0; id < profile->site_count; id++) {
        struct gh_site *site = &profile->sites[id];
        if (sums[id].all_bytes > 0)
            site->cold_bytes = share_of(site->live_bytes, sums[id].cold_bytes / sums[id].all_bytes);
        else
            site->cold_bytes = site->live_bytes == 0 ? 0 : GH_UNMEASURED;
    }
    free(sums);
}
