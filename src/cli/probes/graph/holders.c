/* Folds the tree of dominators into one that a person can read.
 *
 * Blocks of one *label*, which is a class or else a size, share an entry if their dominators do. A block that
 * has a label of an entry above it joins that entry, which is what makes a list or a tree one line. */
#include "cli/probes/graph/result.h"

#include "cli/common/memory.h"
#include "cli/common/words.h"

#include <inttypes.h>

enum {
    MOST_DEPTH = 12,
    MOST_BLOCK_ENTRIES = 1 << 16,
    MOST_ROOTS = 1000,
    MOST_CHILDREN = 16,
    EXACT_BYTES = 256
};
enum { SMALLEST_SHARE = 1000 }; /* of its root, below which an entry of blocks shows no children */
/* A label is one of these, plus a type, a size, a size's logarithm or the index of a part. */
enum { OF_TYPE = 0, OF_SIZE = 1 << 16, OF_MAGNITUDE = 2 << 16, OF_PART = 3 << 16, OF_ROOT = INT32_MAX };

struct entry {
    struct gh_holder holder;
    uint32_t parent, label;
    uint32_t index; /* in the result: its own, or else that of the nearest entry above it */
    bool is_linked;
    uint64_t least_bytes, most_bytes; /* of its own blocks */
    uint64_t own_bytes, own_blocks;
    uint64_t samples, estimated_bytes, site_bytes; /* of those: by all samples, and by its site's */
};

struct tree {
    struct gh_scan *scan;
    const struct gh_findings_source *from;
    struct entry *entries; /* each after its parent; the first stands above the roots */
    size_t count, capacity, block_entries, holder_capacity;
    struct gh_number_map children; /* a parent and a label, to an entry */
    uint32_t *of_places;           /* first a label, and then an entry */
    uint32_t *of_roots, *shared_of_roots;
    uint32_t shared;
    struct entry **order; /* by parent, and then by falling bytes */
    size_t *first_children;
};

static uint32_t add_entry(struct tree *tree, uint32_t parent, enum gh_holder_kind kind, const char *name) {
    uint32_t depth = parent ? tree->entries[parent].holder.depth + 1 : 0;
    *GH_APPEND(tree->entries, tree->count, tree->capacity) =
        (struct entry){.holder = {.depth = depth, .kind = kind, .name = name, .site_id = GH_UNMEASURED},
                       .parent = parent,
                       .label = OF_ROOT,
                       .least_bytes = UINT64_MAX};
    return (uint32_t)tree->count - 1;
}

/* ---- From places to entries ---- */

static uint32_t label_of(const struct tree *tree, const struct gh_block_walk *walk) {
    const struct gh_graph *graph = tree->from->graph;
    uint16_t type = graph->block_types[walk->node];
    uint64_t bytes = walk->block.size_bytes;
    if (tree->from->classes[type])
        return OF_TYPE + type;
    return bytes <= EXACT_BYTES ? OF_SIZE + (uint32_t)bytes : OF_MAGNITUDE + gh_highest_bit(bytes - 1);
}

static uint32_t entry_of_block(struct tree *tree, uint32_t parent, uint32_t label) {
    for (uint32_t at = parent; tree->entries[at].holder.kind == GH_HOLDER_BLOCKS;
         at = tree->entries[at].parent)
        if (tree->entries[at].label == label) {
            tree->entries[at].is_linked = true;
            return at;
        }
    uint64_t key = (uint64_t)parent << 32 | label;
    uint32_t known = (uint32_t)gh_number_of(&tree->children, key);
    if (known || tree->entries[parent].holder.depth >= MOST_DEPTH ||
        tree->block_entries >= MOST_BLOCK_ENTRIES)
        return known ? known : parent;
    uint32_t added = add_entry(tree, parent, GH_HOLDER_BLOCKS, NULL);
    tree->entries[added].label = label;
    tree->block_entries++;
    *gh_number_at(&tree->children, key) = added;
    return added;
}

static uint32_t entry_of_part(struct tree *tree, const struct gh_root_part *part) {
    const struct gh_named_root *root = &tree->from->roots->roots[part->root];
    if (!tree->of_roots[part->root])
        tree->of_roots[part->root] = add_entry(tree, 0, root->kind, root->name);
    uint32_t parent = tree->of_roots[part->root];
    if (!part->name || strcmp(part->name, root->name) == 0)
        return parent;
    uint64_t key = parent;
    for (const char *letter = part->name; *letter; letter++)
        key = (key ^ (uint8_t)*letter) * 0x100000001b3U;
    uint64_t *known = gh_number_at(&tree->children, key | UINT64_C(1) << 63);
    if (!*known)
        *known = add_entry(tree, parent, root->kind, part->name);
    return (uint32_t)*known;
}

