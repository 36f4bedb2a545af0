/* Compiler attributes, and the few helpers that every folder needs. */
#ifndef GH_BASE_COMPILER_H
#define GH_BASE_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GH_EXPORT __attribute__((visibility("default")))
/* On an extern variable: lets the compiler address it without the global offset table. */
#define GH_HIDDEN __attribute__((visibility("hidden")))
#define GH_INLINE static inline __attribute__((always_inline))
#define GH_NOINLINE __attribute__((noinline))
#define GH_COLD __attribute__((cold, noinline))
/* Makes the compiler forget how it computed a value, so that it keeps the value and not the parts. */
#define GH_OPAQUE(value) __asm__("" : "+r"(value))
#define GH_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define GH_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#if defined(__SANITIZE_THREAD__)
#define GH_THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define GH_THREAD_SANITIZER 1
#endif
#endif

#define GH_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define GH_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GH_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GH_KIB ((size_t)1 << 10)
#define GH_MIB ((size_t)1 << 20)
#define GH_GIB ((size_t)1 << 30)

/* Atomic access to plain fields. The books are plain structs, so that the collector can copy them. */
#define GH_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define GH_ACQUIRE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define GH_STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)
#define GH_PUBLISH(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELEASE)
/* GH_LOAD and GH_STORE for the fast paths, where an atomic access would cost an instruction of its own. The
 * field is aligned, and any value that it has held will do. */
#ifdef GH_THREAD_SANITIZER
#define GH_PEEK(field) GH_ACQUIRE(field)
#define GH_POKE(field, value) GH_PUBLISH(field, value)
#else
#define GH_PEEK(field) (field)
#define GH_POKE(field, value) ((void)((field) = (value)))
#endif
/* For a counter that several threads move. Gives the new value. */
#define GH_ADD(field, amount) __atomic_add_fetch(&(field), (amount), __ATOMIC_RELAXED)
#define GH_SUBTRACT(field, amount) __atomic_sub_fetch(&(field), (amount), __ATOMIC_RELAXED)

/* Assertions about our own logic run in test builds only. Checks that protect users never use this. */
#ifdef GH_CHECKED
_Noreturn void gh_assertion_failed(const char *file, int line, const char *condition);
#define GH_ASSERT(condition) ((condition) ? (void)0 : gh_assertion_failed(__FILE__, __LINE__, #condition))
#else
#define GH_ASSERT(condition) ((void)sizeof(!(condition)))
#endif

/* `alignment` is a power of two. */
GH_INLINE uintptr_t gh_align_down(uintptr_t value, uintptr_t alignment) {
    return value & ~(alignment - 1);
}

GH_INLINE uintptr_t gh_align_up(uintptr_t value, uintptr_t alignment) {
    return gh_align_down(value + alignment - 1, alignment);
}

GH_INLINE bool gh_is_power_of_two(uint64_t value) {
    return value != 0 && (value & (value - 1)) == 0;
}

/* `bits` is not zero. */
GH_INLINE unsigned gh_lowest_bit(uint64_t bits) {
    return (unsigned)__builtin_ctzll(bits);
}

GH_INLINE unsigned gh_highest_bit(uint64_t bits) {
    return 63 - (unsigned)__builtin_clzll(bits);
}

/* Baseline x86-64 has no instruction for this, and the builtin would call into libgcc. */
GH_INLINE unsigned gh_count_bits(uint64_t bits) {
    bits -= (bits >> 1) & 0x5555555555555555U;
    bits = (bits & 0x3333333333333333U) + ((bits >> 2) & 0x3333333333333333U);
    return (unsigned)((((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fU) * 0x0101010101010101U) >> 56);
}

/* A word with its lowest `count` bits set; any count from 64 up sets them all. */
GH_INLINE uint64_t gh_low_bits(unsigned count) {
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

/* Spreads a word over the high bits of the result. */
GH_INLINE uint64_t gh_spread(uint64_t word) {
    return word * 0x9e3779b97f4a7c15U;
}

#endif
