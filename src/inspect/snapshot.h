/* One moment of one process, as plain data. The collector (inspect/inspect.h) fills it, and every report is
 * made from it.
 *
 * A figure that was not measured is GH_UNMEASURED, never 0. The arrays belong to the collector and last until
 * it next collects. Text comes from the target: it ends with a zero byte, and may hold any other byte. */
#ifndef GH_INSPECT_SNAPSHOT_H
#define GH_INSPECT_SNAPSHOT_H

#include "heap/layout.h"
#include "inspect/misuse_record.h"
#include "inspect/scan_snapshot.h"
#include "profile/layout.h"

#define GH_UNMEASURED UINT64_MAX

GH_INLINE bool gh_is_measured(uint64_t figure) {
    return figure != GH_UNMEASURED;
}

/* For figures from a running target, which are not all of one instant. */
GH_INLINE uint64_t gh_minus_or_zero(uint64_t figure, uint64_t less) {
    return figure > less ? figure - less : 0;
}

/* Each depth includes those before it. */
enum gh_depth {
    GH_DEPTH_TICK,  /* the kernel's parts, one heap total, the counters */
    GH_DEPTH_SITES, /* site totals, stacks and modules */
    GH_DEPTH_DEEP,  /* slot states and residency: the heap's four parts, live blocks, pinned bytes by site */
};

/* X(constant, name in the JSON and in metrics, name for people, meaning) */
#define GH_PARTS(X)                                                                                    \
    X(GH_PART_HEAP_LIVE, "heap_live", "live heap", "requested bytes of live blocks")                   \
    X(GH_PART_HEAP_ROUNDING, "heap_rounding", "heap rounding", "the rest of the live blocks' slots")   \
    X(GH_PART_HEAP_PINNED, "heap_pinned", "pinned free heap",                                          \
      "free, on a page that a live block keeps resident")                                              \
    X(GH_PART_HEAP_RETAINED, "heap_retained", "retained free heap",                                    \
      "free pages and cached mappings that could be released")                                         \
    X(GH_PART_HEAP_METADATA, "heap_metadata", "heap metadata",                                         \
      "the allocator's page map, slot states and thread caches")                                       \
    X(GH_PART_PROFILER, "profiler", "profiler", "stacks, samples and the padding of watched blocks")   \
    X(GH_PART_SHADOW, "shadow", "shadow", "the access records of an instrumented build")               \
    X(GH_PART_STACKS, "stacks", "thread stacks", "the stacks of live threads")                         \
    X(GH_PART_FILES, "files", "mapped files", "code and data that files back")                         \
    X(GH_PART_SHARED, "shared", "shared memory", "shared anonymous, System V, POSIX and memfd memory") \
    X(GH_PART_OTHER_ANONYMOUS, "other_anonymous", "other anonymous",                                   \
      "globals, and memory that the program mapped itself")

#define GH_PART_CONSTANT(constant, name, label, meaning) constant,
enum gh_part { GH_PARTS(GH_PART_CONSTANT) GH_PART_COUNT };
/* The first parts, which split `heap_bytes`. */
enum { GH_HEAP_PART_COUNT = GH_PART_HEAP_RETAINED + 1 };

struct gh_name {
    const char *name, *label, *meaning; /* a reason's label is its name */
};
extern const struct gh_name gh_part_names[GH_PART_COUNT];
extern const struct gh_name gh_skip_reason_names[GH_SKIP_REASON_COUNT];
extern const struct gh_name gh_unmap_reason_names[GH_UNMAP_REASON_COUNT];

