#include "inspect/field_counts.h"

/* Of one instruction. */
struct sum {
    uint64_t seen, unseen;
};

struct scratch {
    struct gh_counting_thread thread;
    struct gh_slot slots[GH_SLOTS_PER_PAGE];
};

static bool read_table(const struct gh_source *source, const struct gh_access_table *table, size_t capacity,
                       size_t entry_bytes, struct gh_buffer *copy) {
    size_t bytes = GH_MIN(table->count, capacity) * entry_bytes;
    return gh_buffer_resize(copy, bytes) &&
           (bytes == 0 || gh_source_read(source, (uintptr_t)table->entries, copy->data, bytes));
}

/* ---- What the slots hold ---- */

static void add_slot(struct gh_field_reader *reader, const struct gh_slot *slot) {
    size_t entry = gh_slot_entry(slot);
    if (gh_key_is_group(slot->key) && entry < GH_BUFFER_COUNT(reader->groups, struct gh_group))
        ((struct gh_group *)reader->groups.data)[entry].blocks += gh_slot_passed(slot);
    else if (!gh_key_is_group(slot->key) && entry < GH_BUFFER_COUNT(reader->sums, struct sum))
        ((struct sum *)reader->sums.data)[entry].unseen += gh_slot_passed(slot);
}

/* After the counters, so that a gap which ends meanwhile is missed rather than counted twice. */
static bool read_slots(struct gh_field_reader *reader, const struct gh_source *source,
                       const struct gh_field_books *books) {
    struct scratch *scratch = reader->scratch.data;
    for (size_t i = 0; i < GH_MIN(books->threads.count, (uint64_t)GH_MAX_COUNTING_THREADS); i++) {
        if (!gh_source_read(source, (uintptr_t)books->threads.entries + i * sizeof scratch->thread,
                            &scratch->thread, sizeof scratch->thread))
            return false;
        for (size_t page = 0; page < GH_SLOT_PAGES; page++) {
            if (!scratch->thread.used_pages[page])
                continue;
            uintptr_t at = (uintptr_t)books->slots + i * sizeof *books->slots + page * sizeof scratch->slots;
            if (!gh_source_read(source, at, scratch->slots, sizeof scratch->slots))
                return false;
            for (size_t slot = 0; slot < GH_SLOTS_PER_PAGE; slot++)
                add_slot(reader, &scratch->slots[slot]);
        }
    }
    return true;
}

/* An instruction's accesses since its last samples go to its counters, in proportion and without a loss. */
static void share_out(struct gh_field_reader *reader, struct gh_field_counts *counts) {
    const struct gh_instruction_record *instructions = reader->instructions.data;
    struct gh_counter *counters = reader->counters.data;
    struct sum *sums = reader->sums.data;
    size_t sum_count = GH_BUFFER_COUNT(reader->sums, struct sum);
    for (size_t i = 0; i < counts->counter_count; i++) {
        struct gh_counter *counter = &counters[i];
        uint64_t seen = gh_counter_total(counter, gh_spread_of(counts, counter));
        counts->accesses += seen;
        if (counter->instruction >= sum_count || seen == 0)
            continue;
        struct sum *sum = &sums[counter->instruction];
        sum->seen += seen;
        counter->is_sampled = instructions[counter->instruction].is_sampled || sum->unseen > 0;
    }
    for (size_t i = 0; i < counts->counter_count; i++) {
        struct gh_counter *counter = &counters[i];
        uint64_t seen = gh_counter_total(counter, gh_spread_of(counts, counter));
        if (counter->instruction >= sum_count || seen == 0)
            continue;
        struct sum *sum = &sums[counter->instruction];
        counter->unseen = seen >= sum->seen
                              ? sum->unseen
                              : (uint64_t)((double)seen / (double)sum->seen * (double)sum->unseen);
        sum->seen -= seen;
        sum->unseen -= counter->unseen;
        counts->accesses += counter->unseen;
    }
}

/* ---- Bursts ---- */

