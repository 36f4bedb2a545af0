#include "access/field_counters.h"

/* The counters' index has bits of the hash above the entry, so that a search seldom reads a wrong counter. */
enum { ENTRY_MASK = 2 * GH_MAX_COUNTERS - 1 };

/* ---- Instructions ---- */

/* Not strstr, which a program may have replaced with instrumented code. */
static bool contains(const char *text, const char *part) {
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && text[i] == part[i])
            i++;
        if (!part[i])
            return true;
    }
    return false;
}

static enum gh_access_kind kind_of(const char *function) {
    /* The first that fits. */
    static const struct {
        char part[7];
        uint8_t kind;
    } kinds[] = {
        {"atomic", GH_ACCESS_ATOMIC}, {"str", GH_ACCESS_TEXT},    {"stp", GH_ACCESS_TEXT},
        {"wcs", GH_ACCESS_TEXT},      {"chr", GH_ACCESS_TEXT},    {"memmem", GH_ACCESS_TEXT},
        {"ccpy", GH_ACCESS_TEXT},     {"printf", GH_ACCESS_TEXT}, {"gets", GH_ACCESS_TEXT},
        {"puts", GH_ACCESS_TEXT},     {"line", GH_ACCESS_TEXT},   {"delim", GH_ACCESS_TEXT},
        {"cpy", GH_ACCESS_COPY},      {"move", GH_ACCESS_COPY},   {"copy", GH_ACCESS_COPY},
        {"set", GH_ACCESS_FILL},      {"zero", GH_ACCESS_FILL},   {"cmp", GH_ACCESS_COMPARE},
    };
    if (!function)
        return GH_ACCESS_PLAIN;
    if (contains(function, "sockopt"))
        return GH_ACCESS_IO;
    if (contains(function, "asan_memcpy"))
        return GH_ACCESS_ASSIGN;
    if (contains(function, "asan_memset"))
        return GH_ACCESS_CLEAR;
    for (size_t i = 0; i < GH_COUNT_OF(kinds); i++)
        if (contains(function, kinds[i].part))
            return kinds[i].kind;
    return GH_ACCESS_IO;
}

long gh_instruction_of(const struct gh_access *access) {
    struct gh_field_tallies *tallies = gh_field_tallies;
    uint64_t hash = gh_hash_mix(0, access->key);
    for (size_t attempt = 0;; attempt++) {
        uint32_t *slot =
            &tallies
                 ->instruction_index[gh_index_slot(hash, attempt, GH_COUNT_OF(tallies->instruction_index))];
        uint32_t held = GH_ACQUIRE(*slot);
        if (!held) {
            long entry = gh_take_entry(&gh_access_books.fields.instructions, GH_MAX_INSTRUCTIONS);
            if (entry == GH_NO_ENTRY)
                return GH_NO_ENTRY;
            tallies->instructions[entry] =
                (struct gh_instruction_record){.key = access->key, .kind = kind_of(access->function)};
            held = gh_enter(slot, entry);
        }
        if (tallies->instructions[held - 1].key == access->key)
            return held - 1;
    }
}

/* ---- Counters ---- */

static uint16_t width_of(const struct gh_access *access) {
    return (uint16_t)GH_MIN(access->bytes, (size_t)GH_MAX_WIDTH_BYTES + 1);
}

static GH_NOINLINE long make_counter(const struct gh_access *access, const struct gh_location *place) {
    long instruction = gh_instruction_of(access);
    long entry = instruction == GH_NO_ENTRY
                     ? GH_NO_ENTRY
                     : gh_take_entry(&gh_access_books.fields.counters, GH_MAX_COUNTERS);
    if (entry == GH_NO_ENTRY)
        return GH_NO_ENTRY;
    gh_field_tallies->counters[entry] = (struct gh_counter){
        .key = access->key,
        .group = (uint32_t)place->group,
        .width_bytes = width_of(access),
        .is_write = access->is_write,
        .kind = (uint8_t)gh_field_tallies->instructions[instruction].kind,
        .offset = place->offset,
        .instruction = (uint32_t)instruction,
        .longest_bytes = access->bytes,
        .pc = gh_key_address(access->key),
        .address = access->address,
    };
    return entry;
}

