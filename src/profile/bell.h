/* The library's side of base/bell_words.h. It takes no lock. */
#ifndef GH_PROFILE_BELL_H
#define GH_PROFILE_BELL_H

#include "base/bell_words.h"

/* At start-up. A program that has the library linked in, or another copy of it, does not share our first page
 * with the recorder. So if nobody is there, this maps that of `library`, as the loader would. */
void gh_bell_find(uint64_t token, const char *library);

const uint32_t *gh_bell_word(uint64_t token, enum gh_bell_word word);

enum gh_presence {
    GH_RECORDER_ABSENT,
    GH_RECORDER_LISTENS,
    GH_RECORDER_POLLS, /* it has never been heard here, but has promised to look until `until_ms` */
};
enum gh_presence gh_bell_presence(uint64_t token, uint64_t until_ms);
/* Gives whether it was heard. It then keeps its core busy for a moment, or until `*heeded` changes. The
 * recorder would otherwise wake on that core, and the caller go on with the cold caches of another. */
bool gh_bell_ring(uint64_t token, const uint64_t *heeded);

#endif
