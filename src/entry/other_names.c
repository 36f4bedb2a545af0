#include "entry/other_names.h"

#include "entry/allocate.h"
#include "entry/neighbours.h"

#include <string.h>

/* ---- jemalloc ---- */

enum { LOG_ALIGNMENT_MASK = 0x3f, ZEROED = 0x40, ARENA_SHIFT = 20 };

static struct {
    void *(*allocate)(size_t size_bytes, int flags);
    void *(*resize)(void *block, size_t size_bytes, int flags);
    size_t (*resize_in_place)(void *block, size_t size_bytes, size_t extra_bytes, int flags);
    size_t (*size_of)(const void *block, int flags);
    void (*release)(void *block, int flags);
} jemalloc;

static void release_to_jemalloc(void *block) {
    jemalloc.release(block, 0);
}

/* False if the block is the displaced allocator's. */
static bool find_ours(const void *pointer, size_t *size_bytes) {
    struct gh_block block;
    enum gh_fault fault = gh_heap_find((uintptr_t)pointer, &block);
    *size_bytes = fault ? 0 : block.size_bytes;
    return !gh_lies_elsewhere(fault, &block);
}

static size_t alignment_of(int flags) {
    return (size_t)1 << (flags & LOG_ALIGNMENT_MASK);
}

/* A program's own arena may be memory of a special kind, so jemalloc keeps serving it. */
static bool names_an_arena(int flags) {
    return (unsigned)flags >> ARENA_SHIFT != 0;
}

static void *allocate(struct gh_call call, size_t size_bytes, int flags) {
    if (names_an_arena(flags)) {
        GH_PUBLISH(gh_displaced.release, release_to_jemalloc);
        return jemalloc.allocate(size_bytes, flags);
    }
    if (flags & ZEROED)
        return gh_allocate(call, size_bytes, alignment_of(flags), GH_FAMILY_MALLOC, true);
    return gh_allocate_somehow(call, size_bytes, alignment_of(flags), GH_FAMILY_MALLOC);
}

static void release(struct gh_call call, void *block, int flags) {
    size_t size_bytes;
    enum gh_fast_free result = gh_deallocate_fast(block, GH_FAMILY_MALLOC, false, 0);
    if (result == GH_HALF_FREED)
        gh_finish_free(call);
    else if (result == GH_NOT_FREED && find_ours(block, &size_bytes))
        gh_deallocate_somehow(call, block, (struct gh_claim){.family = GH_FAMILY_MALLOC});
    else if (result == GH_NOT_FREED)
        jemalloc.release(block, flags);
}

static void *our_mallocx(size_t size_bytes, int flags) {
    return allocate(GH_CALL("mallocx"), size_bytes, flags);
}

static void *our_rallocx(void *block, size_t size_bytes, int flags) {
    struct gh_call call = GH_CALL("rallocx");
    size_t old_bytes;
    if (!find_ours(block, &old_bytes))
        return jemalloc.resize(block, size_bytes, flags);
    if (size_bytes > 0 && alignment_of(flags) <= GH_MIN_ALIGNMENT && !names_an_arena(flags)) {
        char *resized = gh_reallocate(call, block, size_bytes);
        if (resized && flags & ZEROED && size_bytes > old_bytes)
            memset(resized + old_bytes, 0, size_bytes - old_bytes);
        return resized;
    }
    void *moved = allocate(call, size_bytes, flags);
    if (moved) {
        memcpy(moved, block, GH_MIN(old_bytes, size_bytes));
        release(call, block, 0);
    }
    return moved;
}

/* A block's present size is the answer that means "not resized". */
static size_t our_xallocx(void *block, size_t size_bytes, size_t extra_bytes, int flags) {
    size_t old_bytes;
    return find_ours(block, &old_bytes) ? old_bytes
                                        : jemalloc.resize_in_place(block, size_bytes, extra_bytes, flags);
}

static size_t our_sallocx(const void *block, int flags) {
    size_t size_bytes;
    return find_ours(block, &size_bytes) ? size_bytes : jemalloc.size_of(block, flags);
}

static void our_dallocx(void *block, int flags) {
    release(GH_CALL("dallocx"), block, flags);
}

static void our_sdallocx(void *block, size_t size_bytes, int flags) {
    (void)size_bytes; /* jemalloc takes any of the block's size class */
    release(GH_CALL("sdallocx"), block, flags);
}

/* The program may fill as much as this says, and the byte after the requested size is the canary's. */
static size_t our_nallocx(size_t size_bytes, int flags) {
    (void)flags;
    return size_bytes > PTRDIFF_MAX ? 0 : size_bytes;
}

