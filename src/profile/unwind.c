#include "profile/unwind.h"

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

/* A return address with its module, and how to get past it. */
struct step {
    uint64_t frame;
    union gh_rule rule;
};

static bool is_sigreturn(uintptr_t address) {
    uint64_t code = 0;
    if (!gh_is_readable(address) || !gh_is_readable(address + sizeof code - 1))
        return false;
    __builtin_memcpy(&code, (const void *)address, sizeof code);
    return code == GH_SIGRETURN_CODE;
}

GH_NOINLINE static struct step look_up(uintptr_t pc, bool log_module) {
    struct step step = {pc, {.kind = GH_RULE_NONE}};
    struct gh_loaded_module module;
    bool in_module = gh_module_at(pc - 1, &module);
    if (in_module) {
        step.rule = gh_eh_frame_rule(&module.tables, pc - 1);
        step.frame |= (uint64_t)(log_module ? gh_module_number(&module) : 1) << GH_FRAME_ADDRESS_BITS;
    }
    /* AArch64 returns from a handler through code without tables, in the vDSO or in an emulator's page. */
    if (step.rule.kind == GH_RULE_NONE && (in_module || GH_HAS_LINK_REGISTER) && is_sigreturn(pc))
        step.rule.kind = GH_RULE_SIGNAL;
    return step;
}

GH_INLINE struct step read_cached(const struct cached_rule *entry) {
    uint64_t rule = GH_LOAD(entry->rule);
    return (struct step){GH_ACQUIRE(entry->seal) ^ gh_spread(rule), {.bits = rule}};
}

static void write_cached(struct cached_rule *entry, struct step step) {
    GH_STORE(entry->rule, step.rule.bits);
    GH_PUBLISH(entry->seal, step.frame ^ gh_spread(step.rule.bits));
}

/* The last two modules that this walk found to be still loaded, in a frame's top bits. */
struct checked_modules {
    uint64_t last, before;
};

/* For an address that is not the newer entry of its set, or is in a module that is not checked yet. */
GH_NOINLINE static struct step find_step(struct cache_set *set, uintptr_t pc, uint64_t checked_module) {
    struct step newer = read_cached(&set->newer);
    struct step step = gh_frame_address(newer.frame) == pc ? newer : read_cached(&set->older);
    uint32_t number = gh_frame_module(step.frame);
    if (gh_frame_address(step.frame) == pc && number != 0 &&
        number <= GH_ACQUIRE(gh_profile_books.modules.count) &&
        (step.frame == (pc | checked_module) || gh_module_still_holds(gh_logged_module(number), pc - 1)))
        return step;
    step = look_up(pc, true);
    number = gh_frame_module(step.frame);
    if (number != 0 && gh_module_is_recognisable(gh_logged_module(number))) {
        if (gh_frame_address(newer.frame) != pc)
            write_cached(&set->older, newer);
        write_cached(&set->newer, step);
    }
    return step;
}

GH_INLINE struct step cached_step(struct cache_set *cache, uintptr_t pc, struct checked_modules *checked) {
    /* Return addresses differ enough in their low bits, and a multiplication would delay every frame. */
    size_t index = (GH_HAS_LINK_REGISTER ? pc / 4 : pc) & gh_low_bits(CACHE_BITS);
    struct step step = read_cached(&cache[index].newer);
    if (GH_LIKELY(step.frame == (pc | checked->last)))
        return step;
    if (step.frame != (pc | checked->before))
        step = find_step(&cache[index], pc, checked->last);
    if ((step.frame ^ pc) != checked->last)
        *checked = (struct checked_modules){step.frame ^ pc, checked->last};
    return step;
}

/* Other frames' words are not ours in a sanitizer's eyes. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t load_word(uintptr_t address) {
    return *(const uintptr_t *)address;
}

/* Gives 0 for an address that cannot be read, which ends the walk at the latest when it is used. */
GH_INLINE uintptr_t read_word(struct gh_window *window, uintptr_t address) {
    if (GH_UNLIKELY(!gh_window_holds(*window, address))) {
        *window = gh_window_with(*window, address);
        if (window->high == 0)
            return 0;
    }
    return load_word(address);
}

