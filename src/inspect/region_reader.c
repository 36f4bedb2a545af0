#include "inspect/region_reader.h"

#include "inspect/mapping_rows.h"

#include <string.h>

enum { ATTEMPTS = 3 };

/* ---- The books ---- */

static bool copy_array(const struct gh_source *source, const struct gh_mapping_array *array,
                       size_t item_bytes, uint64_t most, struct gh_buffer *copy) {
    size_t bytes = array->count <= most ? array->count * item_bytes : 0;
    copy->used_bytes = 0;
    if (bytes == 0)
        return true;
    if (!gh_buffer_resize(copy, bytes))
        return false;
    if (!gh_source_read(source, (uintptr_t)array->items, copy->data, bytes))
        copy->used_bytes = 0;
    return true;
}

/* Leaves them apart and by rising address, whatever the copy held. */
static void tidy_regions(struct gh_buffer *copy) {
    struct gh_region *regions = copy->data;
    size_t kept = 0;
    for (size_t i = 0; i < GH_BUFFER_COUNT(*copy, struct gh_region); i++)
        if (regions[i].start < regions[i].end && regions[i].thinning <= GH_MAX_THINNING &&
            (kept == 0 || regions[i].end <= regions[kept - 1].start))
            regions[kept++] = regions[i];
    copy->used_bytes = kept * sizeof *regions;
    for (size_t i = 0; i < kept / 2; i++) {
        struct gh_region held = regions[i];
        regions[i] = regions[kept - 1 - i];
        regions[kept - 1 - i] = held;
    }
}

static void tidy_totals(struct gh_buffer *copy) {
    struct gh_mapping_site *totals = copy->data;
    size_t kept = 0;
    for (size_t i = 0; i < GH_BUFFER_COUNT(*copy, struct gh_mapping_site); i++)
        if (totals[i].site > (kept ? totals[kept - 1].site : 0) && totals[i].samples > 0)
            totals[kept++] = totals[i];
    copy->used_bytes = kept * sizeof *totals;
}

bool gh_regions_read(struct gh_region_reader *reader, const struct gh_source *source, uintptr_t address,
                     uint64_t generation) {
    struct gh_mapping_books books;
    reader->regions.used_bytes = reader->totals.used_bytes = 0;
    reader->generation = (uint8_t)generation;
    bool has_books = address != 0 && gh_source_read(source, address, &books, sizeof books);
    for (int attempt = 0; has_books && attempt < ATTEMPTS; attempt++) {
        uint64_t version = books.version;
        if (!copy_array(source, &books.regions, sizeof(struct gh_region), GH_MAX_REGIONS, &reader->regions) ||
            !copy_array(source, &books.sites, sizeof(struct gh_mapping_site), GH_MAX_MAPPING_SITES,
                        &reader->totals))
            return false;
        has_books = gh_source_read(source, address, &books, sizeof books);
        if (version % 2 == 0 && books.version == version)
            break;
    }
    tidy_regions(&reader->regions);
    tidy_totals(&reader->totals);
    return true;
}

/* ---- The walk ---- */

struct amount {
    double mapped_bytes, resident_bytes, pss_bytes, inherited_bytes, pieces;
};

/* The kinds of memory that unsampled mappings hide in. */
enum { PRIVATE_POOL, BACKED_POOL, POOL_COUNT };

struct site_sums {
    struct amount seen;
    struct amount inferred[POOL_COUNT]; /* the unsampled mappings that its samples stand for */
};

struct walk {
    struct gh_region_reader *reader;
    struct gh_residency *residency;
    const struct gh_claim *claim, *claims_end;    /* the first that may lie ahead */
    const struct gh_region *region, *regions_end; /* likewise */
    size_t site_count;
    struct amount unnamed[POOL_COUNT], inferred[POOL_COUNT];
    bool has_room;
};

/* A stretch of one mapping that has one owner. */
struct piece {
    uint64_t start, end;
    const struct gh_claim *claim;   /* or NULL */
    const struct gh_region *region; /* or NULL */
    uint64_t joined;                /* the regions after that one which it also covers */
};

