/* The malloc family. Where glibc accepts an odd argument, so does this. */
#include "base/options.h"
#include "base/sys.h"
#include "entry/allocate.h"
#include "entry/neighbours.h"
#include "entry/start.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

GH_COLD static void *refuse(struct gh_call call, size_t size_bytes, int error) {
    gh_start();
    if (!gh_options.may_return_null)
        gh_report_refusal(call, size_bytes, error == ENOMEM ? "out of memory" : "invalid alignment",
                          "may_return_null is off.");
    errno = error;
    return NULL;
}

GH_INLINE void *or_refuse(struct gh_call call, size_t size_bytes, void *block) {
    return GH_LIKELY(block) ? block : refuse(call, size_bytes, ENOMEM);
}

/* An overflow gives a size that no allocation can have. */
GH_INLINE size_t multiply(size_t count, size_t size_bytes) {
    size_t product;
    return __builtin_mul_overflow(count, size_bytes, &product) ? SIZE_MAX : product;
}

GH_NOINLINE static void *malloc_slowly(size_t size_bytes, const void *caller) {
    struct gh_call call = {"malloc", caller};
    return or_refuse(call, size_bytes, gh_allocate_somehow(call, size_bytes, 1, GH_FAMILY_MALLOC));
}

GH_EXPORT void *malloc(size_t size_bytes) {
    void *block;
    if (GH_LIKELY(gh_allocate_fast(size_bytes, GH_FAMILY_MALLOC, &block)))
        return block;
    return malloc_slowly(size_bytes, __builtin_return_address(0));
}

GH_NOINLINE static void free_slowly(void *pointer, const void *caller) {
    gh_deallocate_somehow((struct gh_call){"free", caller}, pointer,
                          (struct gh_claim){.family = GH_FAMILY_MALLOC});
}

GH_INLINE void free_after(enum gh_fast_free result, void *pointer, const void *caller) {
    if (GH_UNLIKELY(result == GH_NOT_FREED))
        free_slowly(pointer, caller);
    else if (GH_UNLIKELY(result == GH_HALF_FREED))
        gh_finish_free((struct gh_call){"free", caller});
}

GH_EXPORT void free(void *pointer) {
    enum gh_fast_free result = gh_deallocate_fast(pointer, GH_FAMILY_MALLOC, false, 0);
    if (GH_UNLIKELY(result != GH_FREED))
        free_after(result, pointer, __builtin_return_address(0));
}

GH_EXPORT void free_sized(void *pointer, size_t size_bytes) {
    enum gh_fast_free result = gh_deallocate_fast(pointer, GH_FAMILY_MALLOC, true, size_bytes);
    if (result == GH_NOT_FREED)
        gh_deallocate(GH_CALL("free_sized"), pointer,
                      (struct gh_claim){GH_FAMILY_MALLOC, true, size_bytes, 0});
    else if (result == GH_HALF_FREED)
        gh_finish_free(GH_CALL("free_sized"));
}

GH_EXPORT void free_aligned_sized(void *pointer, size_t alignment, size_t size_bytes) {
    gh_deallocate(GH_CALL("free_aligned_sized"), pointer,
                  (struct gh_claim){GH_FAMILY_MALLOC, true, size_bytes, alignment});
}

GH_NOINLINE static void *calloc_slowly(size_t size_bytes, const void *caller) {
    struct gh_call call = {"calloc", caller};
    if (size_bytes < GH_FAST_SLOT_BYTES) {
        void *block = malloc_slowly(size_bytes, caller);
        return block ? memset(block, 0, size_bytes) : NULL;
    }
    return or_refuse(call, size_bytes, gh_allocate(call, size_bytes, 0, GH_FAMILY_MALLOC, true));
}

GH_EXPORT void *calloc(size_t count, size_t each_bytes) {
    size_t size_bytes = multiply(count, each_bytes);
    void *block;
    if (GH_LIKELY(gh_allocate_fast(size_bytes, GH_FAMILY_MALLOC, &block)))
        return memset(block, 0, size_bytes);
    return calloc_slowly(size_bytes, __builtin_return_address(0));
}

GH_NOINLINE static void *realloc_slowly(void *pointer, size_t size_bytes, const void *caller) {
    struct gh_call call = {"realloc", caller};
    if (size_bytes == 0) {
        gh_deallocate(call, pointer, (struct gh_claim){.family = GH_FAMILY_MALLOC});
        return NULL;
    }
    return or_refuse(call, size_bytes, gh_reallocate(call, pointer, size_bytes));
}

GH_NOINLINE static void *realloc_block(void *pointer, size_t size_bytes, const void *caller) {
    struct gh_thread_cache *cache = gh_this_cache;
    struct gh_block block;
    if (GH_UNLIKELY(size_bytes == 0 || !gh_fast_serves(size_bytes) || cache == &gh_no_cache ||
                    !gh_fast_check(pointer, GH_FAST_SLOTS, GH_FAMILY_MALLOC, &block)))
        return realloc_slowly(pointer, size_bytes, caller);
    if (gh_slot_suits(gh_slot_bytes(block.unit->size_class), size_bytes)) {
        gh_resize_slot(&block, size_bytes);
        GH_POKE(cache->live_bytes, cache->live_bytes + (int64_t)(size_bytes - block.size_bytes));
        return gh_cache_count_call(cache) ? gh_heap_tick(pointer) : pointer;
    }
    void *moved;
    if (GH_UNLIKELY(!gh_allocate_fast(size_bytes, GH_FAMILY_MALLOC, &moved)) &&
        !(moved = malloc_slowly(size_bytes, caller)))
        return NULL;
    memcpy(moved, pointer, GH_MIN(size_bytes, block.size_bytes));
    free_after(gh_fast_free(cache, &block), pointer, caller);
    return moved;
}

