#include "access/field_groups.h"

#include "access/blocks.h"
#include "access/field_modules.h"
#include "access/host.h"

static uint64_t size_key(const struct gh_group *group) {
    return GH_MIN(group->size_bytes, (uint64_t)GH_GROUP_EXACT_BYTES + 1);
}

GH_INLINE bool is_same_group(const struct gh_group *a, const struct gh_group *b) {
    for (size_t i = 0; i < GH_GROUP_FRAMES; i++)
        if (a->frames[i] != b->frames[i])
            return false;
    return a->global_start == b->global_start && a->memory == b->memory && size_key(a) == size_key(b);
}

static long find_group(const struct gh_group *wanted) {
    struct gh_field_places *places = gh_field_places;
    uint64_t hash = wanted->global_start + wanted->memory + (size_key(wanted) << 48);
    for (size_t i = 0; i < GH_GROUP_FRAMES; i++)
        hash += wanted->frames[i] << (4 * i + 1);
    hash = gh_hash_mix(0, gh_hash_mix(0, hash));
    for (size_t attempt = 0;; attempt++) {
        uint32_t *slot = &places->group_index[gh_index_slot(hash, attempt, GH_COUNT_OF(places->group_index))];
        uint32_t held = GH_ACQUIRE(*slot);
        if (!held) {
            long entry = gh_take_entry(&gh_access_books.fields.groups, GH_MAX_GROUPS);
            if (entry == GH_NO_ENTRY)
                return GH_NO_ENTRY;
            places->groups[entry] = *wanted;
            held = gh_enter(slot, entry);
        }
        if (is_same_group(&places->groups[held - 1], wanted))
            return held - 1;
    }
}

/* ---- Blocks ---- */

static long join_group(uintptr_t block, const struct gh_group *wanted) {
    long number = find_group(wanted);
    GH_STORE(gh_field_places->group_of_block[block / GH_MIN_ALIGNMENT], (uint32_t)(number + 1));
    if (number != GH_NO_ENTRY && wanted->size_bytes > GH_GROUP_EXACT_BYTES) {
        struct gh_group *group = &gh_field_places->groups[number];
        gh_narrow_step(&group->size_step_bytes, group->size_bytes, wanted->size_bytes);
        GH_ADD(group->large_bytes, wanted->size_bytes);
    }
    return number;
}

long gh_group_new_block(uintptr_t block, size_t size_bytes, const void *caller) {
    uint64_t frames[GH_GROUP_FRAMES];
    struct gh_registers registers = gh_capture_registers();
    size_t depth =
        gh_unwind_innermost(&registers, gh_strip_signature((uintptr_t)caller), frames, GH_GROUP_FRAMES);
    struct gh_group wanted = {.size_bytes = size_bytes};
    for (size_t i = 0; i < depth; i++)
        wanted.frames[i] = gh_frame_address(frames[i]);
    gh_blocks_note(size_bytes);
    return join_group(block, &wanted);
}

/* A block from before the first module started has no site. */
static GH_COLD long group_early_block(const struct gh_block *block) {
    long number = join_group(block->address, &(struct gh_group){.size_bytes = block->size_bytes});
    if (number != GH_NO_ENTRY)
        GH_ADD(gh_field_places->groups[number].blocks, 1);
    return number;
}

/* ---- Other memory ---- */

static struct gh_location place_in(enum gh_memory memory, uintptr_t global_start, uint64_t offset) {
    return (struct gh_location){
        find_group(&(struct gh_group){.memory = memory, .global_start = global_start}), offset};
}

static struct gh_location place_on_stack(const struct gh_access *access) {
    static long known; /* plus 1 */
    if (GH_UNLIKELY(!GH_LOAD(known)))
        GH_STORE(known, place_in(GH_MEMORY_STACK, 0, 0).group + 1);
    return (struct gh_location){GH_LOAD(known) - 1, access->address - access->stack_pointer};
}

/* The thread's own stack, or on any other stack the page that is in use. */
static struct gh_window stack_around(uintptr_t stack_pointer) {
    static _Thread_local volatile struct gh_window last;
    struct gh_window window = {last.low, last.high};
    /* A signal handler on another stack may have come between the two words. */
    static _Thread_local volatile uintptr_t seal;
    if (GH_LIKELY(gh_window_holds(window, stack_pointer) && seal == window.low + window.high))
        return window;
    window = gh_window_at(stack_pointer, true);
    last.low = window.low;
    last.high = window.high;
    seal = window.low + window.high;
    return window;
}

struct gh_location gh_locate_access(const struct gh_access *access) {
    uintptr_t address = access->address, offset;
    struct gh_window stack = stack_around(access->stack_pointer);
    bool is_on_stack = address >= access->stack_pointer && address < stack.high;
    /* A lone page may be a coroutine's, and shared with another block. */
    bool is_own_stack = is_on_stack && stack.high - stack.low > 4 * GH_KIB;
    struct gh_block block;
    if (!is_own_stack && gh_block_holding(address, &block)) {
        uint32_t held = GH_LOAD(gh_field_places->group_of_block[block.address / GH_MIN_ALIGNMENT]);
        return (struct gh_location){held ? (long)held - 1 : group_early_block(&block),
                                    address - block.address};
    }
    /* A thread's variables lie at the top of its stack. */
    const struct gh_access_module *module = gh_module_of_thread_local(address, &offset);
    if (module)
        return place_in(GH_MEMORY_THREAD_LOCAL, module->start, offset);
    if (is_on_stack)
        return place_on_stack(access);
    module = gh_module_of_global(address, gh_key_address(access->key));
    if (!module)
        return place_in(GH_MEMORY_OTHER, 0, address);
    uintptr_t start = GH_MAX(gh_align_down(address, GH_GLOBAL_GROUP_BYTES), module->start);
    return place_in(GH_MEMORY_GLOBAL, start, address - start);
}
