#include "profile/unwind.h"

#include "profile/cgo.h"
#include "profile/modules.h"
#include "profile/profile.h"
#include "profile/readable.h"

enum {
    CACHE_BITS = 12,
    MAX_OWN_FRAMES = 24,
    WORD_BYTES = sizeof(uintptr_t),
    /* A frame pointer further than this above the stack pointer is more likely some other value. */
    MAX_GUESSED_FRAME_BYTES = 64 * 1024,
    /* No code is mapped below this. */
    LOWEST_CODE = 4096,
};

/* `seal` is the frame mixed with the rule, so that halves from two different writers match no address. */
struct cached_rule {
    uint64_t seal, rule;
};

struct cache_set {
    struct cached_rule newer, older;
};

static void *rule_cache; /* struct cache_set[1 << CACHE_BITS] */

static bool is_sigreturn(uintptr_t address) {
    uint64_t code = 0;
    if (!gh_is_readable(address) || !gh_is_readable(address + sizeof code - 1))
        return false;
    __builtin_memcpy(&code, (const void *)address, sizeof code);
    return code == GH_SIGRETURN_CODE;
}

GH_NOINLINE static struct gh_step look_up(uintptr_t pc, bool log_module) {
    struct gh_step step = {pc, {.kind = GH_RULE_NONE}};
    struct gh_loaded_module module;
    bool in_module = gh_module_at(pc - 1, &module);
    if (in_module) {
        step.rule = gh_eh_frame_rule(&module.tables, pc - 1);
        step.frame |= (uint64_t)(log_module ? gh_module_number(&module) : 1) << GH_FRAME_ADDRESS_BITS;
    }
    /* AArch64 returns from a handler through code without tables, in the vDSO or in an emulator's page. */
    if (step.rule.kind == GH_RULE_NONE && (in_module || GH_HAS_LINK_REGISTER) && is_sigreturn(pc))
        step.rule.kind = GH_RULE_SIGNAL;
    if (step.rule.kind == GH_RULE_NONE && in_module && gh_module_lacks_frame_pointers(&module))
        step.rule.kind = GH_RULE_END;
    if (step.rule.kind == GH_RULE_NONE && in_module)
        step.rule = gh_cgo_rule(pc);
    return step;
}

GH_INLINE struct gh_step read_cached(const struct cached_rule *entry) {
    uint64_t rule = GH_LOAD(entry->rule);
    return (struct gh_step){GH_ACQUIRE(entry->seal) ^ gh_spread(rule), {.bits = rule}};
}

static void write_cached(struct cached_rule *entry, struct gh_step step) {
    GH_STORE(entry->rule, step.rule.bits);
    GH_PUBLISH(entry->seal, step.frame ^ gh_spread(step.rule.bits));
}

struct walk {
    struct gh_registers at;
    struct gh_window window;
    struct cache_set *cache; /* without one, a frame's module number says only whether there is a module */
    /* The last two modules that were found to be still loaded, as the top bits of a frame. */
    uint64_t module, module_before;
    uint64_t *next, *end; /* of the frames */
};

/* Return addresses differ enough in their low bits, and a multiplication would delay every frame. */
GH_INLINE struct cache_set *set_of(struct cache_set *cache, uintptr_t pc) {
    return &cache[(GH_HAS_LINK_REGISTER ? pc / 4 : pc) & gh_low_bits(CACHE_BITS)];
}

GH_INLINE bool is_current(const struct walk *walk, uint64_t frame) {
    uint32_t number = gh_frame_module(frame);
    if (gh_frame_address(frame) != walk->at.pc || number == 0)
        return false;
    return frame == (walk->at.pc | walk->module) || frame == (walk->at.pc | walk->module_before) ||
           (number <= GH_ACQUIRE(gh_profile_books.modules.count) &&
            gh_module_still_holds(gh_logged_module(number), walk->at.pc - 1));
}

GH_NOINLINE static struct gh_step fill_cache(struct cache_set *set, uintptr_t pc) {
    struct gh_step step = look_up(pc, true);
    uint32_t number = gh_frame_module(step.frame);
    if (number != 0 && gh_module_is_recognisable(gh_logged_module(number))) {
        struct gh_step newer = read_cached(&set->newer);
        if (gh_frame_address(newer.frame) != pc)
            write_cached(&set->older, newer);
        write_cached(&set->newer, step);
    }
    return step;
}

GH_INLINE struct gh_step cached_step(struct walk *walk) {
    uintptr_t pc = walk->at.pc;
    struct cache_set *set = set_of(walk->cache, pc);
    struct gh_step step = read_cached(&set->newer);
    if (gh_frame_address(step.frame) != pc)
        step = read_cached(&set->older);
    if (!is_current(walk, step.frame))
        step = fill_cache(set, pc);
    if ((step.frame ^ pc) != walk->module) {
        walk->module_before = walk->module;
        walk->module = step.frame ^ pc;
    }
    return step;
}

