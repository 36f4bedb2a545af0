/* glassheap's interface for C and C++ programs.
 *
 * Every function is weak, so one source builds and runs with or without the library:
 *
 *     if (glassheap_report)
 *         glassheap_report();
 *
 * Any thread may call them at any time, but not from a signal handler. */
#ifndef GLASSHEAP_H
#define GLASSHEAP_H

#include <malloc.h>
#include <stddef.h>
#include <stdint.h>

/* Codes for mallopt, with the names and values that Scudo gives them. */
#ifndef M_DECAY_TIME
#define M_DECAY_TIME (-100) /* milliseconds that free pages may stay resident; negative is for ever */
#endif
#ifndef M_PURGE
#define M_PURGE (-101) /* release free pages now */
#endif
#ifndef M_PURGE_ALL
#define M_PURGE_ALL (-104) /* release every free page, however long that takes */
#endif
#ifndef M_PURGE_FAST
#define M_PURGE_FAST (-105) /* release the free pages that are cheap to find */
#endif
#ifndef M_CACHE_COUNT_MAX
#define M_CACHE_COUNT_MAX (-200) /* the most entries in the cache of large blocks */
#endif
#ifndef M_CACHE_SIZE_MAX
#define M_CACHE_SIZE_MAX (-201) /* the largest entry of that cache, in bytes */
#endif
#ifndef M_LOG_STATS
#define M_LOG_STATS (-205) /* print the allocator's statistics */
#endif

/* The library's own sources define GLASSHEAP_BUILDING. */
#ifdef GLASSHEAP_BUILDING
#define GLASSHEAP_API __attribute__((__visibility__("default")))
#else
#define GLASSHEAP_API __attribute__((__weak__, __visibility__("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The heap's counters. Later versions only add fields at the end. */
struct glassheap_stats {
    uint64_t live_bytes;              /* what the program asked for and has not freed */
    uint64_t live_blocks;             /* how many blocks that is */
    uint64_t mapped_bytes;            /* address space in use for blocks, resident or not */
    uint64_t allocations;             /* blocks handed out since the start */
    uint64_t frees;                   /* blocks taken back since the start */
    uint64_t releases_attempted;      /* times that free pages were offered to the kernel */
    uint64_t releases_skipped;        /* times that free pages were kept instead */
    uint64_t large_live_blocks;       /* live blocks above 4 MiB */
    uint64_t large_cache_hits;        /* large blocks that came from the cache */
    uint64_t large_cache_lookups;     /* large blocks that were looked for there */
    uint64_t large_unmaps;            /* mappings of large blocks given back to the kernel */
    uint64_t stack_depot_stacks;      /* distinct stacks that the profiler holds */
    uint64_t stack_depot_bytes;       /* the memory that they take */
    uint64_t threads_live;            /* threads that the heap knows now */
    uint64_t threads_seen;            /* the same since the start */
    uint64_t released_bytes;          /* free pages of small and middle blocks given back to the kernel */
    uint64_t last_release_ms_ago;     /* since the latest of those; UINT64_MAX if there was none */
    uint64_t large_mapped_bytes;      /* the mappings of live large blocks */
    uint64_t large_unmaps_too_large;  /* unmaps of a block too large for the cache */
    uint64_t large_unmaps_cache_full; /* unmaps of an entry that a full cache evicted */
};

/* Prints the present report to standard error, or to `log_path`. Changes nothing that a later one shows. */
GLASSHEAP_API void glassheap_report(void);

/* Under `glassheap run` or `glassheap record`, stores a deep snapshot under `label` before it returns.
 * Without a recorder it does nothing. */
GLASSHEAP_API void glassheap_mark(const char *label);

/* Fills `stats`; pass `sizeof *stats` as `size_bytes`. Returns how many bytes hold counters, which is fewer
 * when the library is older than this header; the rest is set to zero. */
GLASSHEAP_API size_t glassheap_get_stats(struct glassheap_stats *stats, size_t size_bytes);

/* Gives all free pages back to the kernel now. */
GLASSHEAP_API void glassheap_release(void);

#ifndef GLASSHEAP_BUILDING
/* A weak reference neither keeps a shared library under --as-needed nor takes a member from an archive. This
 * strong one does both, and libc satisfies it when glassheap is not linked. */
#if defined(__has_attribute)
#if __has_attribute(__retain__)
__attribute__((__retain__))
#endif
#endif
__attribute__((__used__)) static size_t (*const glassheap_link_anchor)(void *) = malloc_usable_size;

/* Code that is not position-independent takes a function's address as a constant, which the linker fixes at
 * null before any preload is known. There, each name reads the global offset table instead. */
#if !defined(__PIC__) && defined(__x86_64__)
#define GLASSHEAP_LOAD_ADDRESS(name) "{movq " name "@GOTPCREL(%%rip), %0|mov %0, [rip + " name "@GOTPCREL]}"
#elif !defined(__PIC__) && defined(__aarch64__)
#define GLASSHEAP_LOAD_ADDRESS(name) "adrp %0, :got:" name "\n\tldr %0, [%0, :got_lo12:" name "]"
#endif

#ifdef GLASSHEAP_LOAD_ADDRESS
#define GLASSHEAP_DEFINE_ADDRESS(function)                                                         \
    static __inline__ __attribute__((__unused__)) __typeof__(&function) function##_address(void) { \
        __typeof__(&function) address;                                                             \
        __asm__(".weak " #function "\n\t" GLASSHEAP_LOAD_ADDRESS(#function) : "=r"(address));      \
        return address;                                                                            \
    }
GLASSHEAP_DEFINE_ADDRESS(glassheap_report)
GLASSHEAP_DEFINE_ADDRESS(glassheap_mark)
GLASSHEAP_DEFINE_ADDRESS(glassheap_get_stats)
GLASSHEAP_DEFINE_ADDRESS(glassheap_release)
#define glassheap_report glassheap_report_address()
#define glassheap_mark glassheap_mark_address()
#define glassheap_get_stats glassheap_get_stats_address()
#define glassheap_release glassheap_release_address()
#endif
#endif /* GLASSHEAP_BUILDING */

#ifdef __cplusplus
}
#endif

#endif
