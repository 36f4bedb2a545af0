/* ThreadSanitizer's instrumentation replaces each atomic operation with a call, so these carry them out. The
 * strongest memory order serves for every one that is asked for. */
#include "touch.h"

#define HOOK __attribute__((visibility("hidden"), weak))

typedef uint8_t word8;
typedef uint16_t word16;
typedef uint32_t word32;
typedef uint64_t word64;
__extension__ typedef unsigned __int128 word128;

/* All are built on this one, which needs no libatomic for 16 bytes. */
#define SWAP_IF(place, expected, wanted) __sync_val_compare_and_swap(place, expected, wanted)

#define UPDATE(bits, operation, wanted)                                                               \
    HOOK word##bits __tsan_atomic##bits##_##operation(volatile word##bits *place, word##bits value) { \
        gh_touch(place, sizeof *place, 1);                                                            \
        for (word##bits old = *place, seen;; old = seen) {                                            \
            seen = SWAP_IF(place, old, (word##bits)(wanted));                                         \
            if (seen == old)                                                                          \
                return old;                                                                           \
        }                                                                                             \
    }

#define COMPARE_EXCHANGE(bits, strength)                                                                    \
    HOOK _Bool __tsan_atomic##bits##_compare_exchange_##strength(volatile word##bits *place,                \
                                                                 word##bits *expected, word##bits wanted) { \
        gh_touch(place, sizeof *place, 1);                                                                  \
        word##bits seen = SWAP_IF(place, *expected, wanted);                                                \
        if (seen == *expected)                                                                              \
            return 1;                                                                                       \
        *expected = seen;                                                                                   \
        return 0;                                                                                           \
    }

#define ATOMICS(bits, load)                                                  \
    HOOK word##bits __tsan_atomic##bits##_load(volatile word##bits *place) { \
        gh_touch(place, sizeof *place, 0);                                   \
        return load;                                                         \
    }                                                                        \
    UPDATE(bits, store, value)                                               \
    UPDATE(bits, exchange, value)                                            \
    UPDATE(bits, fetch_add, old + value)                                     \
    UPDATE(bits, fetch_sub, old - value)                                     \
    UPDATE(bits, fetch_and, (old & value))                                   \
    UPDATE(bits, fetch_or, old | value)                                      \
    UPDATE(bits, fetch_xor, old ^ value)                                     \
    UPDATE(bits, fetch_nand, ~(old & value))                                 \
    COMPARE_EXCHANGE(bits, strong)                                           \
    COMPARE_EXCHANGE(bits, weak)

// NOLINTBEGIN(readability-non-const-parameter): the builtins write through them
ATOMICS(8, __atomic_load_n(place, __ATOMIC_SEQ_CST))
ATOMICS(16, __atomic_load_n(place, __ATOMIC_SEQ_CST))
ATOMICS(32, __atomic_load_n(place, __ATOMIC_SEQ_CST))
ATOMICS(64, __atomic_load_n(place, __ATOMIC_SEQ_CST))
ATOMICS(128, SWAP_IF(place, 0, 0))
// NOLINTEND(readability-non-const-parameter)

HOOK void __tsan_atomic_thread_fence(void) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

HOOK void __tsan_atomic_signal_fence(void) {}
