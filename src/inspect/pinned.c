#include "inspect/pinned.h"

#include <string.h>

enum { ATTEMPTS = 3, SAMPLES_PER_READ = 2048, MAX_SAMPLES = 1 << 30 };

/* A class's pinned bytes are known exactly, so its estimates are scaled to add up to them, which removes much
 * of the sampling error. Past this factor the samples have missed the blocks that pin, and must not take the
 * blame for them. */
#define MAX_SCALE 2.0
#define MAX_WEIGHT 1e15

struct pin {
    uint64_t block;
    double bytes; /* its weighted share */
    float weight;
    uint32_t site;
    uint32_t next; /* in its chain, as in `chains` */
    uint8_t size_class;
    bool isolated;
};

struct site_sums {
    double bytes, weight, isolated_weight;
};

static bool keep_samples(struct gh_pins *pins, const struct gh_sample *samples, size_t count) {
    for (size_t i = 0; i < count && pins->samples.used_bytes < MAX_SAMPLES * sizeof(struct pin); i++) {
        const struct gh_sample *sample = &samples[i];
        if (sample->block == 0 || !(sample->weight > 0 && sample->weight < MAX_WEIGHT))
            continue;
        struct pin *pin = gh_buffer_extend(&pins->samples, sizeof *pin);
        if (!pin)
            return false;
        *pin = (struct pin){.block = sample->block,
                            .weight = sample->weight,
                            .site = sample->site,
                            .isolated = sample->isolation != 0};
    }
    return true;
}

static bool read_table(struct gh_pins *pins, const struct gh_source *source,
                       const struct gh_sample_shard *shard) {
    for (uint64_t at = 0; at < GH_MIN(shard->capacity, (uint64_t)MAX_SAMPLES); at += SAMPLES_PER_READ) {
        size_t count = GH_MIN(shard->capacity - at, (uint64_t)SAMPLES_PER_READ);
        if (!gh_source_read(source, (uintptr_t)shard->table + at * sizeof(struct gh_sample), pins->copy.data,
                            count * sizeof(struct gh_sample)))
            break;
        if (!keep_samples(pins, pins->copy.data, count))
            return false;
    }
    return true;
}

static bool read_shard(struct gh_pins *pins, const struct gh_source *source, uintptr_t address,
                       const struct gh_sample_shard *last_seen) {
    struct gh_sample_shard shard = *last_seen;
    size_t earlier_bytes = pins->samples.used_bytes;
    for (int attempt = 0; attempt < ATTEMPTS && shard.count > 0; attempt++) {
        struct gh_sample_shard copied = shard;
        pins->samples.used_bytes = earlier_bytes;
        if (!read_table(pins, source, &copied))
            return false;
        if (!gh_source_read(source, address, &shard, sizeof shard) ||
            (shard.table == copied.table && shard.capacity == copied.capacity))
            break;
    }
    return true;
}

static uint32_t *chain_of(const struct gh_pins *pins, uint64_t address) {
    size_t count = GH_BUFFER_COUNT(pins->chains, uint32_t);
    return (uint32_t *)pins->chains.data + ((address >> GH_UNIT_SHIFT) & (count - 1));
}

bool gh_pins_read(struct gh_pins *pins, const struct gh_source *source, uintptr_t profile_books,
                  const struct gh_sample_shard shards[GH_SAMPLE_SHARDS]) {
    pins->samples.used_bytes = 0;
    pins->has_isolated = false;
    memset(pins->class_bytes, 0, sizeof pins->class_bytes);
    if (!gh_buffer_resize(&pins->copy, SAMPLES_PER_READ * sizeof(struct gh_sample)))
        return false;
    for (size_t shard = 0; shard < GH_SAMPLE_SHARDS; shard++)
        if (!read_shard(pins, source,
                        profile_books + offsetof(struct gh_profile_books, shards) +
                            shard * sizeof(struct gh_sample_shard),
                        &shards[shard]))
            return false;

    struct pin *samples = pins->samples.data;
    size_t count = GH_BUFFER_COUNT(pins->samples, struct pin);
    if (!gh_buffer_reset(&pins->chains, sizeof(uint32_t) << gh_highest_bit(count | 1)))
        return false;
    for (size_t i = 0; i < count; i++) {
        pins->has_isolated |= samples[i].isolated;
        if (samples[i].isolated)
            continue;
        uint32_t *chain = chain_of(pins, samples[i].block);
        samples[i].next = *chain;
        *chain = (uint32_t)i + 1;
    }
    return true;
}