GH_INLINE uintptr_t add_words(uintptr_t address, int64_t words) {
    return address + (uintptr_t)words * WORD_BYTES;
}

GH_INLINE bool leave_frame(struct gh_registers *at, struct gh_window *window, uintptr_t cfa,
                           union gh_rule rule) {
    bool returns_by_link = GH_HAS_LINK_REGISTER && rule.return_words == 0;
    if (GH_UNLIKELY(cfa % WORD_BYTES != 0 || cfa < at->sp + !returns_by_link))
        return false;
    at->pc =
        gh_strip_signature(returns_by_link ? at->link : read_word(window, add_words(cfa, rule.return_words)));
    if (rule.fp_words != 0)
        at->fp = read_word(window, add_words(cfa, rule.fp_words));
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
    at->fp = read_word(window, add_words(fp, rule.fp_words));
    rule.fp_words = 0;
    return leave_frame(at, window, read_word(window, add_words(fp, rule.cfa_words)), rule);
}

/* Moves the registers to the caller's frame. False at the end of the stack. */
GH_INLINE bool leave(struct gh_registers *at, struct gh_window *window, union gh_rule rule) {
    if (GH_LIKELY(rule.kind == GH_RULE_FROM_SP))
        return leave_frame(at, window, add_words(at->sp, rule.cfa_words), rule);
    switch (rule.kind) {
    case GH_RULE_FROM_FP:
        return leave_frame(at, window, add_words(at->fp, rule.cfa_words), rule);
    case GH_RULE_REALIGNED:
        return leave_realigned_frame(at, window, rule);
    case GH_RULE_SIGNAL:
        return leave_signal_frame(at, window);
    case GH_RULE_NONE: /* generated code mostly keeps a frame record: the caller's fp, then the return address
                        */
        return at->fp - at->sp < MAX_GUESSED_FRAME_BYTES &&
               leave_frame(at, window, add_words(at->fp, 2),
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

/* Without a cache, the frames' module numbers say only whether there is a module. */
GH_INLINE size_t walk(struct gh_registers at, uintptr_t caller, uint64_t *frames, size_t capacity,
                      struct cache_set *cache) {
    struct gh_window window = gh_window_at(at.sp, true);
    struct checked_modules checked = {0};
    size_t depth = 0;
    for (unsigned own_frames = 0; own_frames < MAX_OWN_FRAMES;) {
        struct step step = cache ? cached_step(cache, at.pc, &checked) : look_up(at.pc, false);
        if (GH_LIKELY(depth > 0) || at.pc == caller)
            frames[depth++] = step.frame;
        else
            own_frames++;
        if (depth == capacity)
            return depth;
        if (!leave(&at, &window, step.rule) || !may_be_code(at.pc))
            break;
    }
    if (depth > 0)
        return without_dead_end(frames, depth);
    frames[0] = look_up(gh_frame_address(caller), cache != NULL).frame;
    return 1;
}

size_t gh_unwind_frames(const struct gh_registers *registers, uintptr_t caller,
                        uint64_t frames[GH_MAX_FRAMES]) {
    struct cache_set *cache = GH_ACQUIRE(rule_cache);
    if (GH_UNLIKELY(!cache))
        cache = gh_profile_map_once(&rule_cache, sizeof *cache << CACHE_BITS);
    if (GH_LIKELY(cache))
        return walk(*registers, caller, frames, GH_MAX_FRAMES, cache);
    frames[0] = look_up(gh_frame_address(caller), true).frame;
    return 1;
}

GH_NOINLINE size_t gh_unwind(uintptr_t *frames, size_t capacity, const void *caller) {
    if (capacity == 0)
        return 0;
    uintptr_t first = gh_strip_signature((uintptr_t)(caller ? caller : __builtin_return_address(0)));
    size_t depth = walk(gh_capture_registers(), first, frames, capacity, NULL);
    for (size_t i = 0; i < depth; i++)
        frames[i] = gh_frame_address(frames[i]);
    return depth;
}