/* X(constant, name, what happened and what to do next: a phrase to follow "process 12: ") */
#define GH_INSPECT_ERRORS(X)                                                                                 \
    X(GH_INSPECT_OK, "ok", "it was read")                                                                    \
    X(GH_INSPECT_DEAD, "dead", "there is no such process, or it has ended; check the PID")                   \
    X(GH_INSPECT_NO_PERMISSION, "no_permission",                                                             \
      "no permission to read its memory; run glassheap as root (with CAP_SYS_PTRACE in a container), or as " \
      "the same user with the program started under GLASSHEAP_OPTIONS=allow_inspect=1 or `glassheap run`")   \
    X(GH_INSPECT_NOT_DUMPABLE, "not_dumpable",                                                               \
      "it is not dumpable, as after a change of user or in a set-user-id program; run glassheap as root "    \
      "(with CAP_SYS_PTRACE in a container), or have it call prctl(PR_SET_DUMPABLE, 1)")                     \
    X(GH_INSPECT_NO_LIBRARY, "no_library",                                                                   \
      "it does not use glassheap, so only the kernel's parts are known; for the rest, start it with "        \
      "`glassheap run -- COMMAND` or LD_PRELOAD=libglassheap.so, or link a static program with "             \
      "libglassheap.a")                                                                                      \
    X(GH_INSPECT_NOT_STARTED, "not_started",                                                                 \
      "it is still starting, so its heap cannot be read yet; try again in a moment")                         \
    X(GH_INSPECT_OTHER_VERSION, "other_version",                                                             \
      "it uses another version of libglassheap, whose books have another layout; read it with the "          \
      "glassheap "                                                                                           \
      "command of that version, or restart it on this one")                                                  \
    X(GH_INSPECT_CORRUPT, "corrupt",                                                                         \
      "its allocator's books are damaged, so only the kernel's parts are known; look for a wild write in "   \
      "the program")                                                                                         \
    X(GH_INSPECT_KERNEL_THREAD, "kernel_thread",                                                             \
      "it is a thread of the kernel, with no memory of its own; check the PID")                              \
    X(GH_INSPECT_NO_PROC, "no_proc",                                                                         \
      "its files under /proc cannot be read; mount /proc, and check the limit on open files and that the "   \
      "kernel has smaps")                                                                                    \
    X(GH_INSPECT_NO_MEMORY, "no_memory",                                                                     \
      "there is not enough memory to read it; free some, or raise `ulimit -v`")                              \
    X(GH_INSPECT_NOT_IN_CORE, "not_in_core",                                                                 \
      "its allocator's books are not in the core, so nothing is known of its heap; make a whole core")       \
    X(GH_INSPECT_OTHER_MACHINE, "other_machine",                                                             \
      "it ran on another kind of processor, so nothing is known of its heap; read the core with a "          \
      "glassheap "                                                                                           \
      "built for that one")

#define GH_ERROR_CONSTANT(constant, name, message) constant,
enum gh_inspect_error { GH_INSPECT_ERRORS(GH_ERROR_CONSTANT) GH_INSPECT_ERROR_COUNT };
/* `meaning` is the message. */
extern const struct gh_name gh_inspect_error_names[GH_INSPECT_ERROR_COUNT];

/* Resident bytes.
 *
 *   total_bytes = heap_bytes + parts[GH_HEAP_PART_COUNT...]       heap_bytes = the first four parts
 *
 * Only a deep snapshot measures those four. Without the books, all of the library's parts are unmeasured, and
 * the others add up to the total. */
struct gh_rss {
    uint64_t total_bytes;
    uint64_t heap_bytes;
    uint64_t parts[GH_PART_COUNT];
    uint64_t high_water_bytes; /* the kernel's own: VmHWM */
    uint64_t huge_bytes;       /* of the total, in transparent huge pages */
    uint64_t skew_bytes;       /* between the total and smaps, read just before; 0 on an idle target */
};

/* Of the control group whose limit is nearest, on the way from the process's own to the root; or of its own
 * group, if none has a limit. The four kinds add up to `current_bytes`. */
struct gh_cgroup {
    uint64_t limit_bytes; /* unmeasured if there is none */
    uint64_t current_bytes;
    uint64_t oom_kills; /* always of its own group */
    uint64_t anonymous_bytes, page_cache_bytes, tmpfs_bytes, kernel_bytes;
    bool throttles; /* the limit is memory.high, which slows the group down and kills nothing */
};

