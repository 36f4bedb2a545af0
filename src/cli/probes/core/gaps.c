/* What a core lacks.
 *
 * The kernel has a segment for every mapping, but an empty one both for memory that was never written and for
 * memory under MADV_DONTDUMP. gcore has no segment at all for what it leaves out, and zeroes for what it
 * failed to read. The library notes the advice that causes these, which tells them apart. */
#include "cli/probes/core/state.h"

#include "base/search.h"
#include "base/sys.h"
#include "inspect/parts.h"

/* gcore copies this much at a time, and gives up on a mapping at the first copy that fails. */
enum { GCORE_STEP_BYTES = 1 << 20 };

static const struct {
    const char *name, *reason;
} causes[GH_GAP_CAUSE_COUNT] = {
    [GH_GAP_TRUNCATED] = {"truncated", "the core is truncated; raise `ulimit -c` or systemd-coredump's "
                                       "ProcessSizeMax and ExternalSizeMax, and check the disk"},
    [GH_GAP_FILTERED] = {"filtered", "coredump_filter left it out; write 0x3f to /proc/PID/coredump_filter "
                                     "before the next core"},
    [GH_GAP_EXCLUDED] = {"excluded", "the program kept it out of cores with MADV_DONTDUMP; read the running "
                                     "process instead"},
    [GH_GAP_ABANDONED] = {"abandoned",
                          "gcore stops at a guard marker; use a core from the kernel, or read the "
                          "running process"},
};

const char *gh_gap_reason(enum gh_gap_cause cause) {
    return causes[cause].reason;
}

const char *gh_gap_name(enum gh_gap_cause cause) {
    return causes[cause].name;
}

const struct gh_core_gap *gh_core_gap_from(const struct gh_core_facts *facts, uint64_t address) {
    size_t rank = GH_RANK(facts->gaps, facts->gap_count, end, address);
    return rank < facts->gap_count ? &facts->gaps[rank] : NULL;
}

static void add_gap(struct gh_core *core, uint64_t start, uint64_t end, enum gh_gap_cause cause) {
    if (start < end)
        *GH_APPEND(core->facts.gaps, core->facts.gap_count, core->gap_capacity) =
            (struct gh_core_gap){start, end, cause};
}

/* Of two for the same bytes, the more particular cause comes first. */
static int by_start(const void *left, const void *right) {
    const struct gh_core_gap *a = left, *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (int)b->cause - (int)a->cause;
}

static void settle(struct gh_core_facts *facts) {
    size_t kept = 0;
    if (facts->gap_count > 0)
        qsort(facts->gaps, facts->gap_count, sizeof *facts->gaps, by_start);
    for (size_t i = 0; i < facts->gap_count; i++) {
        struct gh_core_gap gap = facts->gaps[i], *last = kept > 0 ? &facts->gaps[kept - 1] : NULL;
        gap.start = last ? GH_MAX(gap.start, last->end) : gap.start;
        if (gap.start < gap.end && last && last->end == gap.start && last->cause == gap.cause)
            last->end = gap.end;
        else if (gap.start < gap.end)
            facts->gaps[kept++] = gap;
    }
    facts->gap_count = kept;
}

/* ---- What the core shows ---- */

/* gcore does not say whether a mapping that it left out was writable. Locales and the like are not. */
static bool is_of_the_system(const char *path) {
    static const char *const folders[] = {"/usr/", "/lib/", "/lib64/", "/etc/", "/nix/store/", "/gnu/store/"};
    for (size_t i = 0; i < GH_COUNT_OF(folders); i++)
        if (strncmp(path, folders[i], strlen(folders[i])) == 0)
            return true;
    return false;
}

/* Every process has written to its stack. */
static bool lacks_private_memory(const struct gh_core *core) {
    const struct gh_core_segment *stack = gh_core_segment_at(core, core->first_stack);
    return core->first_stack != 0 && (!stack || stack->dumped_bytes == 0);
}

/* For a segment of which some is not dumped. The kernel does not say whether a mapping is shared, but no
 * loaded file's is. */
static bool may_have_been_written(const struct gh_core *core, const struct gh_core_segment *segment) {
    const struct gh_core_file *file = segment->file ? &core->files[segment->file - 1] : NULL;
    if (segment->is_omitted && file)
        return !file->is_loaded && !is_of_the_system(file->path);
    return segment->flags & PF_W && (file ? !file->is_loaded : !core->lists_files);
}

/* Only where the process had memory, as far as gcore lets that be known. */
static void add_omitted(struct gh_core *core, uint64_t start, uint64_t end, enum gh_gap_cause cause) {
    for (size_t i = 0; i < core->segment_count && start < end; i++) {
        const struct gh_core_segment *segment = &core->segments[i];
        if (segment->end <= start)
            continue;
        if (core->facts.is_from_gcore)
            add_gap(core, start, GH_MIN(end, segment->start), cause);
        if (segment->flags & PF_W || (segment->is_omitted && !(segment->flags & PF_X)))
            add_gap(core, GH_MAX(start, segment->start + segment->dumped_bytes), GH_MIN(end, segment->end),
                    cause);
        start = segment->end;
    }
    if (core->facts.is_from_gcore)
        add_gap(core, start, end, cause);
}

