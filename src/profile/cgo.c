#include "profile/cgo.h"

#include "profile/readable.h"

/* A goroutine starts with the bounds of its stack, which runtime/cgo relies on too. */
enum { WORD_BYTES = sizeof(uintptr_t), STACK_LOW_AT = 0, STACK_HIGH_AT = WORD_BYTES, CODE_BYTES = 32 };

static union gh_rule with_slots(unsigned goroutine_at, unsigned depth_at) {
    return (union gh_rule){.kind = GH_RULE_CGO,
                           .cfa_words = (uint8_t)goroutine_at / WORD_BYTES,
                           .fp_words = (uint8_t)depth_at / WORD_BYTES};
}

GH_INLINE uint32_t four_bytes_at(const uint8_t *code) {
    uint32_t bytes = 0;
    __builtin_memcpy(&bytes, code, sizeof bytes);
    return bytes;
}

/* mov G(%rsp), %rdi; mov 8(%rdi), %rsi; sub DEPTH(%rsp), %rsi. The thread's TLS may be fetched first. */
static union gh_rule match_x86_64(const uint8_t *code) {
    for (const uint8_t *at = code; at < code + CODE_BYTES / 2; at++) {
        if (four_bytes_at(at) != 0x247c8b48 || four_bytes_at(at + 5) != 0x08778b48)
            continue;
        if (four_bytes_at(at + 9) == 0x24342b48)
            return with_slots(at[4], 0);
        if (four_bytes_at(at + 9) == 0x24742b48)
            return with_slots(at[4], at[13]);
    }
    return (union gh_rule){.kind = GH_RULE_NONE};
}

/* mov x9, x0; ldr x28, [sp]; bl save_g; ldr x5, [x28, #8]; ldr x6, [sp, #8] */
static union gh_rule match_aarch64(const uint8_t *code) {
    bool matches = four_bytes_at(code) == 0xaa0003e9 && four_bytes_at(code + 4) == 0xf94003fc &&
                   four_bytes_at(code + 12) == 0xf9400785 && four_bytes_at(code + 16) == 0xf94007e6;
    return matches ? with_slots(0, WORD_BYTES) : (union gh_rule){.kind = GH_RULE_NONE};
}

union gh_rule gh_cgo_rule(uintptr_t pc) {
    if (!gh_is_readable(pc) || !gh_is_readable(pc + CODE_BYTES - 1))
        return (union gh_rule){.kind = GH_RULE_NONE};
    return GH_HAS_LINK_REGISTER ? match_aarch64((const uint8_t *)pc) : match_x86_64((const uint8_t *)pc);
}

/* 0 if it cannot be read. */
static uintptr_t word_at(struct gh_window *window, uintptr_t address) {
    if (address == 0 || address % WORD_BYTES != 0)
        return 0;
    if (!gh_window_holds(*window, address))
        *window = gh_window_with(*window, address);
    return window->high != 0 ? gh_load_word(address) : 0;
}

struct gh_registers gh_cgo_caller(uintptr_t sp, uintptr_t fp, union gh_rule rule) {
    struct gh_window window = gh_own_stack;
    uintptr_t goroutine = word_at(&window, sp + (uintptr_t)rule.cfa_words * WORD_BYTES);
    uintptr_t depth = word_at(&window, sp + (uintptr_t)rule.fp_words * WORD_BYTES);
    struct gh_window stack = {word_at(&window, goroutine + STACK_LOW_AT),
                              word_at(&window, goroutine + STACK_HIGH_AT)};
    uintptr_t top = stack.high - depth;
    if (stack.low == 0 || !gh_window_holds(stack, top))
        return (struct gh_registers){0};
    uintptr_t record = GH_HAS_LINK_REGISTER ? top - WORD_BYTES : top;
    uintptr_t first = word_at(&window, record);
    if (gh_window_holds(stack, first))
        return (struct gh_registers){
            .pc = word_at(&window, record + WORD_BYTES), .sp = record + WORD_BYTES, .fp = first};
    /* Older versions make no record on x86-64. The register is stale if a call back into Go moved the stack.
     */
    return (struct gh_registers){.pc = GH_HAS_LINK_REGISTER ? 0 : first,
                                 .sp = top + WORD_BYTES,
                                 .fp = gh_window_holds(stack, fp) ? fp : 0};
}
