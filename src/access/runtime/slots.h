/* The countdowns by which a hook of --fields counts an access without calling the library. */
#ifndef GH_ACCESS_RUNTIME_SLOTS_H
#define GH_ACCESS_RUNTIME_SLOTS_H

#include <stddef.h>
#include <stdint.h>

enum {
    GH_SLOT_COUNT = 1 << 17,
    GH_SLOT_CODE_SHIFT = 3, /* calls of hooks are seldom closer than 8 bytes */
    GH_GAP_BITS = 12,
    GH_KEY_ROLE_SHIFT = 57,
    GH_KEY_GROUP_ROLE = 127,
};

/* A slot belongs to one thread, and keeps its key for good. It has counted `gap` minus `left` events that the
 * shared tables do not have yet. */
struct gh_slot {
    uint64_t key; /* 0 if it is empty */
    int32_t left;
    uint32_t grant; /* the index of the instruction or group << GH_GAP_BITS | gap */
};

#define GH_SLOT_MASK ((uint32_t)sizeof(struct gh_slot) * (GH_SLOT_COUNT - 1))

/* `role` is 0 for a hook, and tells apart the operands of a wrapped call. */
static inline uint64_t gh_instruction_key(uintptr_t pc, unsigned role) {
    return pc | (uint64_t)role << GH_KEY_ROLE_SHIFT;
}

#define GH_RETURN_ADDRESS ((uintptr_t)__builtin_extract_return_addr(__builtin_return_address(0)))

/* With a mask of 0 a hook finds no slot of its own, so that the library sees every access. */
struct gh_slot_view {
    struct gh_slot *slots;
    uint32_t mask; /* 0 or GH_SLOT_MASK */
};
extern __attribute__((visibility("default"),
                      tls_model("initial-exec"))) __thread struct gh_slot_view __glassheap_slots;

/* Where the key's slot is first looked for, in bytes and before the mask. */
static inline __attribute__((always_inline)) uint32_t gh_slot_offset(uintptr_t pc, unsigned role) {
    return (uint32_t)(pc * (sizeof(struct gh_slot) >> GH_SLOT_CODE_SHIFT) +
                      role * sizeof(struct gh_slot) * (GH_SLOT_COUNT / GH_KEY_GROUP_ROLE));
}

/* Gives whether the result is below 0. A signal handler cannot come between its load and its store. */
static inline __attribute__((always_inline)) int gh_slot_add(struct gh_slot *slot, int32_t amount) {
#ifdef __x86_64__
    int is_negative;
    __asm__ volatile("addl %2, %0" : "+m"(slot->left), "=@ccs"(is_negative) : "ir"(amount));
    return is_negative;
#else
    return __atomic_add_fetch(&slot->left, amount, __ATOMIC_RELAXED) < 0;
#endif
}

/* Counts one event, unless the slot has run out. */
static inline __attribute__((always_inline)) int gh_slot_count(struct gh_slot *slot) {
    if (__builtin_expect(!gh_slot_add(slot, -1), 1))
        return 1;
    gh_slot_add(slot, 1);
    return 0;
}

/* False if the library has to count this access. The mask is read first: it is 0 until there are slots. */
static inline __attribute__((always_inline)) int gh_count_quickly(uintptr_t pc, unsigned role) {
    uint32_t offset = gh_slot_offset(pc, role) & __glassheap_slots.mask;
    __atomic_signal_fence(__ATOMIC_ACQUIRE);
    struct gh_slot *slot = (struct gh_slot *)((char *)__glassheap_slots.slots + offset);
    return __builtin_expect(slot->key == gh_instruction_key(pc, role), 1) && gh_slot_count(slot);
}

#endif
