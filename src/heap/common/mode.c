#include "heap/common/mode.h"

#include "base/options.h"

struct gh_mode gh_mode;

/* Two threads may change the mode at once, so it looks again after it has written. */
static void derive(void (*write)(void)) {
    static uint32_t changes;
    for (uint32_t seen = __atomic_add_fetch(&changes, 1, __ATOMIC_SEQ_CST), before = seen - 1; seen != before;
         seen = __atomic_add_fetch(&changes, 0, __ATOMIC_SEQ_CST)) {
        before = seen;
        write();
    }
}

static void write_gates(void) {
    bool open = !GH_LOAD(gh_mode.paused);
    bool plain = open && !GH_LOAD(gh_mode.observed) && GH_LOAD(gh_mode.fill) == GH_FILL_NONE;
    GH_PUBLISH(gh_mode.plain, plain);
    GH_PUBLISH(gh_mode.fast_end, open ? GH_ACQUIRE(gh_mode.covered_end) : 0);
    GH_PUBLISH(gh_mode.fast_below_bytes,
               plain && !gh_mode.strict ? GH_FAST_SLOT_BYTES - GH_CANARY_BYTES + 1 : 0);
}

static void write_bin_offsets(void) {
    for (size_t step = 0, bytes = 0; step < GH_FAST_STEPS; step++, bytes += GH_MIN_ALIGNMENT)
        GH_POKE(gh_mode.bin_offsets[step], gh_bin_offset(gh_serving_class(gh_class_of_size(bytes), bytes)));
}

void gh_mode_set_coarse(bool coarse) {
    GH_STORE(gh_mode.coarse, coarse);
    derive(write_bin_offsets);
}

void gh_mode_start(void) {
    gh_mode_set_coarse(false);
    GH_STORE(gh_mode.strict, gh_options.hardening == GH_HARDENING_STRICT);
    gh_heap_books.canary_bytes = gh_mode.strict ? 2 * GH_CANARY_BYTES : GH_CANARY_BYTES;
    gh_mode.quarantine =
        gh_mode.strict ||
        (gh_options.quarantine_max_chunk_size > 0 &&
         (gh_options.quarantine_size_kb > 0 || gh_options.thread_local_quarantine_size_kb > 0));
    if (gh_options.zero_contents)
        gh_mode_set_fill(GH_FILL_ZERO);
    else
        gh_mode_set_fill(gh_options.pattern_fill_contents ? GH_FILL_PATTERN : GH_FILL_NONE);
}

void gh_mode_set_covered_end(uintptr_t end) {
    GH_PUBLISH(gh_mode.covered_end, end);
    derive(write_gates);
}

void gh_mode_set_fill(enum gh_fill fill) {
    GH_STORE(gh_mode.fill, fill);
    derive(write_gates);
}

void gh_mode_set_paused(bool paused) {
    GH_STORE(gh_mode.paused, paused);
    derive(write_gates);
}

void gh_mode_set_observed(void) {
    GH_STORE(gh_mode.observed, true);
    derive(write_gates);
}
