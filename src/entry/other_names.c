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

/* TCMallocImplementation::GetAllocatedSize, which tc_malloc_size calls too. */
#define SIZE_METHOD "_ZN22TCMallocImplementation16GetAllocatedSizeEPKv"
static size_t (*size_method)(void *extension, void *block);

static size_t size_of_either_by_method(void *extension, void *block) {
    size_t size_bytes = 0;
    return !block || find_ours(block, &size_bytes) ? size_bytes : size_method(extension, block);
}

/* Any further arguments are a size and an alignment. */
static void delete_either(void *block) {
    gh_deallocate_somehow(GH_CALL("delete"), block, (struct gh_claim){.family = GH_FAMILY_NEW});
}

static void delete_either_array(void *block) {
    gh_deallocate_somehow(GH_CALL("delete[]"), block, (struct gh_claim){.family = GH_FAMILY_NEW_ARRAY});
}

/* mimalloc's many ways to resize, each with the place of its block among up to six integer arguments, and
 * whether it frees that on failure. */
#define MIMALLOC_RESIZERS(X)                 \
    X(mi_reallocn, 0, false)                 \
    X(mi_reallocf, 0, true)                  \
    X(mi_reallocarray, 0, false)             \
    X(mi_realloc_aligned, 0, false)          \
    X(mi_realloc_aligned_at, 0, false)       \
    X(mi_rezalloc, 0, false)                 \
    X(mi_rezalloc_aligned, 0, false)         \
    X(mi_rezalloc_aligned_at, 0, false)      \
    X(mi_recalloc, 0, false)                 \
    X(mi_recalloc_aligned, 0, false)         \
    X(mi_recalloc_aligned_at, 0, false)      \
    X(mi_aligned_recalloc, 0, false)         \
    X(mi_aligned_offset_recalloc, 0, false)  \
    X(mi_new_realloc, 0, false)              \
    X(mi_new_reallocn, 0, false)             \
    X(mi_heap_realloc, 1, false)             \
    X(mi_heap_reallocn, 1, false)            \
    X(mi_heap_reallocf, 1, true)             \
    X(mi_heap_realloc_aligned, 1, false)     \
    X(mi_heap_realloc_aligned_at, 1, false)  \
    X(mi_heap_rezalloc, 1, false)            \
    X(mi_heap_rezalloc_aligned, 1, false)    \
    X(mi_heap_rezalloc_aligned_at, 1, false) \
    X(mi_heap_recalloc, 1, false)            \
    X(mi_heap_recalloc_aligned, 1, false)    \
    X(mi_heap_recalloc_aligned_at, 1, false)

typedef void *resizer(void *, void *, void *, void *, void *, void *);

static struct {
    void *(*allocate_zeroed)(size_t size_bytes);
    void *(*expand)(void *block, size_t size_bytes);
#define X(name, place, frees) resizer *name;
    MIMALLOC_RESIZERS(X)
#undef X
} mimalloc;

/* A block of ours is first copied into its heap. */
static void *resize_in_mimalloc(resizer *resize, void *words[6], size_t place, bool frees_on_failure) {
    void *block = words[place];
    size_t old_bytes;
    if (!block || !find_ours(block, &old_bytes))
        return resize(words[0], words[1], words[2], words[3], words[4], words[5]);
    void *resized = NULL, *copy = mimalloc.allocate_zeroed(old_bytes);
    if (copy) {
        words[place] = memcpy(copy, block, old_bytes);
        resized = resize(words[0], words[1], words[2], words[3], words[4], words[5]);
    }
    if (resized || frees_on_failure)
        free_either(block);
    else if (copy)
        gh_displaced.release(copy);
    return resized;
}

#define X(name, place, frees)                                                                 \
    static void *our_##name(void *a, void *b, void *c, void *d, void *e, void *f) {           \
        return resize_in_mimalloc(mimalloc.name, (void *[]){a, b, c, d, e, f}, place, frees); \
    }
MIMALLOC_RESIZERS(X)
#undef X