/* What no one root holds is listed under the first that reaches it. */
static uint32_t shared_entry(struct tree *tree, uint32_t root) {
    if (!tree->shared)
        tree->shared = add_entry(tree, 0, GH_HOLDER_SHARED, "shared");
    if (!tree->shared_of_roots[root])
        tree->shared_of_roots[root] =
            add_entry(tree, tree->shared, GH_HOLDER_SHARED,
                      gh_scan_keep(tree->scan,
                                   xasprintf("by %s and other roots", tree->from->roots->roots[root].name)));
    return tree->shared_of_roots[root];
}

/* For a walk through the blocks, whose places may lie anywhere. */
GH_INLINE uint32_t *at_place_of(const struct tree *tree, uint32_t node) {
    enum { AHEAD = 32 };
    const struct gh_dominators *found = tree->from->dominators;
    if (node + AHEAD < tree->from->graph->block_count && gh_bits_has(&found->reached, node + AHEAD))
        __builtin_prefetch(&tree->of_places[found->places[node + AHEAD]]);
    return &tree->of_places[found->places[node]];
}

static void place_entries(struct tree *tree) {
    const struct gh_dominators *found = tree->from->dominators;
    const struct gh_roots *roots = tree->from->roots;
    uint32_t *of_places = tree->of_places;
    for (struct gh_block_walk walk = {0}; gh_walk_on(tree->from->graph->list, &walk);)
        if (gh_bits_has(&found->reached, walk.node))
            *at_place_of(tree, walk.node) = label_of(tree, &walk);
    for (uint32_t i = 0; i < roots->part_count; i++) {
        uint32_t place = found->places[roots->parts[i].node];
        of_places[place] = OF_PART + i;
        of_places[found->dominators[place]] = OF_ROOT;
    }
    uint32_t root = 0;
    for (uint32_t place = 1; place < found->place_count; place++) {
        uint32_t label = of_places[place], above = found->dominators[place];
        if (label == OF_ROOT)
            continue;
        if (label < OF_PART) {
            of_places[place] =
                entry_of_block(tree, above ? of_places[above] : shared_entry(tree, root), label);
            continue;
        }
        root = roots->parts[label - OF_PART].root;
        of_places[place] = entry_of_part(tree, &roots->parts[label - OF_PART]);
        of_places[above] = tree->of_roots[root];
    }
}

/* `sampled` takes an entry and a site to an estimate of their bytes. */
static void add_blocks(struct tree *tree, struct gh_number_map *sampled) {
    const struct gh_dominators *found = tree->from->dominators;
    for (struct gh_block_walk walk = {0}; gh_walk_on(tree->from->graph->list, &walk);) {
        if (!gh_bits_has(&found->reached, walk.node))
            continue;
        uint64_t index = *at_place_of(tree, walk.node), bytes = walk.block.size_bytes;
        struct entry *entry = &tree->entries[index];
        entry->holder.bytes += bytes;
        entry->holder.blocks++;
        entry->own_bytes += bytes;
        entry->own_blocks++;
        entry->least_bytes = GH_MIN(entry->least_bytes, bytes);
        entry->most_bytes = GH_MAX(entry->most_bytes, bytes);
        const struct gh_listed_sample *sample = gh_walk_sample(tree->from->graph->list, &walk);
        if (!sample)
            continue;
        uint64_t *sum = gh_number_at(sampled, index << 32 | sample->site_id);
        uint64_t estimate = gh_whole_number((double)bytes * (double)sample->weight);
        *sum += estimate;
        entry->estimated_bytes += estimate;
        entry->samples++;
        if (*sum > entry->site_bytes) {
            entry->site_bytes = *sum;
            entry->holder.site_id = sample->site_id;
        }
    }
    for (size_t i = tree->count - 1; i > 0; i--) {
        tree->entries[tree->entries[i].parent].holder.bytes += tree->entries[i].holder.bytes;
        tree->entries[tree->entries[i].parent].holder.blocks += tree->entries[i].holder.blocks;
    }
}

/* ---- The result ---- */

static char *name_blocks(const struct tree *tree, const struct entry *entry) {
    bool is_one = entry->own_blocks == 1;
    const char *linked = entry->is_linked ? "linked " : "";
    if (entry->label < OF_SIZE)
        return xasprintf("%s%s", linked, tree->from->classes[entry->label]);
    struct gh_words least = gh_size_words(entry->least_bytes), most = gh_size_words(entry->most_bytes);
    if (strcmp(least.text, most.text) != 0)
        return xasprintf("%sblocks of %s to %s", linked, least.text, most.text);
    return xasprintf("%s%s of %s", linked, is_one ? "a block" : "blocks", most.text);
}

static int by_parent(const void *left, const void *right) {
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    return a->holder.bytes != b->holder.bytes ? (a->holder.bytes > b->holder.bytes ? -1 : 1)
                                              : (a > b) - (a < b);
}

static uint32_t emit(struct tree *tree, struct gh_holder holder, char *name) {
    struct gh_leaks *leaks = &tree->scan->leaks;
    holder.name = gh_scan_keep(tree->scan, name);
    *GH_APPEND(leaks->holders, leaks->holder_count, tree->holder_capacity) = holder;
    return (uint32_t)leaks->holder_count - 1;
}

