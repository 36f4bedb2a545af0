/* Pieces of text, handled without libc: a host may replace its string functions, and they follow the locale.
 */
#ifndef GH_BASE_TEXT_H
#define GH_BASE_TEXT_H

#include "base/compiler.h"

/* Borrowed, and not terminated. */
struct gh_text {
    const char *start;
    size_t length;
};

GH_INLINE bool gh_is_digit(char c) {
    return c >= '0' && c <= '9';
}

GH_INLINE bool gh_is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

GH_INLINE int gh_lower(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Up to the terminator or `limit` bytes, whichever comes first. */
GH_INLINE struct gh_text gh_text_within(const char *string, size_t limit) {
    size_t length = 0;
    while (length < limit && string[length]) {
        length++;
        __asm__("" : "+r"(length)); /* or the compiler turns the loop into a call of strlen */
    }
    return (struct gh_text){string, length};
}

GH_INLINE struct gh_text gh_text_of(const char *string) {
    return gh_text_within(string, SIZE_MAX);
}

GH_INLINE struct gh_text gh_text_after(struct gh_text text, size_t count) {
    return (struct gh_text){text.start + count, text.length - count};
}

GH_INLINE struct gh_text gh_text_trim(struct gh_text text) {
    while (text.length > 0 && gh_is_space(text.start[0]))
        text = gh_text_after(text, 1);
    while (text.length > 0 && gh_is_space(text.start[text.length - 1]))
        text.length--;
    return text;
}

/* Case does not matter. */
static inline bool gh_text_is(struct gh_text text, const char *word) {
    for (size_t i = 0; i < text.length; i++)
        if (!word[i] || gh_lower(text.start[i]) != gh_lower(word[i]))
            return false;
    return !word[text.length];
}

#endif