static void share_with(struct gh_pins *pins, const struct gh_pinned_span *span, struct pin *pin) {
    uint64_t offset = pin->block - span->start;
    uint64_t end = GH_MIN(offset + span->slot_bytes, (uint64_t)span->units * GH_UNIT_BYTES);
    for (uint64_t page = offset >> span->page_shift; page << span->page_shift < end; page++)
        pin->bytes += span->share_bytes[page] * pin->weight;
    pin->size_class = (uint8_t)span->size_class;
    pins->class_bytes[span->size_class] += pin->bytes;
}

void gh_pins_share(struct gh_pins *pins, const struct gh_pinned_span *span) {
    struct pin *samples = pins->samples.data;
    for (uint64_t unit = span->start; unit < span->start + (uint64_t)span->units * GH_UNIT_BYTES;
         unit += GH_UNIT_BYTES)
        for (uint32_t link = *chain_of(pins, unit); link != 0; link = samples[link - 1].next)
            if (samples[link - 1].block - unit < GH_UNIT_BYTES)
                share_with(pins, span, &samples[link - 1]);
}

static double scale_of(const struct gh_pins *pins, const struct gh_heap_snapshot *heap, unsigned size_class) {
    double scale = (double)heap->classes[size_class - 1].pinned_bytes / pins->class_bytes[size_class];
    /* Isolated samples leave a gap in the estimate that is not the other sites' to fill. */
    return GH_MIN(scale, pins->has_isolated ? 1.0 : MAX_SCALE);
}

/* An isolated sample has no neighbours to tell of, so the site's other samples speak for it. */
static uint64_t pinned_bytes_of(const struct site_sums *sums, uint64_t all_pinned_bytes) {
    if (sums->weight == 0)
        return sums->isolated_weight > 0 ? GH_UNMEASURED : 0;
    double bytes = sums->bytes * (1 + sums->isolated_weight / sums->weight) + 0.5;
    return bytes < (double)all_pinned_bytes ? (uint64_t)bytes : all_pinned_bytes;
}

bool gh_pins_charge(struct gh_pins *pins, const struct gh_heap_snapshot *heap,
                    struct gh_profile_snapshot *profile) {
    if (!gh_buffer_reset(&pins->copy, profile->site_count * sizeof(struct site_sums)))
        return false;
    struct site_sums *sums = pins->copy.data;
    const struct pin *samples = pins->samples.data;
    for (size_t i = 0; i < GH_BUFFER_COUNT(pins->samples, struct pin); i++) {
        const struct pin *pin = &samples[i];
        if (pin->site >= profile->site_count)
            continue;
        *(pin->isolated ? &sums[pin->site].isolated_weight : &sums[pin->site].weight) += pin->weight;
        if (pin->bytes > 0)
            sums[pin->site].bytes += pin->bytes * scale_of(pins, heap, pin->size_class);
    }
    uint64_t all_pinned_bytes = 0;
    for (size_t i = 0; i < GH_COUNT_OF(heap->classes); i++)
        all_pinned_bytes += heap->classes[i].pinned_bytes;
    for (size_t site = 0; site < profile->site_count; site++)
        profile->sites[site].pinned_bytes = pinned_bytes_of(&sums[site], all_pinned_bytes);
    return true;
}

void gh_pins_free(struct gh_pins *pins) {
    gh_buffer_free(&pins->samples);
    gh_buffer_free(&pins->chains);
    gh_buffer_free(&pins->copy);
}