#define GH_NO_CGROUP                                                                               \
    ((struct gh_cgroup){GH_UNMEASURED, GH_UNMEASURED, GH_UNMEASURED, GH_UNMEASURED, GH_UNMEASURED, \
                        GH_UNMEASURED, GH_UNMEASURED, false})

/* "Deep" marks what only a deep snapshot measures. Later ticks carry it over: see `deep_age_ms`. */
struct gh_class_snapshot {
    uint64_t size_bytes; /* of a slot; for runs, of the largest */
    bool is_runs;        /* the last class: middle sizes, each block in a run of pages */
    uint64_t popped;
    uint64_t pushed;                  /* deep */
    uint64_t live_blocks, live_bytes; /* deep */
    uint64_t total_blocks;            /* deep: slots in its spans, free or not */
    uint64_t mapped_bytes;            /* deep: of its spans */
    uint64_t resident_bytes;          /* deep: of its spans, and of free units that it used last */
    uint64_t pinned_bytes;            /* deep */
    uint64_t retained_bytes;          /* deep */
    uint64_t region;                  /* deep: the address of its lowest span, or 0 */
    uint64_t releases_attempted;      /* those that were done, and those that were skipped */
    uint64_t releases_skipped[GH_SKIP_REASON_COUNT];
    uint64_t released_bytes, last_released_bytes;
    uint64_t last_release_ms_ago; /* unmeasured if it never released */
    uint64_t latest_pushed_bytes;
};

struct gh_cached_mapping {
    uint64_t address, bytes;
    uint64_t freed_ms_ago;
    bool released; /* it holds no pages */
};

struct gh_large_snapshot {
    uint64_t live_blocks, live_bytes;
    uint64_t most_live_blocks; /* at any one time */
    uint64_t allocations, frees;
    uint64_t allocated_bytes, freed_bytes, largest_bytes; /* of mappings */
    uint64_t cache_hits, cache_lookups;
    uint64_t unmaps_total, unmaps[GH_UNMAP_REASON_COUNT];
    uint64_t cache_max_count, cache_max_entry_bytes;
    size_t cache_count;
    struct gh_cached_mapping cache[GH_CACHE_CAPACITY]; /* the most recently freed first */
};

struct gh_heap_snapshot {
    uint64_t live_bytes, live_blocks; /* deep: as requested, resident or not, large blocks included */
    uint64_t quarantined_bytes;       /* deep: of slots, runs and mappings that wait in quarantine */
    uint64_t allowance_bytes;         /* of free pages that are kept for reuse */
    uint64_t mapped_bytes; /* deep: of spans, runs and large blocks, and of free pages not yet released */
    uint64_t threads_live, threads_seen; /* that have allocated */
    uint64_t lock_waits;                 /* times that a thread slept for a lock of the heap's */
    int64_t release_interval_ms;
    size_t class_count; /* every class, used or not, by rising size */
    struct gh_class_snapshot classes[GH_CLASS_COUNT];
    struct gh_large_snapshot large;
};

/* A file that stacks pass through. It may have been unloaded since. */
struct gh_module {
    const char *path; /* in the target's mount namespace, without " (deleted)"; may be empty */
    uint64_t start, end;
    uint64_t bias; /* address in memory minus address in the file */
    uint32_t build_id_bytes;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
};

/* All blocks that one stack allocated, or all mappings that it made. Bytes and blocks are estimates from the
 * samples. A mapping's length counts as its bytes, whether its pages are there or not. */
struct gh_site {
    uint32_t id; /* the stack's, and its index in `sites`; 0 has the samples whose stack was dropped */
    bool is_mapping;
    uint64_t live_bytes, live_blocks, live_samples;
    /* Of the live bytes. For blocks, their share at the last deep reading; unmeasured if that saw none. */
    uint64_t resident_bytes;
    uint64_t pss_bytes; /* of mappings only: the same, with each shared page divided among its users */
    uint64_t allocated_bytes, allocated_blocks, allocated_samples;
    uint64_t pinned_bytes; /* deep */
    uint64_t cold_bytes;   /* the collector leaves it unmeasured, for the CLI to fill */
    uint64_t
        inherited_bytes; /* of the live bytes, those that were allocated before a fork made this process */
    uint64_t lost_bytes; /* only in a view, which takes it from a scan */
};

