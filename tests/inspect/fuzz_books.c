/* Damages valid books. Each five bytes of the input name a region, a word in it, a way to change it and a
 * value. */
#include "fake_process.h"

#include <string.h>

#define REGION(first, last) \
    {&fake_memory.first, (size_t)((char *)(&fake_memory.last + 1) - (char *)&fake_memory.first)}

static uint64_t changed(uint64_t word, unsigned way, uint64_t value) {
    switch (way / 8 % 4) {
    case 0:
        return word ^ value << (way % 8 * 8);
    case 1:
        return value << (way % 8 * 8);
    case 2:
        return word - value * 8;
    default:
        return (uintptr_t)&fake_memory + (value << (way % 8 + 3));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct {
        void *start;
        size_t bytes;
    } regions[] = {
        REGION(header, root),
        REGION(root, root),
        REGION(heap.started, heap.allowance_bytes),
        REGION(heap.blocks.arenas, heap.blocks.dirty_units),
        REGION(heap.metadata.arenas, heap.metadata.dirty_units),
        REGION(heap.classes[1], heap.classes[1]),
        REGION(heap.large.lock, heap.large.cache[1]),
        REGION(profile.sample_bytes, profile.shards[1]),
        REGION(profile.ranges[0], profile.ranges[1]),
        REGION(page_map, page_map),
        REGION(heap.threads.caches, heap.threads.retired_popped[2]),
        REGION(thread_caches, thread_caches),
        REGION(thread_cache.self, thread_cache.bins[2]),
        REGION(states[0], states[63]),
        REGION(starts, samples),
        REGION(mappings, mapping_sites),
        REGION(leaf.units[0], leaf.units[2]),
        REGION(leaf.units[FAKE_LARGE_UNIT], leaf.units[FAKE_LARGE_UNIT]),
        REGION(leaf.arenas[0].base, leaf.arenas[0].huge_pages),
        REGION(leaf.next, leaf.next),
    };
    fake_reset();
    for (; size >= 5; data += 5, size -= 5) {
        size_t region = data[0] % GH_COUNT_OF(regions);
        char *at = (char *)regions[region].start +
                   (size_t)(data[1] | (data[2] & 1) << 8) % (regions[region].bytes / 8) * 8;
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word = changed(word, data[3], data[4]);
        memcpy(at, &word, sizeof word);
    }
    fake_read_and_check();
    return 0;
}
