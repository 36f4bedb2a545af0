#include "access/fields.h"

#include "access/blocks.h"
#include "base/options.h"
#include "base/sys.h"
#include "base/text.h"
#include "profile/modules.h"
#include "profile/readable.h"
#include "profile/unwind.h"

#include <fcntl.h>

enum { STACK_WORDS_SEARCHED = 256, NONE = -1, INDEX_SLOTS_PER_ENTRY = 2, FIRST_INDEX_SLOTS = 1 << 14 };

/* An index holds entry numbers plus 1. */
static struct {
    struct gh_access_module modules[GH_MAX_ACCESS_MODULES];
    struct gh_group groups[GH_MAX_GROUPS];
    uint32_t group_index[GH_MAX_GROUPS * INDEX_SLOTS_PER_ENTRY];
    uint32_t group_of_block[GH_SHADOW_ENTRIES(0) / GH_MIN_ALIGNMENT]; /* by address; plus 1 */
} *kept;

static struct {
    struct gh_counter counters[GH_MAX_COUNTERS];
    struct gh_spread spreads[GH_MAX_SPREADS];
    uint32_t counter_index[GH_MAX_COUNTERS * INDEX_SLOTS_PER_ENTRY];
} *counts;

static void *map_table(size_t bytes, struct gh_profile_range *range) {
    bytes = gh_align_up(bytes, gh_page_bytes());
    void *table = gh_map_books(bytes);
    if (table) {
        gh_advise(table, bytes, MADV_DONTDUMP);
        *range = (struct gh_profile_range){(uintptr_t)table, bytes};
    }
    return table;
}

bool gh_fields_start(void) {
    struct gh_access_books *books = &gh_access_books;
    kept = map_table(sizeof *kept, &books->ranges[1]);
    counts = map_table(sizeof *counts, &books->ranges[2]);
    if (!kept || !counts)
        return false;
    books->modules.entries = kept->modules;
    books->groups.entries = kept->groups;
    books->counters.entries = counts->counters;
    books->spreads.entries = counts->spreads;
    books->report_threshold = (uint64_t)gh_options.report_threshold;
    GH_PUBLISH(books->counts_fields, true);
    return true;
}

void gh_fields_reset(void) {
    struct gh_access_books *books = &gh_access_books;
    if (!books->counts_fields || !gh_advise(counts, books->ranges[2].bytes, MADV_DONTNEED))
        return;
    books->counters.count = 0;
    books->spreads.count = 0;
    books->dropped_accesses = 0;
}

/* ---- Modules ---- */

/* The path is made absolute now, because the program may change directory. */
static void store_path(char path[GH_MODULE_PATH_TEXT], const char *loader_path) {
    const size_t room = GH_MODULE_PATH_TEXT - 1;
    if (!loader_path || !loader_path[0]) {
        GH_SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, room);
        return;
    }
    size_t length = 0;
    if (loader_path[0] != '/' && GH_SYSCALL(SYS_getcwd, path, room - 1) > 0) {
        length = gh_text_of(path).length;
        path[length++] = '/';
    }
    for (size_t i = 0; loader_path[i] && length < room; i++)
        path[length++] = loader_path[i];
}

void gh_fields_add_module(const void *inside) {
    struct gh_loaded_module loaded;
    uint64_t count = gh_access_books.modules.count;
    if (!gh_module_at((uintptr_t)inside, &loaded))
        return;
    struct gh_access_module module = {.start = loaded.start, .end = loaded.end, .bias = loaded.bias};
    module.build_id_bytes = GH_MIN(loaded.build_id_bytes, (uint32_t)GH_MAX_BUILD_ID_BYTES);
    for (size_t i = 0; i < module.build_id_bytes; i++)
        module.build_id[i] = loaded.build_id[i];
    store_path(module.path, loaded.path);
    for (uint64_t i = 0; i < count; i++)
        if (kept->modules[i].start == module.start &&
            gh_text_is(gh_text_of(module.path), kept->modules[i].path))
            return;
    if (count == GH_MAX_ACCESS_MODULES)
        return;
    kept->modules[count] = module;
    GH_PUBLISH(gh_access_books.modules.count, count + 1);
}

static bool is_in_module(uintptr_t address) {
    for (uint64_t i = GH_ACQUIRE(gh_access_books.modules.count); i-- > 0;)
        if (address >= kept->modules[i].start && address < kept->modules[i].end)
            return true;
    return false;
}

/* ---- Indexes ---- */

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32);
}

/* The slot to try at the nth attempt. The first few lie in a small part of the index, and each next few in
 * one four times as large, so that a program with few entries touches few pages. */
static size_t slot_to_try(uint64_t hash, size_t attempt, size_t slots) {
    size_t within = attempt < 16 ? (size_t)FIRST_INDEX_SLOTS << (attempt / 4 * 2) : slots;
    return (hash + attempt) & (GH_MIN(within, slots) - 1);
}

