#include "cli/common/words.h"

#include "cli/common/message.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct gh_words gh_size_words(uint64_t bytes) {
    struct gh_words words = {"-"};
    if (gh_is_measured(bytes))
        gh_format_size(words.text, bytes);
    return words;
}

struct gh_words gh_count_words(uint64_t count) {
    struct gh_words words = {"-"};
    if (count < 10000) {
        snprintf(words.text, sizeof words.text, "%" PRIu64, count);
    } else if (gh_is_measured(count)) {
        const char *prefix = "kMGTPE";
        uint64_t thousandths = count;
        for (; thousandths >= 999500; prefix++)
            thousandths /= 1000;
        snprintf(words.text, sizeof words.text, "%.*f %c", thousandths < 9950, (double)thousandths / 1000,
                 *prefix);
    }
    return words;
}

struct gh_words gh_count_of_words(uint64_t count, const char *noun) {
    struct gh_words words;
    snprintf(words.text, sizeof words.text, "%.8s %.24s%s", gh_count_words(count).text, noun,
             count == 1 ? "" : "s");
    return words;
}

struct gh_words gh_duration_words(uint64_t duration_ms) {
    struct gh_words words = {"-"};
    if (gh_is_measured(duration_ms))
        gh_format_duration(words.text, duration_ms);
    return words;
}

struct gh_words gh_share_words(uint64_t part, uint64_t whole) {
    struct gh_words words = {"-"};
    if (!gh_is_measured(part) || !gh_is_measured(whole) || whole == 0)
        return words;
    /* An estimate from samples can exceed the exact whole. */
    double percent = 100.0 * (double)GH_MIN(part, whole) / (double)whole;
    if (part > 0 && percent < 0.5)
        return (struct gh_words){"<1%"};
    snprintf(words.text, sizeof words.text, "%.0f%%", percent);
    return words;
}

char *gh_clipped_text(const char *text, size_t width) {
    char *safe = gh_safe_text(text);
    if (strlen(safe) > width) {
        size_t end = width - strlen("...");
        while ((safe[end] & 0xc0) == 0x80)
            end--;
        memcpy(safe + end, "...", sizeof "...");
    }
    return safe;
}
