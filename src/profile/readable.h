/* Which memory the unwinder may read.
 *
 * The kernel is asked about a page before it is read. The answer is kept only for the thread's own stack,
 * which cannot go away under it. Any other stack (a coroutine's, a signal stack) is checked on every walk.
 * For an interpreter's objects it is kept in base/known_pages.h. */
#ifndef GH_PROFILE_READABLE_H
#define GH_PROFILE_READABLE_H

#include "base/known_pages.h"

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

bool gh_ask_about_object(uintptr_t address, size_t bytes);

/* For memory that a program allocated, or on this thread's stack. */
GH_INLINE bool gh_object_is_readable(uintptr_t address, size_t bytes) {
    bool is_in_one_page = (address ^ (address + bytes - 1)) >> GH_KNOWN_PAGE_SHIFT == 0;
    return GH_LIKELY(is_in_one_page &&
                     (gh_page_is_known(address) || gh_window_holds(gh_own_stack, address))) ||
           gh_ask_about_object(address, bytes);
}

/* These give 0 for a field that cannot be read. */
GH_INLINE uintptr_t gh_object_word(uintptr_t object, size_t offset) {
    uintptr_t word = 0;
    if (object != 0 && gh_object_is_readable(object + offset, sizeof word))
        __builtin_memcpy(&word, (const void *)(object + offset), sizeof word);
    return word;
}

GH_INLINE uint8_t gh_object_byte(uintptr_t object, size_t offset) {
    return object != 0 && gh_object_is_readable(object + offset, 1) ? *(const uint8_t *)(object + offset) : 0;
}

/* Other frames' words are not ours in a sanitizer's eyes. */
__attribute__((no_sanitize("address", "thread"))) static inline uintptr_t gh_load_word(uintptr_t address) {
    return *(const uintptr_t *)address;
}

#endif
