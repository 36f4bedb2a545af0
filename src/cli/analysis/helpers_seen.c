/* Finds allocation helpers by what they do: one line of theirs serves several callers, each with a size of
 * its own. A constructor has many callers and one size, and a buffer's owner many sizes and one caller. */
#include "cli/analysis/owners.h"
#include "cli/common/words.h"

#include <libiberty/hashtab.h>

enum {
    LEAST_CALLERS = 3,
    LEAST_SIZES = 3,   /* each a quarter above the last, and the largest twice the smallest */
    LONGEST_CHAIN = 3, /* of helpers that are only called by one another */
    MOST_STUDIED_SITES = 1024,
    MOST_STUDIED_PROCESSES = 8,
    MOST_HELPERS = 8192, /* each counts twice */
};

/* An identity is a hash of the name above one of the file, and never one of a table's reserved values. */
enum { NAME_SHIFT = 20, FILE_MASK = (1 << NAME_SHIFT) - 1, NO_FILE = 2, ANY_FILE = 3, SOME_FILE = 4 };

/* One stack's use of a chain of functions. */
struct call {
    uint64_t chain, caller; /* hashes */
    double bytes, blocks;
    uint64_t links[LONGEST_CHAIN]; /* their identities, then 0 */
};

struct calls {
    struct call *items;
    size_t count, capacity;
};

static htab_t helpers; /* of identities */
static uint16_t helper_count;
static struct gh_traits remembered[16384];
static uint32_t epoch;

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = gh_spread(hash ^ value);
    return hash ^ hash >> 32;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
    size_t length = text ? strlen(text) : 0;
    for (size_t at = 0; at < length; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, text + at, GH_MIN(sizeof word, length - at));
        hash = mix(hash, word);
    }
    return hash;
}

/* What lasts from one build to the next. Two files may each have a static `add`, and only one be a helper. */
static uint64_t identity(const struct gh_frame *frame) {
    const char *text = frame->function ? frame->function : frame->build_id ? frame->build_id : frame->module;
    uint64_t name = mix_text(frame->function ? 0 : frame->address, text) << NAME_SHIFT;
    uint32_t file = frame->file ? (uint32_t)mix_text(0, lbasename(frame->file)) : 0;
    return name | (frame->file ? (file & FILE_MASK) | SOME_FILE : NO_FILE);
}

static uint64_t with_file(uint64_t its_identity, uint64_t file) {
    return (its_identity & ~(uint64_t)FILE_MASK) | file;
}

/* The name decides alone if either side lacks a file, as one build of a diff may. */
static bool was_seen_helping(const struct gh_frame *frame, uint64_t its_identity) {
    if (!helpers || gh_is_scripted(frame))
        return false;
    return htab_find(helpers, (void *)its_identity) ||
           htab_find(helpers, (void *)with_file(its_identity, frame->file ? NO_FILE : ANY_FILE));
}

bool gh_is_helper(const struct gh_frame *frame) {
    return gh_is_listed_helper(frame) || was_seen_helping(frame, identity(frame));
}

const struct gh_traits *gh_traits_of(const struct gh_frame *frame) {
    /* A recording's frames are an array, and so take the entries in turn. */
    struct gh_traits *traits = &remembered[(uintptr_t)frame / sizeof *frame % GH_COUNT_OF(remembered)];
    if (traits->frame != frame || traits->epoch != epoch) {
        *traits = (struct gh_traits){.frame = frame,
                                     .identity = identity(frame),
                                     .epoch = epoch,
                                     .is_listed = gh_is_listed_helper(frame)};
        traits->is_library = !traits->is_listed && gh_is_library(frame);
        traits->judged_with = UINT16_MAX;
    }
    if (traits->judged_with != helper_count) {
        traits->is_helper = traits->is_listed || was_seen_helping(frame, traits->identity);
        traits->judged_with = helper_count;
    }
    return traits;
}

uint64_t gh_traits_version(void) {
    return ((uint64_t)epoch << 16 | helper_count) + 1;
}

void gh_forget_traits(void) {
    epoch++;
}

static void add_calls(struct calls *calls, const struct gh_view_site *site) {
    struct call call = {.bytes = (double)site->totals.allocated_bytes,
                        .blocks = (double)site->totals.allocated_blocks};
    size_t length = 0;
    for (size_t i = 0; i < site->frame_count && !gh_is_scripted(site->frames[i]); i++) {
        const struct gh_frame *frame = site->frames[i];
        const struct gh_traits *traits = gh_traits_of(frame);
        /* A function that calls itself is not one of its own callers. */
        if (traits->is_listed || traits->identity == call.caller)
            continue;
        call.caller = traits->identity;
        if (length > 0)
            *GH_APPEND(calls->items, calls->count, calls->capacity) = call;
        if (length == LONGEST_CHAIN)
            break;
        call.links[length++] = call.caller;
        call.chain = mix(mix(call.chain, call.caller), frame->line ? frame->line : frame->address);
    }
}

static int by_chain_and_caller(const void *left, const void *right) {
    const struct call *a = left, *b = right;
    return a->chain != b->chain ? (a->chain > b->chain) - (a->chain < b->chain)
                                : (a->caller > b->caller) - (a->caller < b->caller);
}

