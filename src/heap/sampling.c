/* Which blocks the profiler sees, and which may be guarded. The gaps to a class's next of each are drawn in
 * slots, so that the fast path only compares two counts; runs and large blocks share one gap in bytes. */
#include "heap/heap.h"

#include "base/options.h"
#include "heap/cache/threads.h"

enum { NEVER = 1 << 30, START_UP_BLOCKS = 128 };

/* What a program allocates first, it mostly keeps. So at the default rate, that many of each class are passed
 * over. */
static uint32_t start_up_blocks(void) {
    return gh_options.guard_is_paced && GH_LOAD(gh_heap_books.threads.seen) <= 1 ? START_UP_BLOCKS : 0;
}

static uint32_t draw_gap(struct gh_thread_cache *cache, uint64_t mean_bytes, uint32_t slot_bytes) {
    if (mean_bytes <= 1)
        return mean_bytes ? 0 : NEVER;
    double gap = gh_random_exponential(&cache->random) * (double)mean_bytes / slot_bytes;
    return gap < (double)NEVER ? (uint32_t)gap : NEVER;
}

static uint32_t draw_guard_gap(struct gh_thread_cache *cache, size_t size_bytes) {
    /* Scudo's rate counts blocks. */
    if (gh_options.guard_one_in > 0)
        return draw_gap(cache, (uint64_t)gh_options.guard_one_in, 1);
    uint64_t mean_bytes = (uint64_t)gh_options.guard_bytes;
    return draw_gap(cache,
                    mean_bytes > 1 ? GH_MAX(mean_bytes / GH_CANDIDATES_PER_GUARD, (uint64_t)2) : mean_bytes,
                    (uint32_t)GH_MIN(size_bytes, (size_t)UINT32_MAX));
}

/* Moves the bin's mark to the nearer of the two gaps. */
static void advance(struct gh_bin *bin, struct gh_gaps *gaps) {
    uint32_t step = GH_MIN(gaps->to_sample, gaps->to_guard);
    gaps->to_sample -= step;
    gaps->to_guard -= step;
    bin->sample_at = bin->popped + step;
}

static struct gh_draw draw_slot(struct gh_thread_cache *cache, unsigned size_class) {
    struct gh_bin *bin = &cache->bins[size_class];
    struct gh_gaps *gaps = &cache->gaps[size_class];
    uint32_t slot_bytes = gh_slot_bytes(size_class);
    if (!bin->has_drawn) {
        bin->has_drawn = true;
        gaps->to_sample = draw_gap(cache, gh_options.sample_bytes, slot_bytes);
        gaps->to_guard = start_up_blocks() + draw_guard_gap(cache, slot_bytes);
        advance(bin, gaps);
    }
    if (!gh_bin_sample_is_due(bin))
        return (struct gh_draw){0};
    /* This block comes on top of the gaps, if it takes a slot: gh_heap_allocate adds it then. */
    struct gh_draw draw = {.charged_bytes = gaps->to_sample == 0 && gh_options.sample_bytes ? slot_bytes : 0,
                           .may_guard = gaps->to_guard == 0 && gh_options.guard_bytes,
                           .ends_gap = true};
    gaps->to_sample =
        gaps->to_sample ? gaps->to_sample - 1 : draw_gap(cache, gh_options.sample_bytes, slot_bytes);
    gaps->to_guard = gaps->to_guard ? gaps->to_guard - 1 : draw_guard_gap(cache, slot_bytes);
    advance(bin, gaps);
    return draw;
}

static size_t sample_whole(struct gh_thread_cache *cache, size_t charged_bytes) {
    if (gh_options.sample_bytes == 0)
        return 0;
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

static struct gh_draw draw_whole(struct gh_thread_cache *cache, size_t size_bytes, unsigned halvings) {
    size_t charged_bytes = GH_MAX(size_bytes, (size_t)GH_UNIT_BYTES);
    bool is_early =
        cache->bins[GH_RUN_CLASS].popped + GH_LOAD(gh_heap_books.large.allocations) < start_up_blocks();
    return (struct gh_draw){.charged_bytes = sample_whole(cache, charged_bytes >> halvings),
                            .may_guard = !is_early && draw_guard_gap(cache, charged_bytes) == 0};
}

/* No other thread touches these fields of a thread's own cache. */
static struct gh_draw draw(unsigned size_class, size_t size_bytes, unsigned halvings) {
    struct gh_thread_cache *cache = gh_thread_cache(true);
    if (!cache)
        return (struct gh_draw){0};
    if (cache->shared)
        gh_cache_enter(cache);
    struct gh_draw drawn =
        size_class ? draw_slot(cache, size_class) : draw_whole(cache, size_bytes, halvings);
    if (cache->shared)
        gh_cache_leave(cache);
    return drawn;
}

struct gh_draw gh_heap_draw(const struct gh_request *request, unsigned halvings) {
    return draw(gh_class_for(request), request->size_bytes, halvings);
}

size_t gh_heap_resample(struct gh_block *block) {
    /* A slot's chance depends on its class alone, so the first draw still holds. */
    if (gh_block_is_slot(block))
        return block->sampled ? block->room_bytes : 0;
    size_t charged_bytes = draw(0, block->size_bytes, 0).charged_bytes;
    block->sampled = charged_bytes != 0;
    GH_STORE(*block->state, gh_live_state(block->family, block->sampled));
    return charged_bytes;
}
