/* Names the sites of a program built with --misses, joins those of one name, and ranks them. */
#include "cli/common/message.h"
#include "cli/probes/misses/misses.h"

enum { NAMED_FRAMES = 3, MAX_ROWS = 50 };

struct row {
    char *name;
    const char *kind;
    const struct gh_frame *frame; /* the first that is named, or NULL */
    uint64_t accesses, first_touches;
    uint64_t reuses[GH_CACHE_OCTAVES];
    uint64_t slots_taken_over; /* sampled lines that another row touched first */
    size_t last_slot;          /* that it was counted for, plus 1 */
    size_t site;
};

struct rows {
    struct row *items;
    size_t count, capacity;
};

/* ---- Names ---- */

static bool starts_with(const char *text, const char *start) {
    return text != NULL && strncmp(text, start, strlen(start)) == 0;
}

static bool is_standard(const struct gh_frame *frame) {
    static const char *const functions[] = {"std::", "__gnu_cxx::", "operator new", "__wrap_", "_start"};
    static const char *const modules[] = {"libc.so", "libstdc++.so", "libc++.so", "ld-linux", "libglassheap"};
    for (size_t i = 0; i < GH_COUNT_OF(functions); i++)
        if (starts_with(frame->function, functions[i]))
            return true;
    for (size_t i = 0; frame->module != NULL && i < GH_COUNT_OF(modules); i++)
        if (starts_with(lbasename(frame->module), modules[i]))
            return true;
    return frame->file != NULL && strstr(frame->file, "/include/c++/") != NULL;
}

static size_t resolve(struct gh_symbols *symbols, const struct gh_miss_books *books, int pid, uint64_t frame,
                      const struct gh_frame *const **frames) {
    for (size_t i = 0; i < GH_MIN(books->module_count, (uint64_t)GH_MAX_MISS_MODULES); i++) {
        const struct gh_miss_module *module = &books->modules[i];
        if (module->number == 0 || module->number != gh_frame_module(frame) ||
            memchr(module->path, '\0', sizeof module->path) == NULL)
            continue;
        struct gh_symbol_module loaded = {.path = module->path,
                                          .start = module->start,
                                          .end = module->end,
                                          .bias = module->bias,
                                          .build_id = module->build_id,
                                          .build_id_bytes =
                                              GH_MIN(module->build_id_bytes, sizeof module->build_id)};
        return gh_symbols_resolve(symbols, pid, &loaded, gh_frame_address(frame), frames);
    }
    return gh_symbols_resolve(symbols, pid, NULL, gh_frame_address(frame), frames);
}

/* Recursion, or a function that the compiler has split. */
static bool is_same_function(const struct gh_frame *a, const struct gh_frame *b) {
    return a->function != NULL && b->function != NULL && strcmp(a->function, b->function) == 0;
}

static char *frame_text(const struct gh_frame *frame) {
    if (frame->function == NULL)
        return xasprintf("%s+%#lx", frame->module != NULL ? lbasename(frame->module) : "", frame->address);
    if (frame->file == NULL)
        return xstrdup(frame->function);
    return xasprintf("%s (%s:%u)", frame->function, lbasename(frame->file), frame->line);
}

/* "xmalloc (util.c:9) from node_new (tree.c:31)". The standard libraries are named only for want of more. */
static void name_row(struct row *row, struct gh_symbols *symbols, const struct gh_miss_books *books,
                     int pid) {
    const uint64_t *stack = books->sites[row->site].frames;
    const struct gh_frame *outermost = NULL;
    char *text = NULL;
    for (size_t i = 0, named = 0; i < GH_MISS_SITE_FRAMES && stack[i] != 0 && named < NAMED_FRAMES; i++) {
        const struct gh_frame *const *frames = NULL;
        size_t count = resolve(symbols, books, pid, stack[i], &frames);
        for (size_t n = 0; n < count && named < NAMED_FRAMES; n++) {
            bool is_same = outermost != NULL && is_same_function(outermost, frames[n]);
            outermost = frames[n];
            if (is_same || is_standard(frames[n]))
                continue;
            char *place = frame_text(frames[n]);
            text = reconcat(text, text != NULL ? text : "", text != NULL ? " from " : "", place, NULL);
            free(place);
            row->frame = row->frame != NULL ? row->frame : frames[n];
            named = frames[n]->function != NULL && strcmp(frames[n]->function, "main") == 0 ? NAMED_FRAMES
                                                                                            : named + 1;
        }
    }
    if (text == NULL)
        text = outermost != NULL ? frame_text(outermost) : xstrdup("an unknown site");
    row->name = gh_safe_text(text);
    free(text);
}