void gh_core_find_plain_gaps(struct gh_core *core) {
    bool is_filtered = core->lacks_private_memory = lacks_private_memory(core);
    for (const struct gh_core_segment *segment = core->segments;
         segment < core->segments + core->segment_count; segment++) {
        uint64_t dumped_end = segment->start + segment->dumped_bytes;
        /* A block that the program has protected may hold pointers too. */
        if (segment->flags & PF_W || !segment->file)
            add_gap(core, segment->start + gh_minus_or_zero(core->bytes, segment->offset), dumped_end,
                    GH_GAP_TRUNCATED);
        if (may_have_been_written(core, segment) || (is_filtered && segment->flags & PF_W))
            add_gap(core, dumped_end, segment->end, GH_GAP_FILTERED);
    }
    if (is_filtered && core->facts.is_from_gcore) {
        uint64_t page = gh_align_down(core->first_stack, gh_page_bytes());
        add_gap(core, page, page + gh_page_bytes(), GH_GAP_FILTERED);
    }
    settle(&core->facts);
}

/* ---- What gcore gave up on ---- */

struct suspicion {
    uint64_t *lowest; /* by segment: the zeroes at its end are a gap if they reach down to this address */
    uint8_t *room;
};

static bool is_empty(const struct gh_core *core, const struct gh_core_segment *segment, uint64_t at,
                     uint8_t *room) {
    size_t bytes = GH_MIN(segment->dumped_bytes - at, (uint64_t)GCORE_STEP_BYTES);
    return gh_core_pread(core, segment->offset + at, room, bytes) && room[0] == 0 &&
           memcmp(room, room + 1, bytes - 1) == 0;
}

/* gcore may have failed anywhere in the range. */
static void suspect(const struct gh_core *core, struct suspicion *suspicion, uint64_t start, uint64_t end) {
    struct gh_buffer list = {.data = core->segments,
                             .used_bytes = core->segment_count * sizeof *core->segments};
    size_t rank = gh_buffer_rank(&list, sizeof *core->segments, start);
    for (size_t i = rank > 0 ? rank - 1 : 0; i < core->segment_count && core->segments[i].start < end; i++)
        if (core->segments[i].end > start && core->segments[i].flags & PF_W)
            suspicion->lowest[i] = GH_MAX(suspicion->lowest[i], GH_MIN(end, core->segments[i].end) - 1);
}

static void suspect_heap(const struct gh_core *core, struct suspicion *suspicion,
                         const struct gh_root *root) {
    struct gh_heap_reader heap = {.source = &core->source, .address = (uintptr_t)root->heap};
    struct gh_buffer claims = {0};
    if (gh_heap_read_lists(&heap) == GH_INSPECT_OK && *(const uint8_t *)&heap.books.has_markers &&
        gh_claim_heap(&claims, &heap))
        for (const struct gh_claim *claim = claims.data;
             claim && claim < (const struct gh_claim *)claims.data + GH_BUFFER_COUNT(claims, struct gh_claim);
             claim++)
            if (claim->part == GH_PART_HEAP_LIVE)
                suspect(core, suspicion, claim->start, claim->end);
    gh_buffer_free(&claims);
    gh_heap_reader_free(&heap);
}

/* `root` may be NULL. From 2.42, glibc has a marker at the bottom of each thread's stack. */
static void find_abandoned(struct gh_core *core, const struct gh_root *root,
                           const struct gh_advised *marked) {
    struct suspicion suspicion = {xcalloc(core->segment_count, sizeof(uint64_t)), xmalloc(GCORE_STEP_BYTES)};
    for (size_t i = 0; i < core->facts.thread_count; i++)
        suspect(core, &suspicion, core->facts.threads[i].stack_pointer,
                core->facts.threads[i].stack_pointer + 1);
    if (marked->start < marked->end)
        suspect(core, &suspicion, marked->start, marked->end);
    if (root)
        suspect_heap(core, &suspicion, root);
    for (size_t i = 0; i < core->segment_count; i++) {
        const struct gh_core_segment *segment = &core->segments[i];
        uint64_t at = gh_align_up(segment->dumped_bytes, GCORE_STEP_BYTES);
        while (suspicion.lowest[i] && at > 0 &&
               is_empty(core, segment, at - GCORE_STEP_BYTES, suspicion.room))
            at -= GCORE_STEP_BYTES;
        if (suspicion.lowest[i] >= segment->start + at)
            add_gap(core, segment->start + at, segment->start + segment->dumped_bytes, GH_GAP_ABANDONED);
    }
    free(suspicion.lowest);
    free(suspicion.room);
}

void gh_core_find_hidden_gaps(struct gh_core *core) {
    const struct gh_source *source = &core->source;
    struct gh_root root;
    struct gh_mapping_books books;
    struct gh_advice_books advice;
    bool has_root = core->facts.root_address && !core->has_other_layout &&
                    gh_source_read(source, core->facts.root_address, &root, sizeof root);
    if (!has_root || !gh_source_read(source, (uintptr_t)root.mappings, &books, sizeof books) ||
        !books.advice || !gh_source_read(source, (uintptr_t)books.advice, &advice, sizeof advice))
        advice = (struct gh_advice_books){0};
    if (core->facts.is_from_gcore)
        find_abandoned(core, has_root ? &root : NULL, &advice.marked);
    for (size_t i = 0; i < GH_COUNT_OF(advice.undumped); i++)
        if (advice.undumped[i].start != 0)
            add_omitted(core, advice.undumped[i].start, advice.undumped[i].end, GH_GAP_EXCLUDED);
    if (advice.more_undumped.start != 0)
        add_omitted(core, advice.more_undumped.start, advice.more_undumped.end, GH_GAP_EXCLUDED);
    settle(&core->facts);
}