static bool refresh_burst(const struct gh_source *source, uintptr_t address, struct gh_burst *copy) {
    const size_t head_bytes = offsetof(struct gh_burst, accesses);
    uint64_t serial = copy->serial;
    uint32_t kept = copy->count;
    if (!gh_source_read(source, address, copy, head_bytes))
        return false;
    copy->count = GH_MIN(copy->count, (uint32_t)GH_BURST_ACCESSES);
    kept = copy->serial == serial ? kept : 0;
    return kept >= copy->count ||
           gh_source_read(source, address + head_bytes + kept * sizeof *copy->accesses, copy->accesses + kept,
                          (copy->count - kept) * sizeof *copy->accesses);
}

static bool read_bursts(struct gh_field_reader *reader, const struct gh_source *source,
                        const struct gh_field_books *books, struct gh_field_counts *counts) {
    counts->burst_count = GH_MIN(books->bursts.count, (uint64_t)GH_MAX_BURSTS);
    counts->bursts = books->bursts.entries;
    if (source->is_self || source->is_direct)
        return true;
    size_t known = GH_BUFFER_COUNT(reader->bursts, struct gh_burst);
    if (!gh_buffer_resize(&reader->bursts, counts->burst_count * sizeof(struct gh_burst)))
        return false;
    struct gh_burst *copies = reader->bursts.data;
    counts->bursts = copies;
    for (size_t i = 0; i < counts->burst_count; i++) {
        if (i >= known)
            copies[i].count = 0;
        if (!refresh_burst(source, (uintptr_t)books->bursts.entries + i * sizeof *copies, &copies[i])) {
            reader->bursts.used_bytes = 0;
            return false;
        }
    }
    return true;
}

bool gh_read_field_counts(struct gh_field_reader *reader, const struct gh_source *source,
                          const struct gh_field_books *books, struct gh_field_counts *counts) {
#define READ_TABLE(table, type, capacity) \
    read_table(source, &books->table, capacity, sizeof(struct type), &reader->table)
    if (!READ_TABLE(modules, gh_access_module, GH_MAX_ACCESS_MODULES) ||
        !READ_TABLE(groups, gh_group, GH_MAX_GROUPS) || !READ_TABLE(counters, gh_counter, GH_MAX_COUNTERS) ||
        !READ_TABLE(spreads, gh_spread, GH_MAX_SPREADS) ||
        !READ_TABLE(instructions, gh_instruction_record, GH_MAX_INSTRUCTIONS))
        return false;
#undef READ_TABLE
    *counts = (struct gh_field_counts){
        .report_threshold = books->report_threshold,
        .dropped_accesses = books->dropped_accesses,
        .accesses = books->dropped_accesses,
        .module_count = GH_BUFFER_COUNT(reader->modules, struct gh_access_module),
        .group_count = GH_BUFFER_COUNT(reader->groups, struct gh_group),
        .counter_count = GH_BUFFER_COUNT(reader->counters, struct gh_counter),
        .spread_count = GH_BUFFER_COUNT(reader->spreads, struct gh_spread),
        .modules = reader->modules.data,
        .groups = reader->groups.data,
        .counters = reader->counters.data,
        .spreads = reader->spreads.data,
    };
    size_t instruction_count = GH_BUFFER_COUNT(reader->instructions, struct gh_instruction_record);
    if (!gh_buffer_reset(&reader->sums, instruction_count * sizeof(struct sum)) ||
        !gh_buffer_resize(&reader->scratch, sizeof(struct scratch)) || !read_slots(reader, source, books))
        return false;
    share_out(reader, counts);
    return read_bursts(reader, source, books, counts);
}

void gh_field_reader_close(struct gh_field_reader *reader) {
    struct gh_buffer *buffers[] = {&reader->modules,  &reader->groups,  &reader->instructions,
                                   &reader->counters, &reader->spreads, &reader->bursts,
                                   &reader->sums,     &reader->scratch};
    for (size_t i = 0; i < GH_COUNT_OF(buffers); i++)
        gh_buffer_free(buffers[i]);
}