/* ---- Rows ---- */

static void add_counts(struct row *row, uint64_t accesses, uint64_t first_touches, const uint64_t *reuses) {
    row->accesses += accesses;
    row->first_touches += first_touches;
    for (size_t i = 0; i < GH_CACHE_OCTAVES; i++)
        row->reuses[i] += reuses[i];
}

static uint64_t misses_of(const struct row *row, size_t point) {
    uint64_t misses = row->first_touches;
    for (size_t i = point; i < GH_CACHE_OCTAVES; i++)
        misses += row->reuses[i];
    return misses;
}

static int compare_names(const void *left, const void *right) {
    return strcmp(((const struct row *)left)->name, ((const struct row *)right)->name);
}

static int compare_misses(const void *left, const void *right) {
    uint64_t a = 0, b = 0;
    for (size_t i = 0; i < GH_SHOWN_CACHES; i++) {
        a += misses_of(left, gh_shown_cache(i));
        b += misses_of(right, gh_shown_cache(i));
    }
    return a != b ? (a < b) - (a > b) : compare_names(left, right);
}

/* One row for each site that was touched. */
static void list_sites(struct rows *rows, struct gh_symbols *symbols, const struct gh_miss_books *books,
                       int pid) {
    static const struct {
        const char *name, *kind;
    } fixed[GH_FIRST_HEAP_SITE] = {[GH_SITE_ELSEWHERE] = {"other memory", "other"},
                                   [GH_SITE_STACK] = {"stacks", "stack"},
                                   [GH_SITE_GLOBALS] = {"globals", "global"},
                                   [GH_SITE_OVERFLOW] = {"sites that were not recorded", "heap"}};
    bool *has_lines = xcalloc(UINT16_MAX + 1, sizeof *has_lines);
    for (size_t slot = 0; slot < GH_LINE_SLOTS; slot++)
        for (size_t i = 0; i < GH_LINE_SLOT_SITES; i++)
            has_lines[books->lines[slot].sites[i]] = true;
    for (size_t i = 0; i < GH_MIN(books->site_count, (uint64_t)GH_MAX_MISS_SITES); i++) {
        const struct gh_miss_site *site = &books->sites[i];
        struct row row = {.site = i, .kind = i < GH_FIRST_HEAP_SITE ? fixed[i].kind : "heap"};
        add_counts(&row, site->accesses, site->first_touches, site->reuses);
        if (row.accesses == 0 && misses_of(&row, 0) == 0 && !has_lines[i + 1])
            continue;
        if (i < GH_FIRST_HEAP_SITE)
            row.name = xstrdup(fixed[i].name);
        else
            name_row(&row, symbols, books, pid);
        *GH_APPEND(rows->items, rows->count, rows->capacity) = row;
    }
    free(has_lines);
}

/* Leaves in `row_of` the row of each site, both plus 1. */
static void join_rows(struct rows *rows, size_t *row_of) {
    size_t kept = 0;
    qsort(rows->items, rows->count, sizeof *rows->items, compare_names);
    for (size_t i = 0; i < rows->count; i++) {
        struct row row = rows->items[i];
        if (kept > 0 && compare_names(&row, &rows->items[kept - 1]) == 0) {
            add_counts(&rows->items[kept - 1], row.accesses, row.first_touches, row.reuses);
            free(row.name);
        } else {
            rows->items[kept++] = row;
        }
        row_of[row.site + 1] = kept;
    }
    rows->count = kept;
}

