#include "inspect/mapping_rows.h"

#include "base/print.h"

#include <string.h>

enum { ROWS_OF_SITES = 64, ROWS_OF_A_PART = 12 };
_Static_assert(ROWS_OF_SITES + (ROWS_OF_A_PART + 1) * GH_PART_COUNT <= GH_MAX_MAPPING_ROWS, "");

static const char *name_of(const struct gh_share *share, const struct gh_mappings *mappings) {
    bool is_thread_stack = share->part == GH_PART_STACKS && share->mapping->kind != GH_MAPPING_FIRST_STACK;
    return is_thread_stack ? "[thread stacks]" : gh_mapping_name(mappings, share->mapping);
}

static void add_to(struct gh_share *sum, const struct gh_share *share) {
    sum->address = GH_MIN(sum->address, share->address);
    sum->pieces += share->pieces;
    sum->mapped_bytes += share->mapped_bytes;
    sum->resident_bytes += share->resident_bytes;
}

/* Shares of one part, site and name make one row. With neither site nor name, each mapping has its own. */
bool gh_shares_add(struct gh_buffer *shares, const struct gh_mappings *mappings, struct gh_share share) {
    const char *name = name_of(&share, mappings);
    share.key = name[0] || share.site ? (uint64_t)share.site << 8 : share.mapping->start << 8 | 0x80;
    share.key = gh_spread(share.key | share.part);
    for (; *name; name++)
        share.key = (share.key ^ (unsigned char)*name) * 0x100000001b3U;
    size_t count = GH_BUFFER_COUNT(*shares, struct gh_share);
    struct gh_share *last = count ? (struct gh_share *)shares->data + count - 1 : NULL;
    if (last && last->key == share.key) {
        add_to(last, &share);
        return true;
    }
    last = gh_buffer_extend(shares, sizeof share);
    if (last)
        *last = share;
    return last != NULL;
}

/* Leaves the most resident first, and among the untouched the longest. */
static void merge_and_rank(struct gh_buffer *shares) {
    struct gh_share *list = shares->data;
    size_t kept = 0;
    gh_buffer_sort(shares, sizeof *list);
    for (size_t i = 0; i < GH_BUFFER_COUNT(*shares, struct gh_share); i++) {
        if (kept > 0 && list[kept - 1].key == list[i].key)
            add_to(&list[kept - 1], &list[i]);
        else
            list[kept++] = list[i];
    }
    shares->used_bytes = kept * sizeof *list;
    for (size_t i = 0; i < kept; i++)
        list[i].key = list[i].resident_bytes ? INT64_MAX - list[i].resident_bytes : ~list[i].mapped_bytes;
    gh_buffer_sort(shares, sizeof *list);
}

/* The end of a path says most. */
static void set_name(struct gh_mapping_row *row, const char *before, const char *name, const char *after) {
    size_t length = strlen(name), room = sizeof row->name - sizeof "..." - strlen(before) - strlen(after);
    gh_format(row->name, sizeof row->name, "%s%s%s%s", before, length > room ? "..." : "",
              name + gh_minus_or_zero(length, room), after);
}

static bool add_row(struct gh_buffer *rows, const struct gh_share *share,
                    const struct gh_mappings *mappings) {
    struct gh_mapping_row *row = gh_buffer_extend(rows, sizeof *row);
    if (!row)
        return false;
    *row = (struct gh_mapping_row){.part = share->part,
                                   .site_id = share->site ? share->site : GH_UNMEASURED,
                                   .address = share->mapping ? share->address : GH_UNMEASURED,
                                   .pieces = share->pieces,
                                   .mapped_bytes = share->mapped_bytes,
                                   .resident_bytes = share->resident_bytes};
    const char *name = share->mapping ? name_of(share, mappings) : GH_OTHER_MAPPINGS;
    /* That is where a file's zeroed globals are. */
    const struct gh_mapping *below =
        name[0] || share->site ? NULL : gh_mapping_at(mappings, share->address - 1);
    if (below && below->kind == GH_MAPPING_FILE && below->writable && !below->shared)
        set_name(row, "[anonymous, after ", gh_mapping_name(mappings, below), "]");
    else
        set_name(row, "", name[0] ? name : GH_ANONYMOUS_MAPPING, "");
    return true;
}

bool gh_rows_of_shares(struct gh_buffer *rows, struct gh_buffer *shares, const struct gh_mappings *mappings) {
    merge_and_rank(shares);
    struct gh_share *list = shares->data, *others[GH_PART_COUNT] = {0};
    size_t of_sites = 0, of_part[GH_PART_COUNT] = {0};
    bool has_room = true;
    rows->used_bytes = 0;
    for (size_t i = 0; i < GH_BUFFER_COUNT(*shares, struct gh_share); i++) {
        struct gh_share *share = &list[i];
        if (!share->site && share->resident_bytes == 0)
            continue;
        if (share->site ? of_sites++ < ROWS_OF_SITES : of_part[share->part]++ < ROWS_OF_A_PART)
            has_room &= add_row(rows, share, mappings);
        else if (others[share->part])
            add_to(others[share->part], share);
        else
            others[share->part] = share;
    }
    for (size_t part = 0; part < GH_PART_COUNT; part++) {
        if (!others[part])
            continue;
        others[part]->site = 0;
        others[part]->mapping = NULL;
        has_room &= add_row(rows, others[part], mappings);
    }
    return has_room;
}
