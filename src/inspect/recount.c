#include "inspect/recount.h"

#include "base/sys.h"
#include "inspect/page_counts.h"
#include "inspect/snapshot.h"

#include <string.h>

/* Past this, smaps is the faster. */
enum { MOST_LOOKUPS = 2048 };

struct recount {
    const struct gh_mappings *exact;
    struct gh_page_counter counter;
    bool has_witness;
    uint64_t doubtful_bytes; /* shared pages that have come or gone, each with 2 owners or any more */
};

void gh_recount_keep(struct gh_mappings *exact, const struct gh_mappings *mappings) {
    bool is_of_use = gh_mappings_count(mappings) != 0 &&
                     mappings->fork_shared_bytes + mappings->swap_bytes + mappings->hugetlb_bytes == 0;
    if (is_of_use && gh_buffer_resize(&exact->list, mappings->list.used_bytes))
        memcpy(exact->list.data, mappings->list.data, mappings->list.used_bytes);
    else
        gh_buffer_free(&exact->list);
}

static const struct gh_mapping *find_earlier(const struct gh_mappings *exact,
                                             const struct gh_mapping *mapping) {
    static const struct gh_mapping none;
    const struct gh_mapping *other = gh_mapping_at(exact, mapping->start);
    bool is_same = other && other->start == mapping->start && other->end == mapping->end &&
                   other->offset == mapping->offset && other->device == mapping->device &&
                   other->inode == mapping->inode && other->writable == mapping->writable &&
                   other->shared == mapping->shared;
    return is_same ? other : &none;
}

static void carry_over(struct gh_mapping *mapping, const struct gh_mapping *earlier) {
    mapping->resident_bytes = earlier->resident_bytes;
    mapping->anonymous_bytes = earlier->anonymous_bytes;
    mapping->pss_bytes = earlier->pss_bytes;
    mapping->private_bytes = earlier->private_bytes;
    mapping->shared_bytes = earlier->shared_bytes;
    mapping->huge_bytes = earlier->huge_bytes;
}

static bool recount_file(struct recount *recount, struct gh_mapping *mapping) {
    const struct gh_mapping *earlier = find_earlier(recount->exact, mapping);
    recount->doubtful_bytes -= earlier->shared_bytes;
    /* Nobody writes to what the loader has relocated and sealed, so any fork that lives shares it. */
    bool is_witness = !recount->has_witness && !mapping->writable && earlier->anonymous_bytes != 0;
    /* A write makes a page anonymous, and changes no size. */
    bool may_be_unchanged = earlier->end != 0 && !is_witness && (!mapping->writable || mapping->shared);
    struct gh_mapping glimpse = *mapping;
    if (earlier->is_device ||
        (may_be_unchanged && gh_count_mapping(&recount->counter, &glimpse, false) == 0 &&
         glimpse.resident_bytes == earlier->resident_bytes && glimpse.huge_bytes == earlier->huge_bytes)) {
        carry_over(mapping, earlier);
        return true;
    }
    if (gh_count_mapping(&recount->counter, mapping, true) != 0)
        return false;
    mapping->pss_bytes = gh_pss_like(mapping, earlier);
    recount->doubtful_bytes += GH_MAX(mapping->shared_bytes, earlier->shared_bytes) -
                               GH_MIN(mapping->shared_bytes, earlier->shared_bytes);
    recount->has_witness |= is_witness && mapping->anonymous_bytes != 0;
    bool may_be_hugetlb = mapping->huge_bytes != 0 && earlier->resident_bytes == 0;
    /* Pagemap does not show the swap of shared memory. */
    bool may_be_swapped = mapping->shared && mapping->resident_bytes < earlier->resident_bytes;
    return !may_be_hugetlb && !may_be_swapped;
}

static bool recount_mapping(struct recount *recount, struct gh_mapping *mapping) {
    if (mapping->kind != GH_MAPPING_ANONYMOUS && mapping->kind != GH_MAPPING_FIRST_STACK)
        return recount_file(recount, mapping);
    if (gh_count_mapping(&recount->counter, mapping, false) != 0)
        return false;
    mapping->anonymous_bytes = mapping->private_bytes = mapping->pss_bytes = mapping->resident_bytes;
    return true;
}

bool gh_recount(struct gh_mappings *mappings, const struct gh_mappings *exact, const struct gh_source *source,
                struct gh_lines *lines) {
    if (gh_mappings_count(exact) == 0 || gh_mappings_read(mappings, source, lines, false) != 0)
        return false;
    struct recount recount = {
        .exact = exact,
        .counter = {.pagemap = source->open(source, "pagemap"), .room = lines, .lookups_left = MOST_LOOKUPS}};
    if (recount.counter.pagemap < 0)
        return false;
    /* Until they are found again: where a file was mapped twice, they are now the other mapping's alone. */
    for (size_t i = 0; i < gh_mappings_count(exact); i++)
        recount.doubtful_bytes += ((const struct gh_mapping *)exact->list.data)[i].shared_bytes;
    struct gh_mapping *list = mappings->list.data;
    bool is_sure = gh_mappings_count(mappings) != 0;
    recount.counter.last_end = is_sure ? list[gh_mappings_count(mappings) - 1].end : 0;
    for (size_t i = 0; is_sure && i < gh_mappings_count(mappings); i++)
        is_sure =
            recount_mapping(&recount, &list[i]) && list[i].swap_bytes == 0 && !recount.counter.has_met_kin;
    GH_SYSCALL(SYS_close, recount.counter.pagemap);
    gh_mappings_conclude(mappings, source, lines);
    return is_sure && recount.has_witness && recount.doubtful_bytes / 2 <= mappings->pss_bytes / 100;
}