/* Gives 0 for an address that cannot be read, which ends the walk at the latest when it is used. */
GH_INLINE uintptr_t read_word(struct gh_window *window, uintptr_t address) {
    if (GH_UNLIKELY(!gh_window_holds(*window, address))) {
        *window = gh_window_with(*window, address);
        if (window->high == 0)
            return 0;
    }
    return gh_load_word(address);
}

GH_INLINE bool leave_frame(struct gh_registers *at, struct gh_window *window, uintptr_t cfa,
                           union gh_rule rule) {
    bool returns_by_link = GH_HAS_LINK_REGISTER && rule.return_words == 0;
    if (GH_UNLIKELY(cfa % WORD_BYTES != 0 || cfa < at->sp + !returns_by_link))
        return false;
    at->pc = gh_strip_signature(returns_by_link ? at->link
                                                : read_word(window, gh_add_words(cfa, rule.return_words)));
    if (rule.fp_words != 0)
        at->fp = read_word(window, gh_add_words(cfa, rule.fp_words));
    at->sp = cfa;
    at->link = 0;
    return true;
}

GH_INLINE bool leave_signal_frame(struct gh_registers *at, struct gh_window *window) {
    uintptr_t saved = at->sp;
    at->pc = read_word(window, saved + GH_SIGNAL_PC_OFFSET) + 1;
    at->sp = read_word(window, saved + GH_SIGNAL_SP_OFFSET);
    at->fp = read_word(window, saved + GH_SIGNAL_FP_OFFSET);
    at->link = GH_HAS_LINK_REGISTER ? read_word(window, saved + GH_SIGNAL_LINK_OFFSET) : 0;
    *window = gh_window_at(at->sp, false);
    return at->sp % WORD_BYTES == 0;
}

GH_INLINE bool leave_realigned_frame(struct gh_registers *at, struct gh_window *window, union gh_rule rule) {
    uintptr_t fp = at->fp;
    if (fp % WORD_BYTES != 0)
        return false;
    at->fp = read_word(window, gh_add_words(fp, rule.fp_words));
    rule.fp_words = 0;
    return leave_frame(at, window, read_word(window, gh_add_words(fp, rule.cfa_words)), rule);
}

/* Moves the registers to the caller's frame. False at the end of the stack. */
GH_INLINE bool leave(struct gh_registers *at, struct gh_window *window, union gh_rule rule) {
    if (GH_LIKELY(rule.kind == GH_RULE_FROM_SP))
        return leave_frame(at, window, gh_add_words(at->sp, rule.cfa_words), rule);
    switch (rule.kind) {
    case GH_RULE_FROM_FP:
        return leave_frame(at, window, gh_add_words(at->fp, rule.cfa_words), rule);
    case GH_RULE_REALIGNED:
        return leave_realigned_frame(at, window, rule);
    case GH_RULE_SIGNAL:
        return leave_signal_frame(at, window);
    case GH_RULE_CGO:
        *at = gh_cgo_caller(at->sp, at->fp, rule);
        return true;
    case GH_RULE_NONE: /* generated code mostly keeps a frame record: the caller's fp, then the return address
                        */
        return at->fp - at->sp < MAX_GUESSED_FRAME_BYTES &&
               leave_frame(at, window, gh_add_words(at->fp, 2),
                           (union gh_rule){.fp_words = -2, .return_words = -1});
    default:
        return false;
    }
}

GH_INLINE bool may_be_code(uintptr_t address) {
    return address - LOWEST_CODE < gh_low_bits(GH_FRAME_ADDRESS_BITS) - LOWEST_CODE;
}

/* A guess that never led back into a module may have followed data. */
static size_t without_dead_end(const uint64_t *frames, size_t depth) {
    size_t kept = depth;
    while (kept > 0 && gh_frame_module(frames[kept - 1]) == 0)
        kept--;
    return kept < depth ? kept + 1 : depth;
}

/* Passes the ordinary frames that follow in the same module: cached, and within the window. It does what the
 * loop in walk_stack would, but calls nothing, so that all its state stays in registers. */
GH_NOINLINE static void walk_quickly(struct walk *walk) {
    uintptr_t pc = walk->at.pc;
    uintptr_t sp = walk->at.sp;
    uintptr_t fp = walk->at.fp;
    uint64_t *next = walk->next;
    const uintptr_t low = walk->window.low;
    const uintptr_t window_bytes = walk->window.high - low;
    for (; next < walk->end; next++) {
        struct gh_step step = read_cached(&set_of(walk->cache, pc)->newer);
        union gh_rule rule = step.rule;
        uintptr_t cfa = gh_add_words(sp, rule.cfa_words);
        if (rule.kind != GH_RULE_FROM_SP) {
            cfa = gh_add_words(fp, rule.cfa_words);
            if (rule.kind != GH_RULE_FROM_FP || fp % WORD_BYTES != 0)
                break;
        }
        uintptr_t return_at = gh_add_words(cfa, GH_HAS_LINK_REGISTER ? rule.return_words : -1);
        uintptr_t fp_at = gh_add_words(cfa, rule.fp_words);
        if ((step.frame ^ pc) != walk->module || cfa <= sp || return_at - low >= window_bytes ||
            fp_at - low >= window_bytes || (GH_HAS_LINK_REGISTER && rule.return_words == 0))
            break;
        *next = step.frame;
        pc = gh_strip_signature(gh_load_word(return_at));
        uintptr_t stored_fp = gh_load_word(fp_at);
        fp = fp_at != cfa ? stored_fp : fp;
        sp = cfa;
    }
    if (next != walk->next)
        walk->at = (struct gh_registers){pc, sp, fp, 0};
    walk->next = next;
}