static void *expand_either(void *block, size_t size_bytes) {
    size_t old_bytes;
    if (!block || !find_ours(block, &old_bytes))
        return mimalloc.expand(block, size_bytes);
    return size_bytes <= old_bytes ? block : NULL;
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

/* These two have scores of functions that allocate, which stay theirs. Those that take a block serve both
 * heaps. */
static bool take_over_tcmalloc(const struct gh_loaded_file *allocator) {
    if (!FETCH(gh_displaced.resize, "tc_realloc") || !FETCH(gh_displaced.size_of, "tc_malloc_size") ||
        !FETCH(gh_displaced.release, "tc_free"))
        return false;
    FETCH(size_method, SIZE_METHOD);
    const struct gh_definition definitions[] = {
        {"tc_free", (uintptr_t)free_either},
        {"tc_cfree", (uintptr_t)free_either},
        {"tc_free_sized", (uintptr_t)free_either_sized},
        {"tc_realloc", (uintptr_t)resize_either},
        {"tc_malloc_size", (uintptr_t)size_of_either},
        {"nallocx", (uintptr_t)our_nallocx},
        {"MallocExtension_GetAllocatedSize", (uintptr_t)size_of_either},
        {SIZE_METHOD, (uintptr_t)size_of_either_by_method},
        {"tc_delete", (uintptr_t)delete_either},
        {"tc_delete_sized", (uintptr_t)delete_either},
        {"tc_delete_nothrow", (uintptr_t)delete_either},
        {"tc_delete_aligned", (uintptr_t)delete_either},
        {"tc_delete_sized_aligned", (uintptr_t)delete_either},
        {"tc_delete_aligned_nothrow", (uintptr_t)delete_either},
        {"tc_deletearray", (uintptr_t)delete_either_array},
        {"tc_deletearray_sized", (uintptr_t)delete_either_array},
        {"tc_deletearray_nothrow", (uintptr_t)delete_either_array},
        {"tc_deletearray_aligned", (uintptr_t)delete_either_array},
        {"tc_deletearray_sized_aligned", (uintptr_t)delete_either_array},
        {"tc_deletearray_aligned_nothrow", (uintptr_t)delete_either_array},
    };
    take_over(allocator, definitions, GH_COUNT_OF(definitions));
    return true;
}

static void take_over_mimalloc(const struct gh_loaded_file *allocator) {
    if (!FETCH(gh_displaced.resize, "mi_realloc") || !FETCH(gh_displaced.size_of, "mi_usable_size") ||
        !FETCH(mimalloc.allocate_zeroed, "mi_zalloc") || !FETCH(mimalloc.expand, "mi_expand") ||
        !FETCH(gh_displaced.release, "mi_free"))
        return;
#define X(name, place, frees) FETCH(mimalloc.name, #name);
    MIMALLOC_RESIZERS(X)
#undef X
#define X(name, place, frees) {#name, (uintptr_t)our_##name},
    const struct gh_definition definitions[] = {{"mi_free", (uintptr_t)free_either},
                                                {"mi_free_size", (uintptr_t)free_either_sized},
                                                {"mi_free_aligned", (uintptr_t)free_either_sized},
                                                {"mi_free_size_aligned", (uintptr_t)free_either_sized},
                                                {"mi_realloc", (uintptr_t)resize_either},
                                                {"mi_usable_size", (uintptr_t)size_of_either},
                                                {"mi_malloc_size", (uintptr_t)size_of_either},
                                                {"mi_malloc_usable_size", (uintptr_t)size_of_either},
                                                {"mi_expand", (uintptr_t)expand_either},
                                                {"mi__expand", (uintptr_t)expand_either},
                                                {"nallocx", (uintptr_t)our_nallocx},
                                                MIMALLOC_RESIZERS(X)};
#undef X
    take_over(allocator, definitions, GH_COUNT_OF(definitions));
}

void gh_take_over_other_names(const struct gh_loaded_file *allocator) {
    if (!take_over_jemalloc(allocator) && !take_over_tcmalloc(allocator))
        take_over_mimalloc(allocator);
}