static void emit_children(struct tree *tree, size_t parent, uint64_t root_bytes) {
    size_t first = tree->first_children[parent], end = tree->first_children[parent + 1];
    while (end > first && tree->order[end - 1]->holder.blocks == 0)
        end--;
    size_t most = parent ? MOST_CHILDREN : MOST_ROOTS,
           shown_end = end - first > most + 1 ? first + most : end;
    struct gh_holder others = {.kind = GH_HOLDER_OTHERS, .site_id = GH_UNMEASURED};
    for (size_t i = shown_end; i < end; i++) {
        others.depth = tree->order[i]->holder.depth;
        others.bytes += tree->order[i]->holder.bytes;
        others.blocks += tree->order[i]->holder.blocks;
    }
    uint32_t others_index = UINT32_MAX;
    for (size_t i = first; i <= shown_end; i++) {
        struct entry *entry = i < shown_end ? tree->order[i] : NULL;
        if (others.blocks > 0 && others_index == UINT32_MAX && (!entry || entry->holder.bytes < others.bytes))
            others_index = emit(tree, others, xasprintf("%zu others", end - shown_end));
        if (!entry || entry->holder.blocks == 0)
            continue;
        bool is_blocks = entry->holder.kind == GH_HOLDER_BLOCKS;
        entry->index =
            emit(tree, entry->holder, is_blocks ? name_blocks(tree, entry) : xstrdup(entry->holder.name));
        uint64_t whole = parent ? root_bytes : entry->holder.bytes;
        if (tree->scan->leaks.holder_count < GH_MAX_HOLDERS / 2 &&
            (!is_blocks || entry->holder.bytes >= whole / SMALLEST_SHARE))
            emit_children(tree, (size_t)(entry - tree->entries), whole);
    }
    for (size_t i = shown_end; !parent && i < end; i++)
        tree->order[i]->index = others_index;
}

static void emit_all(struct tree *tree) {
    tree->order = (struct entry **)xcalloc(tree->count, sizeof *tree->order);
    tree->first_children = xcalloc(tree->count + 1, sizeof *tree->first_children);
    for (size_t i = 1; i < tree->count; i++) {
        tree->order[i - 1] = &tree->entries[i];
        tree->first_children[tree->entries[i].parent + 1]++;
        tree->entries[i].index = UINT32_MAX;
    }
    qsort((void *)tree->order, tree->count - 1, sizeof *tree->order, by_parent);
    for (size_t i = 0; i < tree->count; i++)
        tree->first_children[i + 1] += tree->first_children[i];
    emit_children(tree, 0, 0);
    for (size_t i = 1; i < tree->count; i++)
        if (tree->entries[i].index == UINT32_MAX)
            tree->entries[i].index = tree->entries[tree->entries[i].parent].index;
}

static void find_site_holders(struct tree *tree, const struct gh_number_map *sampled) {
    struct gh_number_map sums = {0};
    for (size_t i = 0; i < sampled->capacity; i++) {
        struct gh_number_entry pair = sampled->entries[i];
        if (pair.key == 0)
            continue;
        const struct entry *entry = &tree->entries[pair.key >> 32];
        uint64_t holder = entry->index;
        if (entry->samples >= GH_TELLING_SAMPLES && entry->estimated_bytes > 0)
            pair.value = gh_whole_number((double)pair.value / (double)entry->estimated_bytes *
                                         (double)entry->own_bytes);
        uint64_t *sum = gh_number_at(&sums, (holder + 1) << 32 | (uint32_t)pair.key);
        struct gh_scanned_site *site = gh_scan_site(tree->scan, (uint32_t)pair.key);
        *sum += pair.value;
        if (*sum > site->held_bytes) {
            site->held_bytes = *sum;
            site->holder = holder;
        }
    }
    free(sums.entries);
}

void gh_sum_holders(struct gh_scan *scan, const struct gh_findings_source *from) {
    struct tree tree = {.scan = scan,
                        .from = from,
                        .of_places = from->dominators->room,
                        .of_roots = xcalloc(from->roots->root_count + 1, sizeof(uint32_t)),
                        .shared_of_roots = xcalloc(from->roots->root_count + 1, sizeof(uint32_t))};
    struct gh_number_map sampled = {0};
    memset(tree.of_places, 0, from->dominators->place_count * sizeof *tree.of_places);
    add_entry(&tree, 0, GH_HOLDER_SHARED, "");
    place_entries(&tree);
    add_blocks(&tree, &sampled);
    emit_all(&tree);
    find_site_holders(&tree, &sampled);
    free(sampled.entries);
    free(tree.entries);
    free(tree.children.entries);
    free(tree.of_roots);
    free(tree.shared_of_roots);
    free((void *)tree.order);
    free(tree.first_children);
}