static bool fits(const struct gh_region *region, const struct gh_mapping *mapping, const char *name) {
    bool is_backed = mapping->kind == GH_MAPPING_FILE || mapping->kind == GH_MAPPING_SHARED_MEMORY;
    switch (region->backing) {
    case GH_BACKING_PRIVATE:
        return mapping->kind == GH_MAPPING_ANONYMOUS;
    case GH_BACKING_SHARED:
        return mapping->kind == GH_MAPPING_SHARED_MEMORY;
    case GH_BACKING_FILE:
        /* A device's driver may change the offset. */
        return is_backed &&
               (mapping->start - mapping->offset == region->origin || strncmp(name, "/dev/", 5) == 0);
    default:
        return is_backed || mapping->kind == GH_MAPPING_ANONYMOUS;
    }
}

/* NULL if the site is newer than the rest of this reading. */
static struct site_sums *sums_of(const struct walk *walk, uint32_t site) {
    const struct gh_mapping_site *totals = walk->reader->totals.data;
    size_t rank = gh_buffer_rank(&walk->reader->totals, sizeof *totals, site);
    bool is_known = site < walk->site_count && rank > 0 && totals[rank - 1].site == site;
    return is_known ? (struct site_sums *)walk->reader->sums.data + rank - 1 : NULL;
}

/* Arenas come in long rows, and one look at the pages of a row is cheaper than one for each. */
static bool continues(const struct gh_region *region, const struct gh_region *next) {
    return next->start == region->end && next->site == region->site && next->thinning == region->thinning &&
           next->generation == region->generation && next->backing == GH_BACKING_PRIVATE &&
           region->backing == GH_BACKING_PRIVATE;
}

static struct piece piece_at(struct walk *walk, const struct gh_mapping *mapping, uint64_t at) {
    struct piece piece = {at, mapping->end, NULL, NULL, 0};
    while (walk->claim < walk->claims_end && walk->claim->end <= at)
        walk->claim++;
    while (walk->region < walk->regions_end && walk->region->end <= at)
        walk->region++;
    if (mapping->kind == GH_MAPPING_ANONYMOUS && walk->claim < walk->claims_end) {
        piece.claim = walk->claim->start <= at ? walk->claim : NULL;
        piece.end = GH_MIN(piece.end, piece.claim ? walk->claim->end : walk->claim->start);
    }
    if (piece.claim || walk->region == walk->regions_end)
        return piece;
    uint64_t limit = piece.end;
    bool is_in_region = walk->region->start <= at;
    piece.end = GH_MIN(piece.end, is_in_region ? walk->region->end : walk->region->start);
    if (is_in_region && fits(walk->region, mapping, gh_mapping_name(walk->residency->mappings, mapping)) &&
        sums_of(walk, walk->region->site))
        piece.region = walk->region;
    for (const struct gh_region *last = piece.region;
         last && piece.end < limit && last + 1 < walk->regions_end && continues(last, last + 1); last++) {
        piece.end = GH_MIN(limit, last[1].end);
        piece.joined++;
    }
    return piece;
}

static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole) {
    return part >= whole ? amount : (uint64_t)((double)amount * ((double)part / (double)whole));
}

static void add_amount(struct amount *sum, const struct amount *amount, double times) {
    sum->mapped_bytes += amount->mapped_bytes * times;
    sum->resident_bytes += amount->resident_bytes * times;
    sum->pss_bytes += amount->pss_bytes * times;
    sum->inherited_bytes += amount->inherited_bytes * times;
    sum->pieces += amount->pieces * times;
}

static void add_to_site(struct walk *walk, const struct gh_mapping *mapping, const struct piece *piece,
                        uint64_t resident_bytes) {
    const struct gh_region *region = piece->region;
    size_t pool = mapping->kind == GH_MAPPING_ANONYMOUS ? PRIVATE_POOL : BACKED_POOL;
    double bytes = (double)(piece->end - piece->start);
    struct amount amount = {
        .mapped_bytes = bytes,
        .resident_bytes = (double)resident_bytes,
        .pss_bytes = (double)share_of(resident_bytes, mapping->pss_bytes, mapping->resident_bytes),
        .inherited_bytes = region && region->generation != walk->reader->generation ? bytes : 0,
        /* mprotect cuts a mapping into several of the kernel's. */
        .pieces = (double)(piece->joined + (region && piece->start == region->start))};
    if (!region) {
        add_amount(&walk->unnamed[pool], &amount, 1);
        return;
    }
    struct site_sums *sums = sums_of(walk, region->site);
    double others = (double)((1U << region->thinning) - 1);
    add_amount(&sums->seen, &amount, 1);
    add_amount(&sums->inferred[pool], &amount, others);
    add_amount(&walk->inferred[pool], &amount, others);
}

