#include "profile/shortcuts.h"

#include "profile/modules.h"
#include "profile/readable.h"
#include "profile/unwind.h"

/* Making a shortcut costs about one more walk, so it waits for a long streak. */
enum { TABLE_BITS = 6, MAX_WORDS = 72, MAX_UNLOADABLE = 4, STREAK = 16, WORD_BYTES = sizeof(uintptr_t) };

struct shortcut {
    _Alignas(64) uint64_t version;
    uintptr_t pc, sp, caller;
    uintptr_t fp; /* 0 if the walk does not use the register's first value */
    uint32_t id, word_count;
    uint32_t modules[MAX_UNLOADABLE]; /* those that are not permanent, then zeroes */
    uint32_t offsets[MAX_WORDS];      /* in words from `sp` */
    uintptr_t words[MAX_WORDS];
};

static void *table; /* struct shortcut[1 << TABLE_BITS] */
/* An id times STREAK, plus the times in a row that it was offered. A lost update does no harm. */
static uint32_t streaks[1 << TABLE_BITS];

GH_INLINE size_t index_of(const struct gh_registers *registers, uintptr_t caller) {
    return gh_spread(registers->sp ^ caller << 16) >> (64 - TABLE_BITS);
}

/* The entry may change meanwhile, so each offset is checked against the stack. */
GH_INLINE bool words_match(const struct shortcut *shortcut, uintptr_t sp) {
    struct gh_window stack = gh_own_stack;
    if (!gh_window_holds(stack, sp))
        return false;
    size_t stack_words = (stack.high - sp) / WORD_BYTES;
    size_t count = GH_LOAD(shortcut->word_count);
    for (size_t i = 0; i < count; i++) {
        size_t offset = GH_LOAD(shortcut->offsets[i]);
        if (offset >= stack_words || gh_load_word(sp + offset * WORD_BYTES) != GH_LOAD(shortcut->words[i]))
            return false;
    }
    return true;
}

GH_INLINE bool modules_match(const struct shortcut *shortcut) {
    for (size_t i = 0; i < MAX_UNLOADABLE; i++) {
        uint32_t number = GH_ACQUIRE(shortcut->modules[i]);
        if (number == 0)
            break;
        const struct gh_profile_module *module = gh_logged_module(number);
        if (!gh_module_still_holds(module, module->start))
            return false;
    }
    return true;
}

GH_INLINE bool is_unchanged(const struct shortcut *shortcut, uint64_t version) {
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return version % 2 == 0 && GH_LOAD(shortcut->version) == version;
}

uint32_t gh_shortcut_take(const struct gh_registers *registers, uintptr_t caller) {
    const struct shortcut *shortcut = GH_ACQUIRE(table);
    if (!shortcut)
        return 0;
    shortcut += index_of(registers, caller);
    uint64_t version = GH_ACQUIRE(shortcut->version);
    uintptr_t fp = GH_LOAD(shortcut->fp);
    uint32_t id = GH_LOAD(shortcut->id);
    /* Modules come last: one that is not on this stack could be unloaded while it is looked at. */
    bool fits = GH_LOAD(shortcut->sp) == registers->sp && GH_LOAD(shortcut->caller) == caller &&
                GH_LOAD(shortcut->pc) == registers->pc && (fp == 0 || fp == registers->fp) &&
                words_match(shortcut, registers->sp) && is_unchanged(shortcut, version) &&
                modules_match(shortcut) && is_unchanged(shortcut, version);
    return fits ? id : 0;
}

static bool is_own_word(const struct shortcut *shortcut, uintptr_t address) {
    return address % WORD_BYTES == 0 && address >= shortcut->sp && address - shortcut->sp <= UINT32_MAX &&
           gh_window_holds(gh_own_stack, address);
}

