#include "profile/bell.h"

#include "base/clock.h"

#include <fcntl.h>

extern GH_HIDDEN const uint32_t __ehdr_start[];

static struct {
    uint64_t token;
    const uint32_t *page;
} borrowed;

static bool was_heard[GH_BELL_CHANNELS];

const uint32_t *gh_bell_word(uint64_t token, enum gh_bell_word word) {
    bool is_borrowed = token != 0 && token == GH_ACQUIRE(borrowed.token);
    return gh_bell_channel(is_borrowed ? borrowed.page : __ehdr_start, token) + word;
}

enum gh_presence gh_bell_presence(uint64_t token, uint64_t until_ms) {
    bool *heard = &was_heard[token % GH_BELL_CHANNELS];
    if (gh_word_has_sleeper(gh_bell_word(token, GH_BELL_POST))) {
        GH_STORE(*heard, true);
        return GH_RECORDER_LISTENS;
    }
    return !GH_LOAD(*heard) && gh_now_ms() < until_ms ? GH_RECORDER_POLLS : GH_RECORDER_ABSENT;
}

bool gh_bell_ring(uint64_t token, const uint64_t *heeded) {
    enum { LINGER_NS = 200000, MOST_LOOKS = 10000 }; /* the count is for where the clock stands still */
    uint64_t before = GH_LOAD(*heeded);
    if (gh_word_wake(gh_bell_word(token, GH_BELL_RING)) == 0)
        return false;
    uint64_t until_ns = gh_now_ns() + LINGER_NS;
    for (int looks = 0; looks < MOST_LOOKS && GH_LOAD(*heeded) == before && gh_now_ns() < until_ns;)
        looks++;
    return true;
}

/* NULL unless the file has a whole page to read. */
static const uint32_t *map_first_page(const char *path) {
    long file = GH_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    char last = 0;
    long page = GH_SYSCALL(SYS_pread64, file, &last, 1, GH_BELL_PAGE_BYTES - 1) == 1
                    ? GH_SYSCALL(SYS_mmap, NULL, GH_BELL_PAGE_BYTES, PROT_READ, MAP_PRIVATE, file, 0)
                    : -1;
    GH_SYSCALL(SYS_close, file);
    return page > 0 ? (const uint32_t *)page : NULL;
}

void gh_bell_find(uint64_t token, const char *library) {
    if (gh_bell_presence(token, 0) == GH_RECORDER_LISTENS || library == NULL)
        return;
    const uint32_t *page = map_first_page(library);
    if (page != NULL && gh_word_has_sleeper(gh_bell_channel(page, token) + GH_BELL_POST)) {
        borrowed.page = page;
        GH_PUBLISH(borrowed.token, token);
        GH_STORE(was_heard[token % GH_BELL_CHANNELS], true);
    } else if (page != NULL) {
        gh_unmap((void *)page, GH_BELL_PAGE_BYTES);
    }
}
