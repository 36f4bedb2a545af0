/* What a program can ask of the heap while it runs: mallopt, purges and fills. */
#define GLASSHEAP_BUILDING
#include "base/libc.h"
#include "entry/start.h"
#include "heap/common/mode.h"
#include "heap/pages/pages.h"
#include "heap/release.h"

#include <glassheap.h>

__attribute__((weak)) void __scudo_print_stats(void);

GH_EXPORT void glassheap_release(void) {
    gh_start();
    gh_release_now(GH_PURGE_SPANS);
}

GH_EXPORT int malloc_trim(size_t kept_bytes) {
    (void)kept_bytes; /* glibc keeps that much at the top of its heap, and this heap has no top */
    gh_start();
    return gh_release_now(GH_PURGE_SPANS);
}

GH_EXPORT int mallopt(int parameter, int value) {
    gh_start();
    switch (parameter) {
    case M_DECAY_TIME:
        gh_release_set_interval(value);
        return 1;
    case M_PURGE:
    case M_PURGE_ALL:
    case M_PURGE_FAST:
        gh_release_now(parameter == M_PURGE_FAST ? GH_PURGE_UNITS : GH_PURGE_SPANS);
        return 1;
    case M_CACHE_COUNT_MAX:
        return value >= 0 && gh_pages_set_cache_count((size_t)value);
    case M_CACHE_SIZE_MAX:
        if (value >= 0)
            gh_pages_set_cache_entry_bytes((size_t)value);
        return value >= 0;
    case M_TRIM_THRESHOLD:
        /* As in glibc, a negative value is a very large one. */
        gh_release_keep((uint64_t)(int64_t)value);
        return 1;
    case M_MMAP_MAX:
        GH_STORE(gh_mode.pools_all, value <= 0);
        return 1;
    case M_LOG_STATS:
        __scudo_print_stats();
        return 1;
    default:
        /* glibc's other parameters tune what this heap does not have. A program that checks is told yes, as
         * there. */
        return parameter >= M_ARENA_MAX && parameter <= M_KEEP && parameter != 0;
    }
}

static void set_fill(enum gh_fill fill, bool on) {
    gh_start();
    if (on || GH_LOAD(gh_mode.fill) == fill)
        gh_mode_set_fill(on ? fill : GH_FILL_NONE);
}

GH_EXPORT void malloc_set_zero_contents(int on) {
    set_fill(GH_FILL_ZERO, on);
}

GH_EXPORT void malloc_set_pattern_fill_contents(int on) {
    set_fill(GH_FILL_PATTERN, on);
}
