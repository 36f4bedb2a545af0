/* The functions that instrumented code calls before each load and store.
 *
 * The compilers know them as AddressSanitizer's and ThreadSanitizer's. To inline them, `glassheap cc` has the
 * user's own clang compile this file with GH_INLINE_HOOKS, and those definitions replace the weak ones. */
#include "library.h"

#ifdef GH_INLINE_HOOKS
#define HOOK __attribute__((visibility("hidden"), always_inline))
/* The callers keep their values in registers across it. */
#define RARE __attribute__((noinline, cold, preserve_all))
#else
#define HOOK __attribute__((visibility("hidden"), weak, aligned(32)))
#define RARE __attribute__((noinline))
#endif

#ifdef GH_COUNTS_FIELDS
#define ACCESS(address, bytes, is_write) __glassheap_count(address, bytes, is_write)
#define RANGE(address, bytes, is_write) __glassheap_count(address, bytes, is_write)
#else
static RARE void mark(uintptr_t address, size_t bytes) {
    gh_mark_range(address, bytes);
}

/* An aligned access cannot straddle lines, and that is the cheaper test. Vectors are often not aligned. */
static inline __attribute__((always_inline)) int may_straddle(uintptr_t address, size_t bytes) {
    const size_t line_bytes = 1 << GH_LINE_SHIFT;
    return bytes <= sizeof(uint64_t) ? (address & (bytes - 1)) != 0
                                     : address % line_bytes + bytes > line_bytes;
}

#define MARK_UNLESS_FRESH(address, bytes, straddles)                            \
    do {                                                                        \
        if (__builtin_expect(straddles, 0) ||                                   \
            __builtin_expect(!gh_line_is_fresh((address) >> GH_LINE_SHIFT), 0)) \
            mark(address, bytes);                                               \
    } while (0)
#define ACCESS(address, bytes, is_write) MARK_UNLESS_FRESH(address, bytes, may_straddle(address, bytes))
#define RANGE(address, bytes, is_write) \
    MARK_UNLESS_FRESH(address, bytes, ((address) ^ ((address) + (bytes) - 1)) >> GH_LINE_SHIFT != 0)
#endif

#define SIZED_HOOK(name, bytes, is_write) \
    HOOK void name(uintptr_t address) {   \
        ACCESS(address, bytes, is_write); \
    }
#define RANGE_HOOK(name, is_write)                    \
    HOOK void name(uintptr_t address, size_t bytes) { \
        RANGE(address, bytes, is_write);              \
    }
#define HOOKS_OF_SIZE(bytes)                            \
    SIZED_HOOK(__asan_load##bytes##_noabort, bytes, 0)  \
    SIZED_HOOK(__asan_store##bytes##_noabort, bytes, 1) \
    SIZED_HOOK(__tsan_read##bytes, bytes, 0)            \
    SIZED_HOOK(__tsan_write##bytes, bytes, 1)

HOOKS_OF_SIZE(1)
HOOKS_OF_SIZE(2)
HOOKS_OF_SIZE(4)
HOOKS_OF_SIZE(8)
HOOKS_OF_SIZE(16)
RANGE_HOOK(__asan_loadN_noabort, 0)
RANGE_HOOK(__asan_storeN_noabort, 1)
RANGE_HOOK(__tsan_read_range, 0)
RANGE_HOOK(__tsan_write_range, 1)
SIZED_HOOK(__tsan_vptr_update, sizeof(void *), 1)

HOOK void __asan_handle_no_return(void) {}

#ifdef GH_INLINE_HOOKS
/* clang turns each assignment of a struct into one of these calls. Inlined, a short one is a few moves again.
 */
#define COPY_HOOK(function)                                                  \
    HOOK void *__asan_##function(void *to, const void *from, size_t bytes) { \
        RANGE((uintptr_t)from, bytes, 0);                                    \
        RANGE((uintptr_t)to, bytes, 1);                                      \
        return __builtin_##function(to, from, bytes);                        \
    }
COPY_HOOK(memcpy)
COPY_HOOK(memmove)

HOOK void *__asan_memset(void *to, int value, size_t bytes) {
    RANGE((uintptr_t)to, bytes, 1);
    return __builtin_memset(to, value, bytes);
}
#endif