/* ---- tcmalloc and mimalloc ---- */

static void free_either(void *block) {
    gh_deallocate_somehow(GH_CALL("free"), block, (struct gh_claim){.family = GH_FAMILY_MALLOC});
}

static void free_either_sized(void *block, size_t size_bytes) {
    (void)size_bytes;
    gh_deallocate_somehow(GH_CALL("free"), block, (struct gh_claim){.family = GH_FAMILY_MALLOC});
}

static void *resize_either(void *block, size_t size_bytes) {
    if (block && size_bytes > 0)
        return gh_reallocate(GH_CALL("realloc"), block, size_bytes);
    /* The two differ on what a size of 0 gives. */
    size_t old_bytes;
    if (!block || !find_ours(block, &old_bytes))
        return gh_displaced.resize(block, size_bytes);
    free_either(block);
    return NULL;
}

static size_t size_of_either(void *block) {
    size_t size_bytes = 0;
    return !block || find_ours(block, &size_bytes) ? size_bytes : gh_displaced.size_of(block);
}

/* ---- Binding ---- */

struct takeover {
    const struct gh_loaded_file *allocator;
    const struct gh_definition *definitions;
    size_t count;
};

static void rebind_reference(const struct gh_loaded_file *file, struct gh_reference reference,
                             void *context) {
    const struct takeover *takeover = context;
    for (size_t i = 0; i < takeover->count; i++)
        if (gh_names_are_equal(reference.name, takeover->definitions[i].name) && *reference.word != 0 &&
            *reference.word == gh_file_function(takeover->allocator, reference.name))
            gh_rebind(file, reference, takeover->definitions[i].function);
}

static bool rebind_file(const struct gh_loaded_file *file, void *context) {
    gh_each_reference(file, rebind_reference, context);
    return true;
}

/* First what the loader has bound already, and then what it has yet to. */
static void take_over(const struct gh_loaded_file *allocator, const struct gh_definition *definitions,
                      size_t count) {
    gh_each_loaded_file(rebind_file, &(struct takeover){allocator, definitions, count});
    gh_redefine(allocator, definitions, count);
}

#define FETCH(pointer, name) ((pointer) = (__typeof__(pointer))gh_file_function(allocator, name))

static bool take_over_jemalloc(const struct gh_loaded_file *allocator) {
    if (!FETCH(jemalloc.allocate, "mallocx") || !FETCH(jemalloc.resize, "rallocx") ||
        !FETCH(jemalloc.resize_in_place, "xallocx") || !FETCH(jemalloc.size_of, "sallocx") ||
        !FETCH(jemalloc.release, "dallocx") || !FETCH(gh_displaced.resize, "realloc") ||
        !FETCH(gh_displaced.size_of, "malloc_usable_size"))
        return false;
    const struct gh_definition definitions[] = {
        {"mallocx", (uintptr_t)our_mallocx}, {"rallocx", (uintptr_t)our_rallocx},
        {"xallocx", (uintptr_t)our_xallocx}, {"sallocx", (uintptr_t)our_sallocx},
        {"dallocx", (uintptr_t)our_dallocx}, {"sdallocx", (uintptr_t)our_sdallocx},
        {"nallocx", (uintptr_t)our_nallocx},
    };
    take_over(allocator, definitions, GH_COUNT_OF(definitions));
    return true;
}

/* These have scores of functions that allocate, which stay theirs. Those that take a block serve both heaps.
 */
static bool take_over_prefixed(const struct gh_loaded_file *allocator, const char *release_name,
                               const char *sized_name, const char *resize_name, const char *size_name) {
    if (!FETCH(gh_displaced.resize, resize_name) || !FETCH(gh_displaced.size_of, size_name) ||
        !FETCH(gh_displaced.release, release_name))
        return false;
    const struct gh_definition definitions[] = {
        {release_name, (uintptr_t)free_either},  {sized_name, (uintptr_t)free_either_sized},
        {resize_name, (uintptr_t)resize_either}, {size_name, (uintptr_t)size_of_either},
        {"nallocx", (uintptr_t)our_nallocx},
    };
    take_over(allocator, definitions, GH_COUNT_OF(definitions));
    return true;
}

void gh_take_over_other_names(const struct gh_loaded_file *allocator) {
    if (!take_over_jemalloc(allocator) &&
        !take_over_prefixed(allocator, "tc_free", "tc_free_sized", "tc_realloc", "tc_malloc_size"))
        take_over_prefixed(allocator, "mi_free", "mi_free_size", "mi_realloc", "mi_usable_size");
}