/* What a site is ranked by where RSS is explained. */
GH_INLINE uint64_t gh_site_held_bytes(const struct gh_site *site) {
    return gh_is_measured(site->resident_bytes) ? site->resident_bytes : site->live_bytes;
}

enum { GH_MAPPING_NAME_TEXT = 256, GH_MAX_MAPPING_ROWS = 256 };
#define GH_ANONYMOUS_MAPPING "[anonymous]"
#define GH_OTHER_MAPPINGS "[others]"

/* The mappings of one part that have one site and one name. The rows of a part add up to it. The library's
 * own parts have none. */
struct gh_mapping_row {
    enum gh_part part;
    uint64_t site_id; /* unmeasured where no sampled call made them */
    uint64_t address; /* the lowest; unmeasured for GH_OTHER_MAPPINGS, the sum of a part's smaller rows */
    uint64_t pieces, mapped_bytes, resident_bytes;
    char name[GH_MAPPING_NAME_TEXT]; /* the kernel's, or one of ours in square brackets */
};

enum { GH_COMMAND_TEXT = 1024, GH_NAME_TEXT = 32 };

struct gh_script_snapshot; /* the functions, files and lines of interpreted frames */

/* Sites and modules only ever join the end of their arrays, as long as `image` stays the same. */
struct gh_profile_snapshot {
    uint64_t sample_bytes; /* the mean gap; 0 when sampling is off */
    uint64_t samples_dropped;
    uint64_t depot_stacks, depot_bytes, depot_dropped;
    uint64_t cold_idle_ms; /* what `cold_bytes` means; the CLI fills both */

    size_t site_count; /* a site may have no samples yet */
    struct gh_site *sites;
    size_t module_count; /* module n of gh_frame_module is modules[n - 1] */
    const struct gh_module *modules;
    size_t watched_count; /* no entry is empty */
    const struct gh_watched_block *watched;
    const struct gh_script_snapshot *scripts; /* may be NULL */
    char python_unread[GH_NAME_TEXT]; /* the version of a CPython whose frames cannot be read, or empty */

    /* The depot, for gh_snapshot_frames. */
    size_t start_count, word_count;
    const uint32_t *starts;
    const uint64_t *words;
};

struct gh_access_snapshot; /* the working set and field counts */

/* X(constant, name in the JSON). From the third on, they are the allocations of enum gh_misuse_role. */
#define GH_CRASH_STACKS(X)                 \
    X(GH_CRASH_ACCESS, "access")           \
    X(GH_CRASH_FREED, "freed")             \
    X(GH_CRASH_ALLOCATED, "allocated")     \
    X(GH_CRASH_BEFORE, "before_allocated") \
    X(GH_CRASH_AFTER, "after_allocated")   \
    X(GH_CRASH_CULPRIT, "culprit_allocated")

#define GH_CRASH_CONSTANT(constant, name) constant,
enum gh_crash_stack { GH_CRASH_STACKS(GH_CRASH_CONSTANT) GH_CRASH_STACK_COUNT };
_Static_assert(GH_CRASH_STACK_COUNT - GH_CRASH_ALLOCATED == GH_MISUSE_ROLES, "each role has a stack");
/* A crash's stacks go by ids from this one on, which no site has. */
#define GH_CRASH_FIRST_STACK UINT32_C(0x7ffffff0)
/* The `how` of a call that only found the damage of an earlier write. */
#define GH_CRASH_BY_DISCOVERY "discovery"

GH_INLINE enum gh_crash_stack gh_crash_stack_of(unsigned role) {
    return (enum gh_crash_stack)(GH_CRASH_ALLOCATED + role);
}

