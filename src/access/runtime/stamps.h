/* What a hook of --misses does: it counts the access down, and compares its line's stamp with the floor.
 * access/misses/distances.c has the design.
 *
 * This is compiled into programs, so a change needs a new GH_HOOKS_VERSION. */
#ifndef GH_ACCESS_RUNTIME_STAMPS_H
#define GH_ACCESS_RUNTIME_STAMPS_H

#include "library.h"
#include "stamp_x86.h"

/* The two change together. */
union gh_clock {
    struct {
        int32_t floor; /* a line with a lower stamp takes the slow path */
        int32_t now;   /* the stamp that it then gets */
    };
    uint64_t word;
};

#ifdef __x86_64__
#define GH_STAMPS ((uintptr_t)GH_X86_STAMPS)
#define GH_CLOCK ((union gh_clock *)GH_X86_CLOCK)
#else
#define GH_STAMPS ((uintptr_t)43 << 39)
#define GH_CLOCK ((union gh_clock *)(GH_STAMPS - (1 << 16)))
#endif

/* Accesses until a thread's next sample. Hooks use them in turn, so that none waits for the last one's store.
 */
enum { GH_COUNTDOWNS = 4 };
extern GH_HOOK_API __thread int32_t __glassheap_countdowns[GH_COUNTDOWNS]
    __attribute__((tls_model("initial-exec")));

/* Maps the stamps, once. It reads no options. If there is no room it ends the process with a message. */
GH_HOOK_API void __glassheap_map_stamps(void);
/* From the first constructor of each such module, after __glassheap_start_module. */
GH_HOOK_API void __glassheap_start_misses(const void *inside);
/* From its last destructor. */
GH_HOOK_API void __glassheap_end_misses(const void *inside);
/* The slow path. The caller has counted the first line down. It changes no vector register. */
GH_HOOK_API void __glassheap_stamp(uintptr_t address, size_t bytes);

static inline __attribute__((always_inline)) int32_t *gh_stamp_of(uintptr_t line) {
    return (int32_t *)GH_STAMPS + line;
}

static inline __attribute__((always_inline)) void gh_check_stamps(uintptr_t address, size_t bytes) {
    if (bytes == 0)
        return;
    int is_due = --__glassheap_countdowns[(address >> 3) % GH_COUNTDOWNS] < 0;
    if (__builtin_expect(is_due || (address ^ (address + bytes - 1)) >> GH_LINE_SHIFT != 0 ||
                             __atomic_load_n(gh_stamp_of(address >> GH_LINE_SHIFT), __ATOMIC_RELAXED) <
                                 __atomic_load_n(&GH_CLOCK->floor, __ATOMIC_RELAXED),
                         0))
        __glassheap_stamp(address, bytes);
}

#if defined(GH_INLINE_HOOKS) && defined(__x86_64__)
/* The address is a memory operand for the reason that clang_x86.h gives. */
#define GH_STAMP_CASE(bytes)                                                                            \
    case bytes:                                                                                         \
        __asm__ volatile("lea %[at], %[copy]\n" GH_X86_CHECK_STAMP("%%", #bytes, "%[copy]", "%b[copy]", \
                                                                   "%[scratch]", "%k[scratch]",         \
                                                                   "%=", ".Lglassheap%=")               \
                         : [scratch] "=r"(scratch), [copy] "=r"(copy)                                   \
                         : [at] "m"(*(const char *)address));                                           \
        return;

static inline __attribute__((always_inline)) void gh_count_for_misses(uintptr_t address, size_t bytes) {
    uintptr_t scratch, copy;
    switch (__builtin_constant_p(bytes) ? bytes : 0) {
        GH_STAMP_CASE(1)
        GH_STAMP_CASE(2)
        GH_STAMP_CASE(4)
        GH_STAMP_CASE(8)
        GH_STAMP_CASE(16)
    default:
        gh_check_stamps(address, bytes);
    }
}
#else
#define gh_count_for_misses gh_check_stamps
#endif

/* The first step of every hook and wrapper. Gives 1 if nothing is left to do: the slow path of --misses also
 * marks the working set. */
#if !defined(GH_COUNTS_MISSES)
#define GH_STAMP_SUFFICES(address, bytes) 0
#elif defined(GH_COUNTS_FIELDS)
#define GH_STAMP_SUFFICES(address, bytes) (gh_count_for_misses(address, bytes), 0)
#else
#define GH_STAMP_SUFFICES(address, bytes) (gh_count_for_misses(address, bytes), 1)
#endif

#endif