static int by_size(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* `sizes` has room for one of each call. */
static bool passes_sizes_on(const struct call *calls, size_t count, double *sizes) {
    size_t callers = 0, distinct = 0;
    double bytes = 0, blocks = 0, last = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += calls[i].bytes;
        blocks += calls[i].blocks;
        if (i + 1 == count || calls[i + 1].caller != calls[i].caller) {
            sizes[callers++] = bytes / blocks;
            bytes = blocks = 0;
        }
    }
    qsort(sizes, callers, sizeof *sizes, by_size);
    for (size_t i = 0; i < callers; i++) {
        if (sizes[i] > 1.25 * last) {
            distinct++;
            last = sizes[i];
        }
    }
    return callers >= LEAST_CALLERS && distinct >= LEAST_SIZES && sizes[callers - 1] >= 2 * sizes[0];
}

static void note_helpers(const struct call *call) {
    if (!helpers)
        helpers = htab_create(64, htab_hash_pointer, htab_eq_pointer, NULL);
    for (size_t i = 0; i < LONGEST_CHAIN && call->links[i] && htab_elements(helpers) < MOST_HELPERS; i++) {
        void *key = (void *)call->links[i], *any = (void *)with_file(call->links[i], ANY_FILE);
        *htab_find_slot(helpers, key, INSERT) = key;
        *htab_find_slot(helpers, any, INSERT) = any;
    }
    helper_count = (uint16_t)htab_elements(helpers);
}

/* Picks the sites that have allocated the most, to within a factor of two, without sorting them. */
struct quota {
    size_t by_magnitude[64];
};

static size_t *share_of(struct quota *quota, const struct gh_site *site) {
    return &quota->by_magnitude[__builtin_clzll(site->allocated_bytes | 1)];
}

static void limit(struct quota *quota) {
    size_t room = MOST_STUDIED_SITES;
    for (size_t i = 0; i < GH_COUNT_OF(quota->by_magnitude); i++) {
        quota->by_magnitude[i] = GH_MIN(quota->by_magnitude[i], room);
        room -= quota->by_magnitude[i];
    }
}

static bool takes(struct quota *quota, const struct gh_site *site) {
    size_t *share = share_of(quota, site);
    bool is_taken = *share > 0 && site->allocated_blocks > 0;
    *share -= is_taken;
    return is_taken;
}

/* Frees the calls. */
static void judge(struct calls *calls) {
    if (calls->count == 0)
        return;
    qsort(calls->items, calls->count, sizeof *calls->items, by_chain_and_caller);
    double *sizes = xcalloc(calls->count, sizeof *sizes);
    for (size_t first = 0, end = 0; first < calls->count; first = end) {
        while (end < calls->count && calls->items[end].chain == calls->items[first].chain)
            end++;
        if (passes_sizes_on(&calls->items[first], end - first, sizes))
            note_helpers(&calls->items[first]);
    }
    free(sizes);
    free(calls->items);
}

void gh_study_sites(const struct gh_view_site *sites, size_t count) {
    struct quota quota = {0};
    struct calls calls = {0};
    for (size_t i = 0; i < count; i++)
        *share_of(&quota, &sites[i].totals) += sites[i].totals.allocated_blocks > 0;
    limit(&quota);
    for (size_t i = 0; i < count; i++)
        if (takes(&quota, &sites[i].totals))
            add_calls(&calls, &sites[i]);
    judge(&calls);
}

/* What a site has allocated only grows, so the last moment has all that the others have. */
static void add_process(struct calls *calls, struct gh_recording *recording, uint64_t process_id) {
    const struct gh_recorded_moment *moments = NULL;
    size_t moment_count = gh_recording_moments(recording, process_id, &moments);
    struct gh_snapshot *snapshot =
        moment_count ? gh_recording_load(recording, moments[moment_count - 1].id) : NULL;
    if (!snapshot)
        return;
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    struct quota quota = {0};
    for (size_t id = 0; id < profile->site_count; id++)
        *share_of(&quota, &profile->sites[id]) += profile->sites[id].allocated_blocks > 0;
    limit(&quota);
    for (uint32_t id = 0; id < profile->site_count; id++) {
        if (!takes(&quota, &profile->sites[id]))
            continue;
        struct gh_view_site site = {.totals = profile->sites[id]};
        site.frame_count = gh_recording_stack(recording, process_id, id, &site.frames);
        add_calls(calls, &site);
    }
    gh_recording_free_snapshot(snapshot);
}

static int highest_first(const void *left, const void *right) {
    const struct gh_recorded_process *a = left, *b = right;
    uint64_t a_bytes = gh_or_zero(a->peak_bytes), b_bytes = gh_or_zero(b->peak_bytes);
    return a_bytes != b_bytes ? (a_bytes < b_bytes) - (a_bytes > b_bytes) : (a->id > b->id) - (a->id < b->id);
}

void gh_study_recording(struct gh_recording *recording) {
    gh_forget_traits();
    const struct gh_recorded_process *listed = NULL;
    size_t count = gh_recording_processes(recording, &listed);
    if (count == 0)
        return;
    struct gh_recorded_process *processes = xmemdup(listed, count * sizeof *listed, count * sizeof *listed);
    qsort(processes, count, sizeof *processes, highest_first);
    struct calls calls = {0};
    for (size_t i = 0; i < GH_MIN(count, (size_t)MOST_STUDIED_PROCESSES); i++)
        add_process(&calls, recording, processes[i].id);
    judge(&calls);
    free(processes);
}