/* Fills the reader's pieces, without the library's own, and a stretch for each. */
static bool cut_and_measure(struct walk *walk, const struct gh_mapping *mapping) {
    struct gh_region_reader *reader = walk->reader;
    reader->pieces.used_bytes = reader->stretches.used_bytes = 0;
    for (uint64_t at = mapping->start; at < mapping->end;) {
        struct piece piece = piece_at(walk, mapping, at);
        at = piece.end;
        if (piece.claim && piece.claim->part != GH_PART_STACKS)
            continue;
        struct piece *kept = gh_buffer_extend(&reader->pieces, sizeof piece);
        struct gh_stretch *stretch = gh_buffer_extend(&reader->stretches, sizeof *stretch);
        if (!kept || !stretch)
            return false;
        *kept = piece;
        *stretch = (struct gh_stretch){.start = piece.start, .end = piece.end};
    }
    if (reader->stretches.used_bytes > 0)
        gh_stretches_measure(&reader->memory, walk->residency, mapping, reader->stretches.data,
                             GH_BUFFER_COUNT(reader->stretches, struct gh_stretch));
    return true;
}

static void walk_mapping(struct walk *walk, const struct gh_mapping *mapping) {
    static const enum gh_part parts[] = {[GH_MAPPING_ANONYMOUS] = GH_PART_OTHER_ANONYMOUS,
                                         [GH_MAPPING_FILE] = GH_PART_FILES,
                                         [GH_MAPPING_SHARED_MEMORY] = GH_PART_SHARED,
                                         [GH_MAPPING_FIRST_STACK] = GH_PART_STACKS};
    if (!cut_and_measure(walk, mapping)) {
        walk->has_room = false;
        return;
    }
    uint64_t left_bytes = mapping->resident_bytes;
    uint64_t written_left_bytes = mapping->kind == GH_MAPPING_FILE ? mapping->anonymous_bytes : 0;
    for (size_t i = 0; i < GH_BUFFER_COUNT(walk->reader->pieces, struct piece); i++) {
        struct piece piece = ((const struct piece *)walk->reader->pieces.data)[i];
        uint64_t bytes = ((const struct gh_stretch *)walk->reader->stretches.data)[i].resident_bytes;
        /* As in gh_split_mappings, a page of a file that was written is anonymous. */
        uint64_t written_bytes = GH_MIN(share_of(written_left_bytes, bytes, left_bytes), bytes);
        written_left_bytes -= written_bytes;
        left_bytes = gh_minus_or_zero(left_bytes, bytes);
        struct gh_share share = {.mapping = mapping,
                                 .address = piece.start,
                                 .pieces = 1 + piece.joined,
                                 .mapped_bytes = piece.end - piece.start - written_bytes,
                                 .resident_bytes = bytes - written_bytes,
                                 .site = piece.region ? piece.region->site : 0,
                                 .part = piece.claim ? GH_PART_STACKS : parts[mapping->kind]};
        if (share.part != GH_PART_STACKS)
            add_to_site(walk, mapping, &piece, bytes);
        walk->has_room &= gh_shares_add(&walk->reader->shares, walk->residency->mappings, share);
        share.part = GH_PART_OTHER_ANONYMOUS;
        share.mapped_bytes = share.resident_bytes = written_bytes;
        if (written_bytes > 0)
            walk->has_room &= gh_shares_add(&walk->reader->shares, walk->residency->mappings, share);
    }
}

/* ---- Sites ---- */

/* The mappings that were not sampled are among those without a site, so they cannot be more than those. */
static double credible_share(const struct amount *inferred, const struct amount *unnamed) {
    double share = 1;
    if (inferred->mapped_bytes > unnamed->mapped_bytes)
        share = unnamed->mapped_bytes / inferred->mapped_bytes;
    if (inferred->resident_bytes * share > unnamed->resident_bytes)
        share = unnamed->resident_bytes / inferred->resident_bytes;
    return share;
}

static uint64_t rounded(double figure) {
    return (uint64_t)(GH_MIN(figure, 1e18) + 0.5);
}

