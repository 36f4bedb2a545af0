/* Arrays of slot states: where they are kept, and the vector scan that finds their free slots.
 *
 * An array is a whole number of groups, and is all zeroes when it is taken and when it is given back. A unit
 * of the metadata pool holds up to 64 arrays of one length, under gh_states_lock. */
#ifndef GH_HEAP_SPANS_STATES_H
#define GH_HEAP_SPANS_STATES_H

#include "heap/layout.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#else
#include <arm_neon.h>
#endif

extern GH_HIDDEN struct gh_lock gh_states_lock;

uint16_t *gh_states_take(unsigned slots);
void gh_states_give(uint16_t *states);

GH_INLINE unsigned gh_groups_of(unsigned slots) {
    return (slots + GH_GROUP_SLOTS - 1) / GH_GROUP_SLOTS;
}

/* Bit n is set if the group's nth state is zero. During a sweep other threads may be clearing states:
 * whatever they did to a block before that happens before what the caller does with it. */
GH_INLINE uint64_t gh_free_in_group(const uint16_t *group) {
    uint64_t mask = 0;
#if defined(GH_THREAD_SANITIZER)
    /* ThreadSanitizer knows no vector loads that acquire. */
    for (unsigned slot = 0; slot < GH_GROUP_SLOTS; slot++)
        mask |= (uint64_t)(GH_ACQUIRE(group[slot]) == 0) << slot;
#elif defined(__x86_64__)
    const __m128i *vectors = (const __m128i *)group;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++) {
        /* A saturating pack keeps a state that is not zero from becoming so. */
        __m128i bytes = _mm_packs_epi16(vectors[2 * i], vectors[2 * i + 1]);
        mask |= (uint64_t)(unsigned)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_setzero_si128())) << (16 * i);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
#else
    const uint8x16_t weights = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201U));
    uint8x16_t bits[4];
    for (size_t i = 0; i < 4; i++) {
        uint8x16_t bytes =
            vqmovn_high_u16(vqmovn_u16(vld1q_u16(group + 16 * i)), vld1q_u16(group + 16 * i + 8));
        bits[i] = vandq_u8(vceqzq_u8(bytes), weights);
    }
    uint8x16_t sums = vpaddq_u8(vpaddq_u8(bits[0], bits[1]), vpaddq_u8(bits[2], bits[3]));
    mask = vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
#endif
    return mask;
}

#endif
