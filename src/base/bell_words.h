/* Where a process and its recorder meet with no system call but futex.
 *
 * The kernel matches futexes on a file's pages across processes, whatever their users and namespaces, and
 * both sides have the first page of the library's file mapped. A recorder's token picks a channel of a few
 * words there. Nobody writes to them: all that is said is who sleeps on which. */
#ifndef GH_BASE_BELL_WORDS_H
#define GH_BASE_BELL_WORDS_H

#include "base/sys.h"

#include <linux/futex.h>
#include <time.h>

enum gh_bell_word {
    GH_BELL_RING,   /* a process wakes it to have the recorder look */
    GH_BELL_POST,   /* a thread of the recorder sleeps here; one that is dead or stopped does not */
    GH_BELL_ANSWER, /* woken when a caller may go on */
    GH_BELL_QUEUE,  /* for callers that have not been noticed; woken after each look at the whole tree */
    GH_BELL_LOST,   /* for a process whose mark cannot be seen; the recorder counts those that it wakes */
    GH_BELL_WORDS,
};
enum { GH_BELL_PAGE_BYTES = 4096, GH_BELL_CHANNELS = GH_BELL_PAGE_BYTES / sizeof(uint32_t) / GH_BELL_WORDS };

GH_INLINE const uint32_t *gh_bell_channel(const uint32_t *page, uint64_t token) {
    return page + token % GH_BELL_CHANNELS * GH_BELL_WORDS;
}

/* Gives how many it woke. */
GH_INLINE long gh_word_wake(const uint32_t *word) {
    long count = GH_SYSCALL(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
    return GH_MAX(count, 0);
}

/* Moving the sleepers to where they are counts them, and wakes none. */
GH_INLINE bool gh_word_has_sleeper(const uint32_t *word) {
    return GH_SYSCALL(SYS_futex, word, FUTEX_CMP_REQUEUE, 0, INT32_MAX, word, *word) > 0;
}

/* Gives 0 if it was woken, or a negated error. */
GH_INLINE long gh_word_sleep(const uint32_t *word, long most_ms) {
    struct timespec most = {most_ms / 1000, most_ms % 1000 * 1000000};
    return GH_SYSCALL(SYS_futex, word, FUTEX_WAIT, *word, &most);
}

#endif
