/* Which blocks the profiler sees. The gap to a class's next sample is drawn in slots, so that the fast path
 * only compares two counts; runs and large blocks share one gap in bytes. */
#include "heap/heap.h"

#include "base/options.h"
#include "heap/cache/threads.h"

enum { NEVER_SAMPLED = 1 << 30 };

static uint32_t draw_unsampled_slots(struct gh_thread_cache *cache, uint32_t slot_bytes) {
    if (gh_options.sample_bytes <= 1)
        return gh_options.sample_bytes ? 0 : NEVER_SAMPLED;
    double gap = gh_random_exponential(&cache->random) * (double)gh_options.sample_bytes / slot_bytes;
    return gap < (double)NEVER_SAMPLED ? (uint32_t)gap : NEVER_SAMPLED;
}

static size_t draw_slot(struct gh_thread_cache *cache, unsigned size_class) {
    struct gh_bin *bin = &cache->bins[size_class];
    uint32_t slot_bytes = gh_slot_bytes(size_class);
    if (!bin->has_drawn) {
        bin->has_drawn = true;
        bin->sample_at = bin->popped + draw_unsampled_slots(cache, slot_bytes);
    }
    if (!gh_bin_sample_is_due(bin))
        return 0;
    /* The sample comes on top of the gap, if it takes a slot: gh_heap_allocate adds it then. */
    bin->sample_at = bin->popped + draw_unsampled_slots(cache, slot_bytes);
    return gh_options.sample_bytes ? slot_bytes : 0;
}

static size_t draw_whole(struct gh_thread_cache *cache, size_t size_bytes) {
    if (gh_options.sample_bytes == 0)
        return 0;
    size_t charged_bytes = GH_MAX(size_bytes, (size_t)GH_UNIT_BYTES);
    if (cache->bytes_until_sample == 0)
        cache->bytes_until_sample =
            (uint64_t)(gh_random_exponential(&cache->random) * (double)gh_options.sample_bytes) + 1;
    if (cache->bytes_until_sample > charged_bytes) {
        cache->bytes_until_sample -= charged_bytes;
        return 0;
    }
    cache->bytes_until_sample = 0;
    return charged_bytes;
}

/* No other thread touches these fields of a thread's own cache. */
static size_t draw(unsigned size_class, size_t size_bytes) {
    struct gh_thread_cache *cache = gh_thread_cache(true);
    if (!cache)
        return 0;
    if (cache->shared)
        gh_cache_enter(cache);
    size_t charged_bytes = size_class ? draw_slot(cache, size_class) : draw_whole(cache, size_bytes);
    if (cache->shared)
        gh_cache_leave(cache);
    return charged_bytes;
}

size_t gh_heap_sample_due(const struct gh_request *request) {
    return draw(gh_class_for(request), request->size_bytes);
}

size_t gh_heap_resample(struct gh_block *block) {
    /* A slot's chance depends on its class alone, so the first draw still holds. */
    if (gh_block_is_slot(block))
        return block->sampled ? block->room_bytes : 0;
    size_t charged_bytes = draw(0, block->size_bytes);
    block->sampled = charged_bytes != 0;
    GH_STORE(*block->state, gh_live_state(block->family, block->sampled));
    return charged_bytes;
}