static bool add_word(struct shortcut *shortcut, uintptr_t address) {
    uint32_t count = shortcut->word_count;
    if (count == MAX_WORDS || !is_own_word(shortcut, address))
        return false;
    GH_STORE(shortcut->offsets[count], (uint32_t)((address - shortcut->sp) / WORD_BYTES));
    GH_STORE(shortcut->words[count], gh_load_word(address));
    GH_STORE(shortcut->word_count, count + 1);
    return true;
}

static bool add_module(struct shortcut *shortcut, uint32_t number) {
    if (number == 0 || !gh_module_is_recognisable(gh_logged_module(number)))
        return false;
    if (gh_logged_module(number)->permanent)
        return true;
    for (size_t i = 0; i < MAX_UNLOADABLE; i++) {
        if (shortcut->modules[i] == 0)
            GH_PUBLISH(shortcut->modules[i], number);
        if (shortcut->modules[i] == number)
            return true;
    }
    return false;
}

/* Walks a stack of ordinary frames to its end; false for any other. A saved frame pointer is listed only if a
 * frame is found through it, since most code keeps other values in that register. */
static bool trace(struct shortcut *shortcut, struct gh_registers at) {
    uintptr_t fp_at = 0;
    for (;;) {
        struct gh_step step = gh_unwind_step(at.pc);
        union gh_rule rule = step.rule;
        if (!add_module(shortcut, gh_frame_module(step.frame)))
            return false;
        if (rule.kind != GH_RULE_FROM_SP && rule.kind != GH_RULE_FROM_FP)
            return rule.kind == GH_RULE_END;
        uintptr_t base = at.sp;
        if (rule.kind == GH_RULE_FROM_FP) {
            if (fp_at == 0)
                GH_STORE(shortcut->fp, at.fp);
            else if (!add_word(shortcut, fp_at))
                return false;
            base = fp_at == 0 ? at.fp : gh_load_word(fp_at);
        }
        uintptr_t cfa = gh_add_words(base, rule.cfa_words);
        uintptr_t return_at = gh_add_words(cfa, rule.return_words);
        if (cfa <= at.sp || return_at == cfa || !add_word(shortcut, return_at))
            return false;
        if (rule.fp_words != 0)
            fp_at = gh_add_words(cfa, rule.fp_words);
        at.pc = gh_strip_signature(gh_load_word(return_at));
        at.sp = cfa;
    }
}

GH_COLD static void make(size_t index, const struct gh_registers *registers, uintptr_t caller, uint32_t id) {
    struct shortcut *shortcut = gh_profile_map_once(&table, sizeof *shortcut << TABLE_BITS);
    if (!shortcut)
        return;
    shortcut += index;
    uint64_t version = GH_LOAD(shortcut->version) & ~(uint64_t)1;
    if (!__atomic_compare_exchange_n(&shortcut->version, &version, version + 1, false, __ATOMIC_ACQUIRE,
                                     __ATOMIC_RELAXED))
        return;
    __atomic_thread_fence(__ATOMIC_RELEASE);
    GH_STORE(shortcut->pc, registers->pc);
    GH_STORE(shortcut->sp, registers->sp);
    GH_STORE(shortcut->caller, caller);
    GH_STORE(shortcut->fp, 0);
    GH_STORE(shortcut->id, id);
    GH_STORE(shortcut->word_count, 0);
    for (size_t i = 0; i < MAX_UNLOADABLE; i++)
        GH_STORE(shortcut->modules[i], 0);
    if (!trace(shortcut, *registers))
        GH_STORE(shortcut->sp, 0);
    GH_PUBLISH(shortcut->version, version + 2);
}

void gh_shortcut_offer(const struct gh_registers *registers, uintptr_t caller, uint32_t id) {
    size_t index = index_of(registers, caller);
    uint32_t streak = GH_LOAD(streaks[index]);
    uint32_t times = streak / STREAK == id ? (streak + 1) % STREAK : 1;
    GH_STORE(streaks[index], id * STREAK + times);
    if (times == 0 && id != 0)
        make(index, registers, caller, id);
}
