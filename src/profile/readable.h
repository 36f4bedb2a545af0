/* Which memory the unwinder may read.
 *
 * The kernel is asked about a page before it is read. The answer is kept only for the thread's own stack,
 * which cannot go away under it. Any other stack (a coroutine's, a signal stack) is checked on every walk. */
#ifndef GH_PROFILE_READABLE_H
#define GH_PROFILE_READABLE_H

#include "base/compiler.h"

/* Readable addresses, from `low` up to but not including `high`. Both are multiples of a page. */
struct gh_window {
    uintptr_t low, high;
};

/* The part of this thread's own stack that is known so far. */
extern GH_HIDDEN _Thread_local struct gh_window gh_own_stack;

/* Notes where this thread's own stack ends. Call it while on that stack; it makes no system call. */
void gh_note_own_stack(void);
/* What can be read around a stack pointer. `is_current` says that its own page is in use right now. */
struct gh_window gh_window_at(uintptr_t stack_pointer, bool is_current);
/* Grows or moves the window to hold `address`. If that cannot be read, the result is empty. */
struct gh_window gh_window_with(struct gh_window window, uintptr_t address);
bool gh_is_readable(uintptr_t address);

GH_INLINE bool gh_window_holds(struct gh_window window, uintptr_t address) {
    return address >= window.low && address < window.high;
}

/* Other frames' words are not ours in a sanitizer's eyes. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t gh_load_word(uintptr_t address) {
    return *(const uintptr_t *)address;
}

#endif
