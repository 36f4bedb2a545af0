#include "base/option_table.h"

#include "base/options.h"

struct gh_options gh_options = {
    .huge_pages = true,
    .sample_bytes = GH_DEFAULT_SAMPLE_BYTES,
    .guard_bytes = -1,
    .guard_handler = true,
    .release_to_os_interval_ms = 5000,
    .delete_size_mismatch = true,
    .dealloc_align_mismatch = true,
    .may_return_null = true,
    .cache_line_size = 64,
    .record_snapshots = true,
    .sample_freq = 20,
    .snapshot_step = 2,
    .report_threshold = 1024,
};

#define NUMBER(field, kind, lowest, highest, help) \
    {#field, offsetof(struct gh_options, field), GH_OPTION_##kind, lowest, highest, help}
#define OPTION(field, kind, help) NUMBER(field, kind, 0, 0, help)

static const struct gh_option options[] = {
    OPTION(hardening, HARDENING, "default, or strict for more checks at some cost in time and memory."),
    OPTION(huge_pages, BOOL, "Use transparent huge pages where the heap is large and dense."),
    NUMBER(sample_bytes, BYTES, 0, (int64_t)1 << 40,
           "Mean bytes allocated between two samples of the heap profile; 0 is off, 1 is every block."),
    OPTION(cold, BOOL, "Give sampled blocks pages of their own, so that untouched ones can be found."),
    NUMBER(guard_bytes, BYTES, 0, (int64_t)1 << 40,
           "Mean bytes allocated between two guarded blocks; 0 is off, 1 is every block."),
    NUMBER(guard_max_blocks, COUNT, 0, INT32_MAX,
           "The most guarded blocks alive at once; 0 lets the library choose."),
    OPTION(guard_start, BOOL, "Put the start of every guarded block against its guard."),
    OPTION(guard_handler, BOOL, "Report the fault of a guarded block, from a handler for SIGSEGV."),
    OPTION(report_at_exit, BOOL, "Print the memory report when the program exits."),
    OPTION(allow_inspect, BOOL, "Let other processes of the same user read this one where Yama forbids it."),
    OPTION(profile_memory, PATH, "A file, or stderr, that gets one line on resident memory every 100 ms."),
    OPTION(log_path, PATH, "The file that reports and warnings are added to; %p is the process id."),
    OPTION(help, BOOL, "Print this list."),

    NUMBER(quarantine_size_kb, KIB, 0, INT32_MAX, "KiB of freed blocks to hold back from reuse."),
    NUMBER(thread_local_quarantine_size_kb, KIB, 0, INT32_MAX,
           "KiB of freed blocks that each thread holds back besides."),
    NUMBER(quarantine_max_chunk_size, BYTES, 0, INT32_MAX, "The largest block that is held back."),
    NUMBER(release_to_os_interval_ms, MS, INT32_MIN, INT32_MAX,
           "How long free pages may be kept for reuse; a negative value keeps them for ever."),
    OPTION(dealloc_type_mismatch, BOOL, "Stop when a block is freed by another family, as in new and free."),
    OPTION(delete_size_mismatch, BOOL, "Stop when a sized delete or free gives the wrong size."),
    OPTION(dealloc_align_mismatch, BOOL, "Stop when an aligned delete or free gives the wrong alignment."),
    OPTION(zero_contents, BOOL, "Fill each new block with zeros."),
    OPTION(pattern_fill_contents, BOOL, "Fill each new block with a byte that is not zero."),
    OPTION(may_return_null, BOOL, "Return NULL when an allocation fails; 0 stops the program instead."),
    {"GWP_ASAN_Enabled", offsetof(struct gh_options, guard_enabled), GH_OPTION_BOOL, 0, 0,
     "Guard blocks, unless guard_bytes says otherwise."},
    {"GWP_ASAN_SampleRate", offsetof(struct gh_options, guard_one_in), GH_OPTION_COUNT, 0, INT32_MAX,
     "Guard one block in this many, unless guard_bytes is set."},

    NUMBER(cache_line_size, POWER_OF_TWO, 64, 1 << 18, "Bytes in one line of the working set."),
    OPTION(record_snapshots, BOOL, "Sample the working set over time, besides its total."),
    NUMBER(sample_freq, MS, 1, INT32_MAX, "The period of the first working-set series."),
    NUMBER(snapshot_step, COUNT, 1, 8, "Each series has 2 to this power times the period of the one before."),
    NUMBER(report_threshold, COUNT, 0, INT64_MAX, "Accesses that a struct needs to be in the field report."),
};

/* Names from other releases of Scudo. */
static const struct {
    const char *name;
    const char *means;
} aliases[] = {
    {"QuarantineSizeKb", "quarantine_size_kb"},
    {"ThreadLocalQuarantineSizeKb", "thread_local_quarantine_size_kb"},
    {"QuarantineChunksUpToSize", "quarantine_max_chunk_size"},
    {"DeallocationTypeMismatch", "dealloc_type_mismatch"},
    {"DeleteSizeMismatch", "delete_size_mismatch"},
    {"ZeroContents", "zero_contents"},
    {"allocator_may_return_null", "may_return_null"},
    {"allocator_release_to_os_interval_ms", "release_to_os_interval_ms"},
    {"GWP_ASAN_MaxSimultaneousAllocations", "guard_max_blocks"},
    {"GWP_ASAN_InstallSignalHandlers", "guard_handler"},
    {"GWP_ASAN_help", "help"},
};

static const struct {
    const char *pattern; /* a * stands for any text */
    const char *why;
} foreign_options[] = {
    {"GWP_ASAN_InstallForkHandlers", "guarded blocks always work across fork"},
    {"GWP_ASAN_PerfectlyRightAlign", "every block is aligned to 16 bytes, as compilers assume"},
    {"GWP_ASAN_Recoverable", "a program does not go on after the fault of a guarded block"},
    {"allocation_ring_buffer_size",
     "glassheap keeps no ring of past allocations, and samples stacks instead"},
    {"rss_limit_mb", "glassheap does not limit memory, which a cgroup can do"},
    {"hard_rss_limit_mb", "glassheap does not limit memory, which a cgroup can do"},
    {"soft_rss_limit_mb", "glassheap does not limit memory, which a cgroup can do"},
    {"QuarantineSizeMb", "quarantine_size_kb sets the size"},
    {"build_mode", "glassheap prints no summaries for build tools"},
    {"verbosity", "glassheap has one level of detail"},
    {"abort_on_error", "heap misuse always aborts"},
};

const struct gh_option *gh_option_at(size_t index) {
    return index < GH_COUNT_OF(options) ? &options[index] : NULL;
}

static int folded(char c) {
    return c == '-' ? '_' : gh_lower(c);
}

static bool matches(struct gh_text name, const char *pattern) {
    size_t same = 0;
    while (same < name.length && pattern[same] && pattern[same] != '*' &&
           folded(name.start[same]) == folded(pattern[same]))
        same++;
    return pattern[same] == '*' || (same == name.length && !pattern[same]);
}

const struct gh_option *gh_option_named(struct gh_text name) {
    for (size_t i = 0; i < GH_COUNT_OF(aliases); i++)
        if (matches(name, aliases[i].name))
            name = gh_text_of(aliases[i].means);
    for (size_t i = 0; i < GH_COUNT_OF(options); i++)
        if (matches(name, options[i].name))
            return &options[i];
    return NULL;
}

const char *gh_option_why_foreign(struct gh_text name) {
    for (size_t i = 0; i < GH_COUNT_OF(foreign_options); i++)
        if (matches(name, foreign_options[i].pattern))
            return foreign_options[i].why;
    return NULL;
}

enum { LONGEST_COMPARED = 48 };

/* The edits from `typed` to `known`. Letters that were left off its end are half an edit each, so the result
 * counts halves. */
static size_t half_edits(struct gh_text typed, const char *known) {
    size_t row[LONGEST_COMPARED + 1];
    for (size_t i = 0; i <= typed.length; i++)
        row[i] = 2 * i;
    for (; *known; known++) {
        size_t diagonal = row[0];
        row[0] += 2;
        for (size_t i = 1; i <= typed.length; i++) {
            size_t replaced = diagonal + (folded(typed.start[i - 1]) == folded(*known) ? 0 : 2);
            size_t left_out = row[i] + (i == typed.length ? 1 : 2);
            diagonal = row[i];
            row[i] = GH_MIN(replaced, left_out);
            row[i] = GH_MIN(row[i], row[i - 1] + 2);
        }
    }
    return row[typed.length];
}

const struct gh_option *gh_option_nearest(struct gh_text name) {
    if (name.length > LONGEST_COMPARED)
        return NULL;
    const struct gh_option *nearest = NULL;
    size_t fewest = name.length + 1; /* at least half of the name must be right */
    for (size_t i = 0; i < GH_COUNT_OF(options); i++) {
        size_t edits = half_edits(name, options[i].name);
        if (edits < fewest) {
            fewest = edits;
            nearest = &options[i];
        }
    }
    return nearest;
}

void gh_option_print_value(struct gh_printer *printer, const struct gh_option *option) {
    const void *field = (const char *)&gh_options + option->offset;
    if (option->kind == GH_OPTION_BOOL)
        gh_print(printer, "%d", *(const bool *)field);
    else if (option->kind == GH_OPTION_HARDENING)
        gh_print(printer, "%s", gh_options.hardening == GH_HARDENING_STRICT ? "strict" : "default");
    else if (option->kind == GH_OPTION_PATH)
        gh_print_text(printer, field, gh_text_of(field).length);
    else if (field == &gh_options.guard_bytes) /* negative until the other options have settled it */
        gh_print(printer, "%ld", GH_MAX(gh_options.guard_bytes, (int64_t)0));
    else
        gh_print(printer, "%ld", *(const int64_t *)field);
}

void gh_option_print_help(struct gh_printer *printer) {
    gh_print(printer,
             "glassheap " GH_VERSION ": the options and their present values. Set them as name=value, "
             "separated by colons,\ncommas or spaces, in GLASSHEAP_OPTIONS (or SCUDO_OPTIONS, or "
             "ESAN_OPTIONS).\n\n");
    for (size_t i = 0; i < GH_COUNT_OF(options); i++) {
        gh_print(printer, "  %s=", options[i].name);
        gh_option_print_value(printer, &options[i]);
        gh_print(printer, "\n      %s\n", options[i].help);
    }
}