GH_INLINE void *reallocate(void *pointer, size_t size_bytes, const void *caller) {
    if (pointer)
        return realloc_block(pointer, size_bytes, caller);
    /* Some programs, Lua among them, allocate in no other way. */
    void *block;
    return gh_allocate_fast(size_bytes, GH_FAMILY_MALLOC, &block) ? block : malloc_slowly(size_bytes, caller);
}

GH_EXPORT void *realloc(void *pointer, size_t size_bytes) {
    return reallocate(pointer, size_bytes, __builtin_return_address(0));
}

/* As in libc, it ends in whichever realloc the program has: its own, or valgrind's at the address of ours. */
GH_EXPORT void *reallocarray(void *pointer, size_t count, size_t each_bytes) {
    void *(*resize)(void *, size_t) = realloc;
    GH_OPAQUE(resize);
    size_t size_bytes = multiply(count, each_bytes);
    return size_bytes == SIZE_MAX ? refuse(GH_CALL("reallocarray"), size_bytes, ENOMEM)
                                  : resize(pointer, size_bytes);
}

/* An alignment that is no power of two counts as the next one. */
static void *allocate_aligned(struct gh_call call, size_t alignment, size_t size_bytes) {
    if (alignment > SIZE_MAX / 2 + 1)
        return refuse(call, size_bytes, EINVAL);
    alignment = alignment > 1 ? (size_t)2 << gh_highest_bit(alignment - 1) : 1;
    return or_refuse(call, size_bytes, gh_allocate_somehow(call, size_bytes, alignment, GH_FAMILY_MALLOC));
}

GH_EXPORT void *memalign(size_t alignment, size_t size_bytes) {
    return allocate_aligned(GH_CALL("memalign"), alignment, size_bytes);
}

GH_EXPORT int posix_memalign(void **result, size_t alignment, size_t size_bytes) {
    struct gh_call call = GH_CALL("posix_memalign");
    bool valid = gh_is_power_of_two(alignment) && alignment % sizeof(void *) == 0;
    int saved_errno = errno;
    void *block = valid ? allocate_aligned(call, alignment, size_bytes) : refuse(call, size_bytes, EINVAL);
    if (block) {
        *result = block;
        return 0;
    }
    errno = saved_errno;
    return valid ? ENOMEM : EINVAL;
}

GH_EXPORT void *valloc(size_t size_bytes) {
    return allocate_aligned(GH_CALL("valloc"), gh_page_bytes(), size_bytes);
}

GH_EXPORT void *pvalloc(size_t size_bytes) {
    size_t rounded_bytes = gh_align_up(size_bytes, gh_page_bytes());
    return allocate_aligned(GH_CALL("pvalloc"), gh_page_bytes(),
                            rounded_bytes < size_bytes ? SIZE_MAX : rounded_bytes);
}

/* Exactly what was asked for: the byte after that is the canary's. 0 for anything but a live block,
 * except that strict hardening stops at a freed one. */
GH_EXPORT size_t malloc_usable_size(void *pointer) {
    struct gh_block slot;
    if (GH_LIKELY(gh_slot_find((uintptr_t)pointer, GH_FAST_SLOTS, GH_FAMILY_MALLOC, &slot)))
        return slot.size_bytes;
    struct gh_block block;
    if (!pointer)
        return 0;
    enum gh_fault fault = gh_heap_find((uintptr_t)pointer, &block);
    if (GH_ACQUIRE(gh_displaced.release) && gh_lies_elsewhere(fault, &block))
        return gh_displaced.size_of(pointer);
    if (GH_UNLIKELY(fault == GH_FAULT_FREED) && gh_mode.strict)
        gh_report_freed_use(GH_CALL("malloc_usable_size"), &block);
    return fault ? 0 : block.size_bytes;
}

/* glibc's other names, by which wrappers reach "the real one". The assembler makes them, because a compiler
 * wants an alias to repeat every attribute that libc's headers give its target. */
#define ALIAS(name, target) ALIAS_OF_EXPANDED(name, target)
#define ALIAS_OF_EXPANDED(name, target) \
    __asm__(".globl " #name "\n.type " #name ", %function\n.set " #name ", " #target)
ALIAS(aligned_alloc, memalign); /* valgrind 3.19 knows it only by that address */
ALIAS(cfree, free);
ALIAS(__libc_malloc, malloc);
ALIAS(__libc_free, free);
ALIAS(__libc_calloc, calloc);
ALIAS(__libc_realloc, realloc);
ALIAS(__libc_memalign, memalign);
ALIAS(__libc_valloc, valloc);
ALIAS(__libc_pvalloc, pvalloc);
