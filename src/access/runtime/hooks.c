/* The functions that instrumented code calls before each load and store.
 *
 * The compilers know them as AddressSanitizer's and ThreadSanitizer's. To inline them, `glassheap cc` has the
 * user's own clang compile this file with GH_INLINE_HOOKS, and those definitions replace the weak ones. For
 * gcc, see gcc_x86.h. */
#include "stamps.h"

#ifdef GH_INLINE_HOOKS
#define HOOK __attribute__((visibility("hidden"), always_inline))
/* The callers keep their values in registers across it. */
#define RARE __attribute__((noinline, cold, preserve_all))
#else
#define HOOK __attribute__((visibility("hidden"), weak, aligned(32)))
#define RARE __attribute__((noinline))
#endif

#ifdef __x86_64__
/* From C, the compilers widen both bytes first, and keep the address of the gates in a register. */
#define IS_BELOW_LIMIT(address, n)                                                                     \
    __extension__({                                                                                    \
        _Bool is_below;                                                                                \
        __asm__ volatile("cmpb %c1(,%2,4), %b3"                                                        \
                         : "=@ccb"(is_below)                                                           \
                         : "i"(GH_SHADOW_GATES + (n)), "r"((address) >> GH_LINE_SHIFT), "r"(address)); \
        is_below;                                                                                      \
    })
#else
#define IS_BELOW_LIMIT(address, n) ((uint8_t)(address) < gh_gate_of((address) >> GH_LINE_SHIFT)->limits[n])
#endif

/* Whether the access lies within one line that is marked already. */
static inline __attribute__((always_inline)) int passes_gate(uintptr_t address, size_t bytes) {
    switch (__builtin_constant_p(bytes) ? bytes : 0) {
    case 2:
        return IS_BELOW_LIMIT(address, 0);
    case 4:
        return IS_BELOW_LIMIT(address, 1);
    case 8:
        return IS_BELOW_LIMIT(address, 2);
    case 16:
        return IS_BELOW_LIMIT(address, 3);
    default: /* An empty range may have any address, even one that has no gate. */
        return bytes == 0 || ((address ^ (address + bytes - 1)) >> GH_LINE_SHIFT == 0 &&
                              gh_gate_of(address >> GH_LINE_SHIFT)->word != 0);
    }
}

#ifdef GH_COUNTS_FIELDS
#include "slots.h"
#define ACCESS(address, bytes, is_write)                                                        \
    (__builtin_expect(passes_gate(address, bytes), 1) && gh_count_quickly(GH_RETURN_ADDRESS, 0) \
         ? (void)0                                                                              \
         : __glassheap_count(address, bytes, is_write))
#else
static RARE void mark(uintptr_t address, size_t bytes) {
    gh_mark_range(address, bytes);
}

#if defined(GH_INLINE_HOOKS) && defined(__x86_64__)
#include "clang_x86.h"
#else
#define gh_mark_if_short(address, bytes) 0
#endif

#define ACCESS(address, bytes, is_write)                                                  \
    (gh_mark_if_short(address, bytes) || __builtin_expect(passes_gate(address, bytes), 1) \
         ? (void)0                                                                        \
         : mark(address, bytes))
#endif

#define TOUCH(address, bytes, is_write) \
    (GH_STAMP_SUFFICES(address, bytes) ? (void)0 : ACCESS(address, bytes, is_write))

#define SIZED_HOOK(name, bytes, is_write) \
    HOOK void name(uintptr_t address) {   \
        TOUCH(address, bytes, is_write);  \
    }
#define RANGE_HOOK(name, is_write)                    \
    HOOK void name(uintptr_t address, size_t bytes) { \
        TOUCH(address, bytes, is_write);              \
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
#ifdef GH_COUNTS_MISSES
/* A call that stays one must not reach the wrapper, which would count it again. */
void *__real_memcpy(void *to, const void *from, size_t bytes);
void *__real_memmove(void *to, const void *from, size_t bytes);
void *__real_memset(void *to, int value, size_t bytes);
#define CARRY_OUT(function, to, from, bytes)                                              \
    (__builtin_constant_p(bytes) && (bytes) <= 64 ? __builtin_##function(to, from, bytes) \
                                                  : __real_##function(to, from, bytes))
#else
#define CARRY_OUT(function, to, from, bytes) __builtin_##function(to, from, bytes)
#endif

/* clang turns each assignment of a struct into one of these calls. Inlined, a short one is a few moves again.
 */
#define COPY_HOOK(function)                                                  \
    HOOK void *__asan_##function(void *to, const void *from, size_t bytes) { \
        TOUCH((uintptr_t)from, bytes, 0);                                    \
        TOUCH((uintptr_t)to, bytes, 1);                                      \
        return CARRY_OUT(function, to, from, bytes);                         \
    }
COPY_HOOK(memcpy)
COPY_HOOK(memmove)

HOOK void *__asan_memset(void *to, int value, size_t bytes) {
    TOUCH((uintptr_t)to, bytes, 1);
    return CARRY_OUT(memset, to, value, bytes);
}
#endif