/* Gives the number of sampled lines. */
static uint64_t count_taken_over(struct rows *rows, const size_t *row_of, const struct gh_miss_books *books) {
    uint64_t sampled = 0;
    for (size_t slot = 0; slot < GH_LINE_SLOTS; slot++) {
        sampled += books->lines[slot].rank != 0;
        for (size_t i = 0; i < GH_LINE_SLOT_SITES; i++) {
            size_t number = row_of[books->lines[slot].sites[i]];
            if (number == 0 || rows->items[number - 1].last_slot == slot + 1)
                continue;
            rows->items[number - 1].last_slot = slot + 1;
            rows->items[number - 1].slots_taken_over += i > 0;
        }
    }
    return sampled;
}

static json_t *safe_json(const char *text) {
    char *safe = text != NULL ? gh_safe_text(text) : NULL;
    json_t *value = safe != NULL ? json_string(safe) : json_null();
    free(safe);
    return value;
}

static json_t *row_json(const struct row *row, const struct gh_miss_curve *curve, uint64_t sampled_lines) {
    json_t *misses = json_array();
    for (size_t point = 0; point < gh_miss_curve_points(curve); point++)
        json_array_append_new(misses, gh_miss_count_json(misses_of(row, point)));
    uint64_t lines =
        row->first_touches + row->slots_taken_over * curve->first_touches / GH_MAX(sampled_lines, 1U);
    const struct gh_frame *frame = row->frame;
    return json_pack("{ss ss so so so so so so so}", "name", row->name, "kind", row->kind, "function",
                     safe_json(frame != NULL ? frame->function : NULL), "file",
                     safe_json(frame != NULL ? frame->file : NULL), "line",
                     frame != NULL && frame->line != 0 ? json_integer(frame->line) : json_null(), "accesses",
                     gh_miss_count_json(GH_MAX(row->accesses, misses_of(row, 0))), "touched_bytes",
                     gh_miss_count_json(GH_MIN(lines, curve->first_touches) << GH_LINE_SHIFT),
                     "first_touches", gh_miss_count_json(row->first_touches), "misses", misses);
}

/* Folds the rows past the last into it. */
static void fold_the_rest(struct rows *rows) {
    if (rows->count <= MAX_ROWS)
        return;
    struct row rest = {.name = xasprintf("%zu more sites", rows->count - MAX_ROWS + 1), .kind = "rest"};
    for (size_t i = MAX_ROWS - 1; i < rows->count; i++) {
        const struct row *row = &rows->items[i];
        add_counts(&rest, row->accesses, row->first_touches, row->reuses);
        rest.slots_taken_over += row->slots_taken_over;
        free(row->name);
    }
    rows->items[MAX_ROWS - 1] = rest;
    rows->count = MAX_ROWS;
}

json_t *gh_miss_sites_json(struct gh_symbols *symbols, const struct gh_miss_books *books, int pid) {
    if (books == NULL)
        return NULL;
    struct rows rows = {0};
    json_t *sites = json_array();
    list_sites(&rows, symbols, books, pid);
    if (rows.count == 0)
        return sites;
    size_t *row_of = xcalloc(UINT16_MAX + 1, sizeof *row_of);
    join_rows(&rows, row_of);
    uint64_t sampled_lines = count_taken_over(&rows, row_of, books);
    qsort(rows.items, rows.count, sizeof *rows.items, compare_misses);
    fold_the_rest(&rows);
    for (size_t i = 0; i < rows.count; i++) {
        json_array_append_new(sites, row_json(&rows.items[i], &books->curve, sampled_lines));
        free(rows.items[i].name);
    }
    free(row_of);
    free(rows.items);
    return sites;
}
