/* Adds the lost blocks up: by site where samples tell it, and otherwise by size and type. */
#include "cli/probes/graph/result.h"

#include "cli/common/memory.h"

enum { MOST_GROUPS = 1000, MOST_TALLIES = 1 << 17 };

/* The lost blocks of one size and type that one site's samples are, or that are not sampled. */
struct tally {
    struct gh_lost_group group;
    uint16_t type;
    double weight;
    size_t next; /* 1 + the index of another of that size and type */
};

struct tallies {
    struct tally *items;
    size_t count, capacity;
    struct gh_number_map kinds;   /* a size and a type, to 1 + the index of the tally without a site */
    struct gh_number_map sampled; /* that index and a site, likewise */
};

static size_t add_tally(struct tallies *tallies, uint64_t size_bytes, uint16_t type, uint64_t site_id) {
    *GH_APPEND(tallies->items, tallies->count, tallies->capacity) =
        (struct tally){.group = {.site_id = site_id, .block_bytes = size_bytes}, .type = type};
    return tallies->count;
}

static struct tally *tally_of(struct tallies *tallies, uint64_t size_bytes, uint16_t type,
                              const struct gh_listed_sample *sample) {
    uint64_t key = (size_bytes + 1) << 16 | type;
    size_t plain = gh_number_of(&tallies->kinds, key);
    if (!plain && tallies->kinds.count >= MOST_TALLIES) {
        key = 1;
        size_bytes = GH_UNMEASURED;
        type = 0;
        plain = gh_number_of(&tallies->kinds, key);
    }
    if (!plain)
        plain = *gh_number_at(&tallies->kinds, key) = add_tally(tallies, size_bytes, type, GH_UNMEASURED);
    if (!sample)
        return &tallies->items[plain - 1];
    uint64_t *own = gh_number_at(&tallies->sampled, plain << 32 | sample->site_id);
    if (!*own) {
        *own = add_tally(tallies, size_bytes, type, sample->site_id);
        tallies->items[*own - 1].next = tallies->items[plain - 1].next;
        tallies->items[plain - 1].next = *own;
    }
    tallies->items[*own - 1].weight += (double)sample->weight;
    return &tallies->items[*own - 1];
}

static void charge_sites(struct gh_scan *scan, const struct tallies *tallies) {
    for (const struct tally *plain = tallies->items; plain && plain < tallies->items + tallies->count;
         plain++) {
        uint64_t samples = 0;
        double weight = 0;
        if (gh_is_measured(plain->group.site_id))
            continue;
        for (size_t at = plain->next; at; at = tallies->items[at - 1].next) {
            samples += tallies->items[at - 1].group.blocks;
            weight += tallies->items[at - 1].weight;
        }
        double scale = samples >= GH_TELLING_SAMPLES && weight > 0
                           ? (double)(samples + plain->group.blocks) / weight
                           : 1;
        for (size_t at = plain->next; at; at = tallies->items[at - 1].next) {
            const struct tally *sampled = &tallies->items[at - 1];
            struct gh_scanned_site *site = gh_scan_site(scan, (uint32_t)sampled->group.site_id);
            double blocks = sampled->weight * scale;
            double bytes = blocks * (double)sampled->group.bytes / (double)sampled->group.blocks;
            site->lost_blocks = GH_MIN(site->lost_blocks + gh_whole_number(blocks), scan->leaks.lost_blocks);
            site->lost_bytes = GH_MIN(site->lost_bytes + gh_whole_number(bytes), scan->leaks.lost_bytes);
        }
    }
}

static void merge(struct gh_lost_group *into, struct gh_lost_group *from) {
    into->block_bytes = into->block_bytes == from->block_bytes ? into->block_bytes : GH_UNMEASURED;
    into->bytes += from->bytes;
    into->blocks += from->blocks;
    into->dropped_bytes += from->dropped_bytes;
    into->dropped_blocks += from->dropped_blocks;
    from->blocks = 0;
}

/* The blocks that were not sampled join the site that most samples of their size and type are from. Where no
 * site has nine tenths, they stay without one: the sites' own rows then have the estimates. */
