#include "cli/analysis/holder_changes.h"

#include "cli/common/memory.h"
#include "cli/common/words.h"

struct row {
    struct gh_holder_change change;
    size_t parent_length; /* of the start of its path that is its parent's */
    bool is_listed[2], has_others;
    uint64_t least_child_bytes;
    uint64_t hidden_bytes[2]; /* the most that a child can have which is not listed */
    bool is_in_doubt;         /* it may not have changed */
};

/* The row with an empty path stands above the roots. */
struct rows {
    struct row *items;
    size_t count, capacity;
};

static char *lasting_name(const struct gh_holder *holder) {
    bool is_of_thread =
        holder->depth == 0 && (holder->kind == GH_HOLDER_STACK || holder->kind == GH_HOLDER_TLS);
    const char *id = is_of_thread ? strstr(holder->name, " of thread ") : NULL;
    return id ? xasprintf("%.*s of other threads", (int)(id - holder->name), holder->name)
              : xstrdup(holder->name);
}

static size_t add_row(struct rows *rows, char *path, size_t parent_length, int side, uint64_t bytes) {
    struct row row = {.change.path = path, .parent_length = parent_length, .least_child_bytes = UINT64_MAX};
    row.change.bytes[side] = bytes;
    row.is_listed[side] = true;
    *GH_APPEND(rows->items, rows->count, rows->capacity) = row;
    return rows->count - 1;
}

static void add_side(struct rows *rows, const struct gh_leaks *leaks, int side) {
    size_t parents[GH_MAX_HOLDER_DEPTH + 1] = {add_row(rows, xstrdup(""), 0, side, 0)};
    uint32_t deepest = 0;
    for (size_t i = 0; i < leaks->holder_count; i++) {
        const struct gh_holder *holder = &leaks->holders[i];
        if (holder->depth > deepest || holder->depth >= GH_MAX_HOLDER_DEPTH)
            continue;
        deepest = holder->depth;
        struct row *parent = &rows->items[parents[deepest]];
        if (holder->kind == GH_HOLDER_OTHERS)
            parent->has_others = true;
        else
            parent->least_child_bytes = GH_MIN(parent->least_child_bytes, holder->bytes);
        parent->hidden_bytes[side] = parent->has_others ? parent->least_child_bytes : 0;
        if (holder->kind == GH_HOLDER_OTHERS || holder->kind == GH_HOLDER_BLOCKS ||
            (holder->kind == GH_HOLDER_MAPPING && holder->depth > 0))
            continue;
        char *name = lasting_name(holder),
             *path = concat(parent->change.path, deepest ? " > " : "", name, NULL);
        parents[++deepest] = add_row(rows, path, strlen(parent->change.path), side, holder->bytes);
        free(name);
    }
}

static int by_path(const void *left, const void *right) {
    return strcmp(((const struct row *)left)->change.path, ((const struct row *)right)->change.path);
}

static void merge(struct rows *rows) {
    qsort(rows->items, rows->count, sizeof *rows->items, by_path);
    size_t last = 0;
    for (size_t i = 1; i < rows->count; i++) {
        struct row *kept = &rows->items[last], *row = &rows->items[i];
        if (by_path(kept, row) != 0) {
            rows->items[++last] = *row;
            continue;
        }
        for (int side = 0; side < 2; side++) {
            kept->change.bytes[side] += row->change.bytes[side];
            kept->is_listed[side] |= row->is_listed[side];
            kept->hidden_bytes[side] += row->hidden_bytes[side];
        }
        free(row->change.path);
    }
    rows->count = last + 1;
}

static uint64_t growth_of(const struct gh_holder_change *change) {
    return gh_or_zero(change->bytes[1]) - gh_or_zero(change->bytes[0]);
}

/* A parent's path sorts before its children's. */
static void settle(struct rows *rows, struct row *row) {
    struct row key = {.change.path = xstrndup(row->change.path, row->parent_length)};
    struct row *parent = bsearch(&key, rows->items, rows->count, sizeof key, by_path);
    free(key.change.path);
    if (!parent)
        return;
    bool is_known = true;
    for (int side = 0; side < 2; side++) {
        if (row->is_listed[side] || parent->hidden_bytes[side] == 0)
            continue;
        row->change.bytes[side] = GH_UNMEASURED;
        row->hidden_bytes[side] = parent->hidden_bytes[side];
        row->is_in_doubt = row->change.bytes[!side] <= parent->hidden_bytes[side];
        is_known = false;
    }
    parent->change.is_by_one_part |= is_known && growth_of(&row->change) == growth_of(&parent->change);
}

static int by_change(const void *left, const void *right) {
    const struct gh_holder_change *a = left, *b = right;
    uint64_t first = GH_MIN(growth_of(a), -growth_of(a)), second = GH_MIN(growth_of(b), -growth_of(b));
    return first != second ? (first > second ? -1 : 1) : strcmp(a->path, b->path);
}

struct gh_holder_changes gh_compare_holders(const struct gh_leaks *before, const struct gh_leaks *after) {
    struct rows rows = {0};
    add_side(&rows, before, 0);
    add_side(&rows, after, 1);
    merge(&rows);
    for (size_t i = 1; i < rows.count; i++)
        settle(&rows, &rows.items[i]);
    struct gh_holder_changes changes = {.items = xcalloc(rows.count, sizeof *changes.items)};
    for (size_t i = 0; i < rows.count; i++) {
        if (growth_of(&rows.items[i].change) != 0 && !rows.items[i].is_in_doubt)
            changes.items[changes.count++] = rows.items[i].change;
        else
            free(rows.items[i].change.path);
    }
    free(rows.items);
    qsort(changes.items, changes.count, sizeof *changes.items, by_change);
    return changes;
}

void gh_holder_changes_free(struct gh_holder_changes *changes) {
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
}
