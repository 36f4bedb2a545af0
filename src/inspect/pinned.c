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
    uint64_t size_bytes;
    float weight;
    float resident_share; /* negative until the census has come by */
    uint32_t site;
    uint32_t next; /* in its chain, as in `chains` */
    uint8_t size_class;
    bool isolated;
};

struct site_sums {
    double bytes, weight, isolated_weight;
    double measured_bytes, resident_bytes;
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
                            .size_bytes = sample->size_bytes,
                            .weight = sample->weight,
                            .resident_share = -1,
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
            if (samples[link - 1].block - unit < GH_UNIT_BYTES && !samples[link - 1].isolated)
                share_with(pins, span, &samples[link - 1]);
}

static void set_share(struct pin *pin, uint64_t resident_bytes) {
    pin->resident_share =
        resident_bytes < pin->size_bytes ? (float)resident_bytes / (float)pin->size_bytes : 1;
}

/* Of the bytes from `low` to `high`, counted from the first page. */
static uint64_t resident_between(const bool *resident, unsigned page_shift, uint64_t low, uint64_t high) {
    uint64_t bytes = 0;
    for (uint64_t page = low >> page_shift; page << page_shift < high; page++)
        if (resident[page])
            bytes += GH_MIN((page + 1) << page_shift, high) - GH_MAX(page << page_shift, low);
    return bytes;
}

void gh_pins_measure_units(struct gh_pins *pins, uint64_t start, size_t units, const bool *resident,
                           unsigned page_shift) {
    struct pin *samples = pins->samples.data;
    uint64_t length = units * GH_UNIT_BYTES;
    for (uint64_t unit = start; unit < start + length; unit += GH_UNIT_BYTES)
        for (uint32_t link = *chain_of(pins, unit); link != 0; link = samples[link - 1].next) {
            struct pin *pin = &samples[link - 1];
            uint64_t offset = pin->block - start;
            if (pin->block - unit < GH_UNIT_BYTES)
                set_share(pin, resident_between(resident, page_shift, offset,
                                                GH_MIN(offset + pin->size_bytes, length)));
        }
}

void gh_pins_measure_block(struct gh_pins *pins, uint64_t block, uint64_t resident_bytes) {
    struct pin *samples = pins->samples.data;
    for (uint32_t link = *chain_of(pins, block); link != 0; link = samples[link - 1].next)
        if (samples[link - 1].block == block)
            set_share(&samples[link - 1], resident_bytes);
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

/* A site without a measured sample keeps the share that it had. */
static bool note_shares(struct gh_pins *pins, const struct site_sums *sums, size_t count) {
    size_t known = GH_BUFFER_COUNT(pins->resident_shares, float);
    if (!gh_buffer_resize(&pins->resident_shares, count * sizeof(float)))
        return false;
    float *shares = pins->resident_shares.data;
    for (size_t site = 0; site < count; site++) {
        if (sums[site].measured_bytes > 0)
            shares[site] = (float)(sums[site].resident_bytes / sums[site].measured_bytes);
        else if (site >= known)
            shares[site] = -1;
    }
    return true;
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
        if (pin->resident_share >= 0) {
            sums[pin->site].measured_bytes += (double)pin->size_bytes * pin->weight;
            sums[pin->site].resident_bytes += (double)pin->size_bytes * pin->weight * pin->resident_share;
        }
        if (pin->bytes > 0)
            sums[pin->site].bytes += pin->bytes * scale_of(pins, heap, pin->size_class);
    }
    uint64_t all_pinned_bytes = 0;
    for (size_t i = 0; i < GH_COUNT_OF(heap->classes); i++)
        all_pinned_bytes += heap->classes[i].pinned_bytes;
    for (size_t site = 0; site < profile->site_count; site++)
        profile->sites[site].pinned_bytes = pinned_bytes_of(&sums[site], all_pinned_bytes);
    return note_shares(pins, sums, profile->site_count);
}

void gh_pins_set_resident(const struct gh_pins *pins, struct gh_profile_snapshot *profile) {
    for (size_t id = 0; id < profile->site_count; id++) {
        struct gh_site *site = &profile->sites[id];
        bool is_known = id < GH_BUFFER_COUNT(pins->resident_shares, float);
        float share = is_known ? ((const float *)pins->resident_shares.data)[id] : -1;
        site->pss_bytes = GH_UNMEASURED;
        if (share >= 1 || (site->live_bytes == 0 && pins->resident_shares.data))
            site->resident_bytes = site->live_bytes;
        else
            site->resident_bytes =
                share < 0 ? GH_UNMEASURED : (uint64_t)((double)site->live_bytes * share + 0.5);
    }
}

void gh_pins_free(struct gh_pins *pins) {
    gh_buffer_free(&pins->samples);
    gh_buffer_free(&pins->chains);
    gh_buffer_free(&pins->copy);
    gh_buffer_free(&pins->resident_shares);
}