struct gh_crash_block {
    uint64_t address, size_bytes; /* unmeasured if there is no such block */
    bool is_live, is_damaged;
};

/* The misuse that ended a process, from inspect/misuse_record.h. */
struct gh_crash {
    char kind[GH_NAME_TEXT], how[GH_NAME_TEXT], call[GH_NAME_TEXT];
    char what[GH_MISUSE_TEXT], advice[GH_MISUSE_TEXT]; /* a phrase; sentences */
    uint64_t address, thread;
    struct gh_crash_block blocks[GH_MISUSE_ROLES];
    /* For gh_snapshot_frames. Empty in a recording. */
    uint32_t frame_counts[GH_CRASH_STACK_COUNT];
    uint64_t frames[GH_CRASH_STACK_COUNT][GH_MISUSE_FRAMES];
};

struct gh_snapshot {
    enum gh_depth depth;
    /* GH_INSPECT_OK, or why the books were not read. Then `heap` and `profile` are empty or unmeasured. */
    enum gh_inspect_error books;
    char library_version[GH_NAME_TEXT];                            /* empty without the library */
    char malloc_from[GH_NAME_TEXT], malloc_replaced[GH_NAME_TEXT]; /* as in inspect/root.h */

    int pid, parent_pid;
    uint64_t image;                /* counts from 1, and rises when the process runs another program */
    char name[GH_NAME_TEXT];       /* the kernel's short name */
    char command[GH_COMMAND_TEXT]; /* the arguments, joined by spaces */
    char state;                    /* as in ps: R, S, D, T, t */
    bool is_forked;                /* and has not called exec since */
    /* The heap kept changing too fast to be read whole. Its live totals are then unmeasured, and some of its
     * pages may count as other anonymous memory. */
    bool is_unsteady;
    /* The kernel has no pagemap. No reading is deep then, and parts that share a mapping are estimates. */
    bool lacks_pagemap;

    uint64_t unix_ms;      /* the wall clock */
    uint64_t monotonic_ms; /* gh_now_ms of the reader */
    uint64_t uptime_ms;    /* since the process started */
    uint64_t took_us;      /* to collect */
    /* Of the figures that are carried over: 0 if this snapshot read them, unmeasured if none has. */
    uint64_t sites_age_ms, deep_age_ms;

    uint64_t threads_live, threads_seen; /* the program's own, without the library's */
    uint64_t page_bytes;
    uint64_t swap_bytes, pss_bytes;
    uint64_t private_bytes;       /* resident, and mapped by no other process */
    uint64_t fork_shared_bytes;   /* anonymous, and still shared with a parent or a child */
    uint64_t backed_mapped_bytes; /* the length of its mappings of files and shared memory */
    uint64_t busy_ms;             /* on a CPU, and for the first thread also waiting for one */
    uint64_t hugetlb_bytes;       /* reserved huge pages, which the kernel leaves out of RSS */
    struct gh_cgroup cgroup;
    struct gh_rss rss;
    struct gh_heap_snapshot heap;
    struct gh_profile_snapshot profile;
    /* Read with the sites, also without the library. The most resident come first, and the sums last. */
    size_t mapping_row_count;
    struct gh_mapping_row *mapping_rows;
    const struct gh_access_snapshot *access; /* NULL unless the build is instrumented */
    /* The collector leaves these NULL, for whoever reads the blocks. */
    const struct gh_leaks *leaks;
    const struct gh_damage *damage;
    const struct gh_crash *crash; /* NULL unless the library has reported a misuse */
};

/* A site's stack, innermost first, as frames of profile/layout.h. Gives their number. */
size_t gh_snapshot_frames(const struct gh_snapshot *snapshot, uint32_t site_id,
                          uint64_t frames[GH_MAX_FRAMES]);
/* NULL for a frame outside every module. */
const struct gh_module *gh_snapshot_module(const struct gh_snapshot *snapshot, uint64_t frame);

#endif