static void charge_site(const struct walk *walk, const struct gh_mapping_site *totals,
                        const struct site_sums *sums, struct gh_site *site) {
    struct amount all = sums->seen;
    for (size_t pool = 0; pool < POOL_COUNT; pool++)
        add_amount(&all, &sums->inferred[pool], credible_share(&walk->inferred[pool], &walk->unnamed[pool]));
    /* Through a function pointer, one stack can reach both malloc and mmap. The larger use gives the kind. */
    site->is_mapping = totals->bytes >= site->allocated_bytes;
    site->resident_bytes = gh_site_held_bytes(site);
    site->pss_bytes = site->is_mapping ? site->resident_bytes + rounded(all.pss_bytes) : GH_UNMEASURED;
    site->resident_bytes += rounded(all.resident_bytes);
    site->live_bytes += rounded(all.mapped_bytes);
    site->live_blocks += rounded(GH_MAX(all.pieces, all.mapped_bytes > 0));
    site->live_samples += rounded(GH_MAX(sums->seen.pieces, all.mapped_bytes > 0));
    site->inherited_bytes += rounded(all.inherited_bytes);
    site->allocated_bytes += totals->bytes;
    site->allocated_blocks += totals->calls;
    site->allocated_samples += totals->samples;
}

/* The split looked at the pages earlier, and a running program has moved on since. */
static void make_parts_of_rows(struct gh_snapshot *snapshot) {
    uint64_t *parts = snapshot->rss.parts;
    parts[GH_PART_STACKS] = parts[GH_PART_FILES] = parts[GH_PART_SHARED] = parts[GH_PART_OTHER_ANONYMOUS] = 0;
    for (size_t i = 0; i < snapshot->mapping_row_count; i++)
        parts[snapshot->mapping_rows[i].part] += snapshot->mapping_rows[i].resident_bytes;
}

bool gh_regions_charge(struct gh_region_reader *reader, const struct gh_buffer *claims,
                       struct gh_residency *residency, struct gh_snapshot *snapshot) {
    const struct gh_mappings *mappings = residency->mappings;
    size_t total_count = GH_BUFFER_COUNT(reader->totals, struct gh_mapping_site);
    struct walk walk = {.reader = reader,
                        .residency = residency,
                        .claim = claims->data,
                        .claims_end = claims->data,
                        .region = reader->regions.data,
                        .regions_end = reader->regions.data,
                        .site_count = snapshot->profile.site_count,
                        .has_room = true};
    if (walk.claim)
        walk.claims_end += GH_BUFFER_COUNT(*claims, struct gh_claim);
    if (walk.region)
        walk.regions_end += GH_BUFFER_COUNT(reader->regions, struct gh_region);
    snapshot->mapping_row_count = reader->shares.used_bytes = 0;
    if (total_count > 0 && !gh_buffer_reset(&reader->sums, total_count * sizeof(struct site_sums)))
        return false;
    for (size_t i = 0; i < gh_mappings_count(mappings); i++) {
        const struct gh_mapping *mapping = (const struct gh_mapping *)mappings->list.data + i;
        if (mapping->kind != GH_MAPPING_SCRATCH)
            walk_mapping(&walk, mapping);
    }
    gh_stretches_end_reading(&reader->memory);
    const struct gh_mapping_site *totals = reader->totals.data;
    for (size_t i = 0; i < total_count && totals[i].site < walk.site_count; i++)
        charge_site(&walk, &totals[i], (const struct site_sums *)reader->sums.data + i,
                    &snapshot->profile.sites[totals[i].site]);
    if (!walk.has_room || !gh_rows_of_shares(&reader->rows, &reader->shares, mappings))
        return false;
    snapshot->mapping_rows = reader->rows.data;
    snapshot->mapping_row_count = GH_BUFFER_COUNT(reader->rows, struct gh_mapping_row);
    make_parts_of_rows(snapshot);
    return true;
}

void gh_region_reader_free(struct gh_region_reader *reader) {
    struct gh_buffer *buffers[] = {&reader->regions,   &reader->totals,      &reader->sums,
                                   &reader->shares,    &reader->rows,        &reader->pieces,
                                   &reader->stretches, &reader->memory.last, &reader->memory.next};
    for (size_t i = 0; i < GH_COUNT_OF(buffers); i++)
        gh_buffer_free(buffers[i]);
}