/* Fills the frames from the present one outwards. */
GH_INLINE void walk_stack(struct walk *walk) {
    while (walk->next < walk->end && may_be_code(walk->at.pc)) {
        struct gh_step step = walk->cache ? cached_step(walk) : look_up(walk->at.pc, false);
        *walk->next++ = step.frame;
        if (!leave(&walk->at, &walk->window, step.rule)) {
            walk->at.pc = 0;
            return;
        }
        if (walk->cache && walk->module != 0)
            walk_quickly(walk);
    }
}

GH_INLINE bool skip_own_frames(struct walk *walk, uintptr_t caller) {
    for (unsigned skipped = 0; walk->at.pc != caller; skipped++) {
        struct gh_step step = walk->cache ? cached_step(walk) : look_up(walk->at.pc, false);
        if (skipped == MAX_OWN_FRAMES || !leave(&walk->at, &walk->window, step.rule) ||
            !may_be_code(walk->at.pc))
            return false;
    }
    return true;
}

GH_INLINE size_t unwind(struct gh_registers *at, bool is_current, uintptr_t caller, uint64_t *frames,
                        size_t capacity, struct cache_set *cache) {
    struct walk walk = {*at, gh_window_at(at->sp, is_current), cache, .next = frames,
                        .end = frames + capacity};
    if (!skip_own_frames(&walk, caller)) {
        frames[0] = look_up(gh_frame_address(caller), cache != NULL).frame;
        return 1;
    }
    walk_stack(&walk);
    *at = walk.at;
    return walk.next == walk.end ? capacity : without_dead_end(frames, (size_t)(walk.next - frames));
}

GH_NOINLINE static size_t unwind_with_cache(struct gh_registers *at, bool is_current, uintptr_t caller,
                                            uint64_t *frames, size_t capacity) {
    struct cache_set *cache = GH_ACQUIRE(rule_cache);
    if (GH_UNLIKELY(!cache))
        cache = gh_profile_map_once(&rule_cache, sizeof *cache << CACHE_BITS);
    if (GH_LIKELY(cache))
        return unwind(at, is_current, caller, frames, capacity, cache);
    frames[0] = look_up(gh_frame_address(caller), true).frame;
    return 1;
}

size_t gh_unwind_frames(struct gh_registers *at, uintptr_t caller, uint64_t frames[GH_MAX_FRAMES]) {
    return unwind_with_cache(at, true, caller, frames, GH_MAX_FRAMES);
}

size_t gh_unwind_innermost(struct gh_registers *at, uintptr_t caller, uint64_t *frames, size_t capacity) {
    return unwind_with_cache(at, true, caller, frames, capacity);
}

size_t gh_unwind_further(struct gh_registers *at, uint64_t frames[GH_MAX_FRAMES]) {
    return unwind_with_cache(at, false, at->pc, frames, GH_MAX_FRAMES);
}

void gh_unwind_expect(const uint64_t *frames, size_t count) {
    struct cache_set *cache = GH_LOAD(rule_cache);
    for (size_t i = 0; cache && i < count; i++)
        __builtin_prefetch(set_of(cache, frames[i]));
}

GH_NOINLINE size_t gh_unwind(uintptr_t *frames, size_t capacity, const void *caller) {
    if (capacity == 0)
        return 0;
    uintptr_t first = gh_strip_signature((uintptr_t)(caller ? caller : __builtin_return_address(0)));
    struct gh_registers at = gh_capture_registers();
    size_t depth = unwind(&at, true, first, frames, capacity, NULL);
    for (size_t i = 0; i < depth; i++)
        frames[i] = gh_frame_address(frames[i]);
    return depth;
}

size_t gh_unwind_from(struct gh_registers at, uintptr_t *frames, size_t capacity) {
    size_t depth = unwind(&at, false, at.pc, frames, capacity, NULL);
    for (size_t i = 0; i < depth; i++)
        frames[i] = gh_frame_address(frames[i]);
    return depth;
}

struct gh_step gh_unwind_step(uintptr_t pc) {
    struct walk walk = {.at.pc = pc, .cache = GH_ACQUIRE(rule_cache)};
    return walk.cache && may_be_code(pc) ? cached_step(&walk) : (struct gh_step){0};
}