long gh_counter_of(const struct gh_access *access, const struct gh_location *place) {
    struct gh_field_tallies *tallies = gh_field_tallies;
    if (place->group == GH_NO_ENTRY)
        return GH_NO_ENTRY;
    uint16_t width_bytes = width_of(access);
    uint64_t hash = gh_hash_mix(gh_hash_mix(0, access->key), (uint64_t)place->group << 16 | width_bytes);
    uint32_t tag = (uint32_t)(hash >> 32) & ~(uint32_t)ENTRY_MASK;
    for (size_t attempt = 0;; attempt++) {
        uint32_t *slot =
            &tallies->counter_index[gh_index_slot(hash, attempt, GH_COUNT_OF(tallies->counter_index))];
        uint32_t held = GH_ACQUIRE(*slot);
        if (GH_UNLIKELY(!held)) {
            long entry = make_counter(access, place);
            if (entry == GH_NO_ENTRY)
                return GH_NO_ENTRY;
            held = gh_enter(slot, tag + entry);
        }
        if ((held & ~(uint32_t)ENTRY_MASK) != tag)
            continue;
        held &= ENTRY_MASK;
        const struct gh_counter *counter = &tallies->counters[held - 1];
        if (counter->key == access->key && counter->group == place->group &&
            counter->width_bytes == width_bytes)
            return held - 1;
    }
}

/* ---- Offsets ---- */

static struct gh_spread *spread_of(struct gh_counter *counter) {
    struct gh_spread *spreads = gh_field_tallies->spreads;
    uint32_t held = GH_ACQUIRE(counter->spread);
    if (GH_UNLIKELY(!held)) {
        long entry = gh_take_entry(&gh_access_books.fields.spreads, GH_MAX_SPREADS);
        if (entry == GH_NO_ENTRY)
            return NULL;
        spreads[entry].lowest = spreads[entry].highest = counter->offset;
        held = gh_enter(&counter->spread, entry);
    }
    return &spreads[held - 1];
}

/* Each sample is a reservoir of its own, which the new offset takes with a chance of weight / rest. One draw
 * serves for all: they get stretches of `weight`, one after another, on a circle of `rest`. */
static void count_in_rest(struct gh_spread *spread, uint64_t offset, uint64_t weight) {
    uint64_t rest = GH_ADD(spread->rest, weight), at = gh_draw_below(rest);
    if (GH_LIKELY(at >= weight * GH_SPREAD_SAMPLES))
        return;
    uint64_t first = gh_draw_below(GH_SPREAD_SAMPLES);
    for (uint64_t i = first; at < weight * GH_SPREAD_SAMPLES; at += rest, i++)
        GH_STORE(spread->samples[i % GH_SPREAD_SAMPLES], offset + 1);
}

static void count_in_spread(struct gh_spread *spread, uint64_t first_offset, uint64_t offset,
                            uint64_t weight) {
    gh_narrow_step(&spread->stride_bytes, first_offset, offset);
    gh_lower_to(&spread->lowest, offset);
    gh_raise_to(&spread->highest, offset);
    for (size_t i = 0; i < GH_SPREAD_OFFSETS; i++) {
        uint64_t held = GH_LOAD(spread->offsets[i]);
        if (held == offset + 1 ||
            (GH_UNLIKELY(!held) &&
             (gh_replace(&spread->offsets[i], &held, offset + 1) || held == offset + 1))) {
            GH_ADD(spread->counts[i], weight);
            return;
        }
    }
    count_in_rest(spread, offset, weight);
}

bool gh_counter_add(struct gh_counter *counter, uint64_t offset, size_t bytes, uint64_t weight) {
    gh_raise_to(&counter->longest_bytes, bytes);
    if (bytes > GH_MAX_WIDTH_BYTES)
        GH_ADD(counter->long_bytes, weight * bytes);
    if (counter->offset == offset) {
        GH_ADD(counter->count, weight);
        return true;
    }
    struct gh_spread *spread = spread_of(counter);
    if (spread)
        count_in_spread(spread, counter->offset, offset, weight);
    return spread != NULL;
}