static void join_sites(struct tallies *tallies) {
    for (size_t i = 0; i < tallies->count; i++) {
        struct tally *plain = &tallies->items[i], *most = NULL;
        double weight = 0;
        if (gh_is_measured(plain->group.site_id) || plain->group.blocks == 0)
            continue;
        for (size_t at = plain->next; at; at = tallies->items[at - 1].next) {
            struct tally *sampled = &tallies->items[at - 1];
            weight += sampled->weight;
            most = most && most->weight >= sampled->weight ? most : sampled;
        }
        if (most && most->weight >= 0.9 * weight)
            merge(&most->group, &plain->group);
    }
    struct gh_number_map sites = {0};
    for (size_t i = 0; i < tallies->count; i++) {
        struct tally *tally = &tallies->items[i];
        if (!gh_is_measured(tally->group.site_id))
            continue;
        uint64_t *first = gh_number_at(&sites, (tally->group.site_id + 1) << 16 | tally->type);
        if (*first)
            merge(&tallies->items[*first - 1].group, &tally->group);
        else
            *first = i + 1;
    }
    free(sites.entries);
}

static int by_bytes(const void *left, const void *right) {
    const struct gh_lost_group *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->blocks < b->blocks) - (a->blocks > b->blocks);
}

static void list_groups(struct gh_leaks *leaks, struct tallies *tallies, const char **classes) {
    leaks->groups = xcalloc(tallies->count + 1, sizeof *leaks->groups);
    for (size_t i = 0; i < tallies->count; i++) {
        tallies->items[i].group.type = classes[tallies->items[i].type];
        if (tallies->items[i].group.blocks > 0)
            leaks->groups[leaks->group_count++] = tallies->items[i].group;
    }
    qsort(leaks->groups, leaks->group_count, sizeof *leaks->groups, by_bytes);
    while (leaks->group_count > MOST_GROUPS) {
        struct gh_lost_group *rest = &leaks->groups[MOST_GROUPS - 1];
        merge(rest, &leaks->groups[--leaks->group_count]);
        rest->site_id = GH_UNMEASURED;
        rest->type = NULL;
    }
    qsort(leaks->groups, leaks->group_count, sizeof *leaks->groups, by_bytes);
}

void gh_sum_lost(struct gh_scan *scan, const struct gh_findings_source *from) {
    struct gh_leaks *leaks = &scan->leaks;
    const struct gh_dominators *found = from->dominators;
    struct tallies tallies = {0};
    for (struct gh_block_walk walk = {0}; gh_walk_on(from->graph->list, &walk);) {
        uint64_t bytes = walk.block.size_bytes;
        if (gh_bits_has(&found->reached, walk.node)) {
            leaks->reachable_bytes += bytes;
            leaks->reachable_blocks++;
            if (found->places[walk.node] >= found->first_doubtful_place)
                leaks->dead_stack_bytes += bytes;
            else if (found->firm.words && !gh_bits_has(&found->firm, walk.node))
                leaks->interior_bytes += bytes;
            continue;
        }
        const struct gh_listed_sample *sample = gh_walk_sample(from->graph->list, &walk);
        uint16_t type = from->graph->block_types[walk.node];
        struct gh_lost_group *group =
            &tally_of(&tallies, bytes, from->classes[type] ? type : 0, sample)->group;
        bool is_dropped = !gh_bits_has(&found->hanging, walk.node);
        group->bytes += bytes;
        group->blocks++;
        group->dropped_bytes += is_dropped ? bytes : 0;
        group->dropped_blocks += is_dropped;
        leaks->lost_bytes += bytes;
        leaks->lost_blocks++;
        leaks->dropped_bytes += is_dropped ? bytes : 0;
        leaks->dropped_blocks += is_dropped;
    }
    charge_sites(scan, &tallies);
    join_sites(&tallies);
    list_groups(leaks, &tallies, from->classes);
    free(tallies.items);
    free(tallies.kinds.entries);
    free(tallies.sampled.entries);
}