static long take_entry(struct gh_access_table *table, uint64_t capacity) {
    if (GH_LOAD(table->count) >= capacity)
        return NONE;
    uint64_t count = GH_ADD(table->count, 1);
    return count <= capacity ? (long)count - 1 : NONE;
}

/* Gives what the slot holds afterwards: this entry, or that of a thread that was quicker. */
static uint32_t enter(uint32_t *slot, long entry) { // NOLINT(readability-non-const-parameter): it is written
    uint32_t held = 0;
    return __atomic_compare_exchange_n(slot, &held, (uint32_t)entry + 1, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_ACQUIRE)
               ? (uint32_t)entry + 1
               : held;
}

/* Keeps `step` a divisor of the difference between `a` and `b`, and of every one before. */
static void narrow_step(uint64_t *step, uint64_t a, uint64_t b) { // NOLINT(readability-non-const-parameter)
    uint64_t old = GH_LOAD(*step), divisor;
    do {
        divisor = gh_common_divisor(a > b ? a - b : b - a, old);
    } while (divisor != old &&
             !__atomic_compare_exchange_n(step, &old, divisor, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

/* ---- Groups ---- */

static uint64_t size_key(const struct gh_group *group) {
    return GH_MIN(group->size_bytes, (uint64_t)GH_GROUP_EXACT_BYTES + 1);
}

static bool is_same_group(const struct gh_group *a, const struct gh_group *b) {
    for (size_t i = 0; i < GH_GROUP_FRAMES; i++)
        if (a->frames[i] != b->frames[i])
            return false;
    return a->global_start == b->global_start && size_key(a) == size_key(b);
}

static long find_group(const struct gh_group *wanted) {
    uint64_t hash = mix(mix(0, wanted->global_start), size_key(wanted));
    for (size_t i = 0; i < GH_GROUP_FRAMES; i++)
        hash = mix(hash, wanted->frames[i]);
    for (size_t attempt = 0;; attempt++) {
        uint32_t *slot = &kept->group_index[slot_to_try(hash, attempt, GH_COUNT_OF(kept->group_index))];
        uint32_t held = GH_ACQUIRE(*slot);
        if (!held) {
            long entry = take_entry(&gh_access_books.groups, GH_MAX_GROUPS);
            if (entry == NONE)
                return NONE;
            kept->groups[entry] = *wanted;
            held = enter(slot, entry);
        }
        if (is_same_group(&kept->groups[held - 1], wanted))
            return held - 1;
    }
}

static long join_group(uintptr_t block, const struct gh_group *wanted) {
    long number = find_group(wanted);
    GH_STORE(kept->group_of_block[block / GH_MIN_ALIGNMENT], (uint32_t)(number + 1));
    if (number != NONE) {
        struct gh_group *group = &kept->groups[number];
        GH_ADD(group->blocks, 1);
        narrow_step(&group->size_step_bytes, group->size_bytes, wanted->size_bytes);
    }
    return number;
}

void gh_fields_note_block(uintptr_t block, size_t size_bytes, const void *caller) {
    uint64_t frames[GH_MAX_FRAMES];
    struct gh_registers registers = gh_capture_registers();
    size_t depth = gh_unwind_frames(&registers, gh_strip_signature((uintptr_t)caller), frames);
    struct gh_group wanted = {.size_bytes = size_bytes};
    for (size_t i = 0; i < GH_MIN(depth, (size_t)GH_GROUP_FRAMES); i++)
        wanted.frames[i] = gh_frame_address(frames[i]);
    gh_blocks_note(size_bytes);
    join_group(block, &wanted);
}

/* A block from before the first module started has no site. */
static long group_of(const struct gh_block *block) {
    uint32_t held = GH_LOAD(kept->group_of_block[block->address / GH_MIN_ALIGNMENT]);
    return held ? (long)held - 1
                : join_group(block->address, &(struct gh_group){.size_bytes = block->size_bytes});
}

/* ---- Counters ---- */

static void note_pointers(struct gh_counter *counter, const struct gh_block *block,
                          const struct gh_hook_frame *frame) {
    static const uint8_t register_numbers[GH_SAVED_REGISTER_COUNT] = GH_SAVED_REGISTERS;
    const uintptr_t *stack = (const uintptr_t *)(frame + 1);
    uintptr_t page_end = gh_align_up((uintptr_t)stack, gh_page_bytes());
    size_t words = STACK_WORDS_SEARCHED, seen = 0;
    if (page_end < (uintptr_t)(stack + words) && !gh_is_readable(page_end))
        words = (page_end - (uintptr_t)stack) / sizeof *stack;

    counter->frame_bytes = (uint32_t)GH_MIN(frame->registers[0] - (uintptr_t)stack, (uintptr_t)UINT32_MAX);
    for (size_t i = 0; i < GH_SAVED_REGISTER_COUNT + words && seen < GH_COUNTER_POINTERS; i++) {
        bool is_register = i < GH_SAVED_REGISTER_COUNT;
        uintptr_t offset =
            (is_register ? frame->registers[i] : stack[i - GH_SAVED_REGISTER_COUNT]) - block->address;
        size_t place = is_register ? register_numbers[i] : GH_FIRST_STACK_PLACE + i - GH_SAVED_REGISTER_COUNT;
        if (offset <= block->size_bytes)
            counter->pointers[seen++] = (struct gh_pointer_seen){place & 0xffff, offset & 0xffffffffffff};
    }
}

struct access {
    uintptr_t pc;
    uint64_t offset;
    uint32_t group;
    uint16_t width_bytes, is_write;
    const struct gh_block *block; /* NULL for a global */
    const struct gh_hook_frame *frame;
};

static GH_COLD long make_counter(const struct access *access) {
    long entry = take_entry(&gh_access_books.counters, GH_MAX_COUNTERS);
    if (entry == NONE)
        return NONE;
    struct gh_counter *counter = &counts->counters[entry];
    *counter = (struct gh_counter){.pc = access->pc,
                                   .group = access->group,
                                   .width_bytes = access->width_bytes,
                                   .is_write = access->is_write,
                                   .offset = access->offset,
                                   .frame_bytes = UINT32_MAX};
    if (access->block && access->frame)
        note_pointers(counter, access->block, access->frame);
    return entry;
}

static struct gh_counter *find_counter(const struct access *access) {
    uint64_t hash = mix(mix(0, access->pc), (uint64_t)access->group << 16 | access->width_bytes);
    for (size_t attempt = 0;; attempt++) {
        uint32_t *slot =
            &counts->counter_index[slot_to_try(hash, attempt, GH_COUNT_OF(counts->counter_index))];
        uint32_t held = GH_ACQUIRE(*slot);
        if (!held) {
            long entry = make_counter(access);
            if (entry == NONE)
                return NULL;
            held = enter(slot, entry);
        }
        struct gh_counter *counter = &counts->counters[held - 1];
        if (counter->pc == access->pc && counter->group == access->group &&
            counter->width_bytes == access->width_bytes && counter->is_write == access->is_write)
            return counter;
    }
}

static struct gh_spread *spread_of(struct gh_counter *counter) {
    uint32_t held = GH_ACQUIRE(counter->spread);
    if (!held) {
        long entry = take_entry(&gh_access_books.spreads, GH_MAX_SPREADS);
        if (entry == NONE)
            return NULL;
        counts->spreads[entry].lowest = counts->spreads[entry].highest = counter->offset;
        held = enter(&counter->spread, entry);
    }
    return &counts->spreads[held - 1];
}

static void count_in_spread(struct gh_spread *spread, uint64_t first_offset, uint64_t offset) {
    narrow_step(&spread->stride_bytes, first_offset, offset);
    if (offset < GH_LOAD(spread->lowest))
        GH_STORE(spread->lowest, offset);
    if (offset > GH_LOAD(spread->highest))
        GH_STORE(spread->highest, offset);
    for (size_t i = 0; i < GH_SPREAD_OFFSETS; i++) {
        uint64_t held = GH_LOAD(spread->offsets[i]);
        if (!held && __atomic_compare_exchange_n(&spread->offsets[i], &held, offset + 1, false,
                                                 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            held = offset + 1;
        if (held == offset + 1) {
            GH_ADD(spread->counts[i], 1);
            return;
        }
    }
    GH_ADD(spread->rest, 1);
}

static bool count(const struct access *access) {
    struct gh_counter *counter = find_counter(access);
    if (!counter)
        return false;
    if (counter->offset == access->offset) {
        GH_ADD(counter->count, 1);
        return true;
    }
    struct gh_spread *spread = spread_of(counter);
    if (spread)
        count_in_spread(spread, counter->offset, access->offset);
    return spread != NULL;
}

void gh_fields_count(uintptr_t address, size_t bytes, bool is_write, uintptr_t pc,
                     const struct gh_hook_frame *frame) {
    if (bytes == 0 || bytes > GH_MAX_WIDTH_BYTES || !GH_ACQUIRE(gh_access_books.counts_fields))
        return;
    struct access access = {.pc = pc, .width_bytes = (uint16_t)bytes, .is_write = is_write, .frame = frame};
    struct gh_block block;
    long group;
    if (gh_block_holding(address, &block)) {
        group = group_of(&block);
        access.offset = address - block.address;
        access.block = &block;
    } else if (is_in_module(address)) {
        group = find_group(&(struct gh_group){.global_start = gh_align_down(address, GH_GLOBAL_GROUP_BYTES)});
        access.offset = address % GH_GLOBAL_GROUP_BYTES;
    } else {
        return;
    }
    access.group = (uint32_t)group;
    if (group == NONE || !count(&access))
        GH_ADD(gh_access_books.dropped_accesses, 1);
}
