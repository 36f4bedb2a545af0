/* Figures in words. Each function gives its text in a struct, so that a call can stand among printf's
 * arguments: printf("%s", gh_size_words(bytes).text). What was not measured reads "-". */
#ifndef GH_CLI_COMMON_WORDS_H
#define GH_CLI_COMMON_WORDS_H

#include "inspect/snapshot.h"

struct gh_words {
    char text[40];
};

struct gh_words gh_size_words(uint64_t bytes);
/* "812", "45 k", "1.2 M". */
struct gh_words gh_count_words(uint64_t count);
/* "1 block", "45 k blocks". */
struct gh_words gh_count_of_words(uint64_t count, const char *noun);
struct gh_words gh_duration_words(uint64_t duration_ms);
/* "42%", "<1%". */
struct gh_words gh_share_words(uint64_t part, uint64_t whole);
/* To free, safe to print, and at most `width` bytes long. */
char *gh_clipped_text(const char *text, size_t width);

GH_INLINE uint64_t gh_or_zero(uint64_t figure) {
    return gh_is_measured(figure) ? figure : 0;
}

#endif
