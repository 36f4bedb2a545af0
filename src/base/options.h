/* The library's options. One table drives the parser, `help=1` and the manual.
 *
 * They are set once, at start-up, and only read after that. What mallopt can change is copied into the heap's
 * books. */
#ifndef GH_BASE_OPTIONS_H
#define GH_BASE_OPTIONS_H

#include "base/compiler.h"

enum gh_hardening { GH_HARDENING_DEFAULT, GH_HARDENING_STRICT };
enum { GH_OPTION_TEXT = 512 };

#define GH_DEFAULT_SAMPLE_BYTES (512 * GH_KIB)

struct gh_options {
    enum gh_hardening hardening;
    bool huge_pages;          /* default true */
    uint64_t sample_bytes;    /* 0 is off, 1 is every block */
    bool cold;                /* put sampled blocks in mappings of their own; `run --cold` sets it */
    int64_t guard_bytes;      /* 0 is off, 1 is every block; the default depends on other options */
    int64_t guard_max_blocks; /* 0 leaves it to the library */
    bool guard_start;
    bool guard_handler;
    bool guard_is_paced; /* no option: the rate is the default, which also keeps to a share of the time */
    bool report_at_exit;
    bool allow_inspect;
    bool help;
    char profile_memory[GH_OPTION_TEXT];
    char log_path[GH_OPTION_TEXT];

    /* Scudo's */
    int64_t quarantine_size_kb;
    int64_t thread_local_quarantine_size_kb;
    int64_t quarantine_max_chunk_size;
    int64_t release_to_os_interval_ms;
    bool dealloc_type_mismatch;
    bool delete_size_mismatch;
    bool dealloc_align_mismatch;
    bool zero_contents;
    bool pattern_fill_contents;
    bool may_return_null;
    bool guard_enabled;
    int64_t guard_one_in; /* if not 0, it takes the place of guard_bytes, which is then above 1 */

    /* EfficiencySanitizer's */
    int64_t cache_line_size;
    bool record_snapshots;
    int64_t sample_freq;
    int64_t snapshot_step;
    bool names_series; /* no option: one of the three above was set */
    int64_t report_threshold;
};

/* Holds the defaults until gh_options_load has run. */
extern GH_HIDDEN struct gh_options gh_options;

GH_INLINE bool gh_guards_all(void) {
    return gh_options.guard_bytes == 1;
}

/* Applies `scudo_defaults` (may be NULL), then SCUDO_OPTIONS, ESAN_OPTIONS and GLASSHEAP_OPTIONS. A bad
 * option gets one warning and keeps its value. A set-user-id program ignores the environment. Never
 * allocates. */
void gh_options_load(const char *scudo_defaults);

/* A variable of the environment, without getenv, which a host may replace. NULL if it is not set, and in a
 * set-user-id program. */
const char *gh_environment(const char *name);

#endif
