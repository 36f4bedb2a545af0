/* A replay is too slow to try thousands of orders. So the accesses are first boiled down to visits: what was
 * touched of one instance while it stayed in the cache. An order costs the lines that its visits cover, each
 * from where its instance really starts. Annealing lowers that cost, and replays judge the few results. */
#include "cli/probes/fields/ordering.h"

#include "cli/common/memory.h"

#include <libiberty/splay-tree.h>
#include <math.h>

enum {
    WORD_BYTES = 8,
    STARTS = GH_CACHE_LINE_BYTES / WORD_BYTES,
    PIECE_WORDS = 32,
    MAX_PIECES = PIECE_WORDS * 64,
    PIECES_OF_MEMBER = 32,
    MAX_PATTERNS = 192,
    OPEN_VISITS = 4096,
    ATTEMPTS = 3,
    MAX_STEPS = 20000,
    WORK_OF_ATTEMPT = 1 << 24,
};

/* A word of a member, or a longer part of a large one. */
struct piece {
    size_t member;
    uint64_t offset;
};

struct piece_set {
    uint64_t bits[PIECE_WORDS];
};

/* The visits that touched the same pieces. */
struct pattern {
    struct piece_set set;
    uint64_t visits[STARTS], total; /* by the word of a line at which the instance starts */
    struct piece *pieces;
    size_t piece_count;
};

struct search {
    const struct gh_freedom *freedom;
    const struct gh_members *members;
    struct piece pieces[MAX_PIECES];
    size_t *first_pieces; /* for each member */
    uint64_t *piece_bytes;
    splay_tree by_set;
    struct pattern **patterns;
    size_t pattern_count, pattern_capacity;
    double visits;
    size_t *units; /* the first member of each run that moves as one */
    size_t unit_count;
    size_t *order;
    uint64_t *first_bits;
    uint64_t random;
};

/* ---- Visits ---- */

static void cut_into_pieces(struct search *search) {
    size_t count = 0,
           most = GH_MIN(MAX_PIECES / GH_MAX(search->members->count, 1U), (size_t)PIECES_OF_MEMBER);
    for (size_t i = 0; i < search->members->count; i++) {
        const struct gh_member *member = &search->members->items[i];
        uint64_t bytes = gh_member_end(member) - gh_member_start(member);
        search->first_pieces[i] = count;
        search->piece_bytes[i] = gh_align_up(GH_MAX((bytes + most - 1) / most, 1U), WORD_BYTES);
        for (uint64_t offset = 0; offset < bytes; offset += search->piece_bytes[i])
            search->pieces[count++] = (struct piece){i, offset};
    }
}

struct visit {
    uint64_t start, last_used; /* on a clock that counts misses */
    bool has_missed;
    struct piece_set set;
};

static int compare_sets(splay_tree_key a, splay_tree_key b) {
    return memcmp((const void *)a, (const void *)b, sizeof(struct piece_set));
}

static void end_visit(struct search *search, struct visit *visit) {
    if (visit->has_missed) {
        splay_tree_node node = splay_tree_lookup(search->by_set, (splay_tree_key)&visit->set);
        struct pattern *pattern = node != NULL ? (struct pattern *)node->value : xcalloc(1, sizeof *pattern);
        if (node == NULL) {
            pattern->set = visit->set;
            splay_tree_insert(search->by_set, (splay_tree_key)&pattern->set, (splay_tree_value)pattern);
            *GH_APPEND(search->patterns, search->pattern_count, search->pattern_capacity) = pattern;
        }
        pattern->visits[visit->start % GH_CACHE_LINE_BYTES / WORD_BYTES]++;
        pattern->total++;
    }
    *visit = (struct visit){0};
}

static void add_to_visit(const struct search *search, struct visit *visit, uint64_t offset, uint64_t bytes) {
    const struct gh_members *members = search->members;
    for (size_t i = gh_member_at(members, offset); i < members->count; i++) {
        uint64_t start = gh_member_start(&members->items[i]), end = gh_member_end(&members->items[i]);
        if (start >= offset + bytes)
            break;
        if (end <= GH_MAX(offset, start))
            continue;
        uint64_t first = (GH_MAX(offset, start) - start) / search->piece_bytes[i];
        uint64_t last = (GH_MIN(offset + bytes, end) - 1 - start) / search->piece_bytes[i];
        for (uint64_t piece = search->first_pieces[i] + first; piece <= search->first_pieces[i] + last;
             piece++)
            visit->set.bits[piece / 64] |= (uint64_t)1 << piece % 64;
    }
}

static int compare_patterns(const void *left, const void *right) {
    const struct pattern *a = *(struct pattern *const *)left, *b = *(struct pattern *const *)right;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    return memcmp(&a->set, &b->set, sizeof a->set);
}

static void keep_usual_patterns(struct search *search) {
    if (search->pattern_count > 0)
        qsort((void *)search->patterns, search->pattern_count, sizeof(void *), compare_patterns);
    search->pattern_count = GH_MIN(search->pattern_count, (size_t)MAX_PATTERNS);
    for (size_t i = 0; i < search->pattern_count; i++) {
        struct pattern *pattern = search->patterns[i];
        size_t capacity = 0;
        for (size_t piece = 0; piece < MAX_PIECES; piece++)
            if (pattern->set.bits[piece / 64] >> piece % 64 & 1)
                *GH_APPEND(pattern->pieces, pattern->piece_count, capacity) = search->pieces[piece];
        search->visits += (double)pattern->total;
    }
}

static void find_visits(struct search *search, const struct gh_subject *subject) {
    struct visit *open = xcalloc(OPEN_VISITS, sizeof *open);
    const struct gh_trace *trace = subject->trace;
    uint64_t clock = 0;
    for (size_t i = 0; i < trace->count; i++) {
        const struct gh_traced_access *access = &trace->accesses[i];
        clock += access->misses;
        if (subject->offsets[i] == GH_ELSEWHERE)
            continue;
        uint64_t start = access->address - subject->offsets[i];
        struct visit *visit = &open[(gh_spread(start) >> 32) % OPEN_VISITS];
        if (visit->start != start || clock - visit->last_used > GH_CACHE_LINES * 3 / 4)
            end_visit(search, visit);
        visit->start = start;
        visit->last_used = clock;
        visit->has_missed |= access->misses > 0;
        add_to_visit(search, visit, subject->offsets[i], access->bytes);
    }
    for (size_t i = 0; i < OPEN_VISITS; i++)
        end_visit(search, &open[i]);
    free(open);
    keep_usual_patterns(search);
}

/* ---- The cost of an order ---- */

/* Fills `order` and `first_bits`. Gives the size, or UINT64_MAX if a run would not keep its shape. */
static uint64_t arrange(struct search *search, const size_t *units) {
    const struct gh_freedom *freedom = search->freedom;
    const struct gh_member *items = search->members->items;
    size_t count = search->members->count, at = freedom->first;
    for (size_t i = 0; i < search->unit_count; i++)
        for (size_t member = units[i]; member == units[i] || freedom->follows[member]; member++)
            search->order[at++] = member;
    uint64_t size_bytes = gh_lay_out(search->members, search->order, count, search->first_bits);
    for (size_t i = 1; i < count; i++) {
        uint64_t shift = search->first_bits[i] - items[i].first_bit;
        if (shift % 8 != 0 || (i >= freedom->end && shift != 0 && freedom->why_end != NULL) ||
            (freedom->follows[i] && shift != search->first_bits[i - 1] - items[i - 1].first_bit))
            return UINT64_MAX;
    }
    return size_bytes;
}

static double lines_of_visits(const struct search *search) {
    uint64_t total = 0;
    for (size_t i = 0; i < search->pattern_count; i++) {
        const struct pattern *pattern = search->patterns[i];
        for (size_t start = 0; start < STARTS; start++) {
            uint64_t lines = 0;
            for (size_t k = 0; pattern->visits[start] > 0 && k < pattern->piece_count; k++) {
                const struct piece *piece = &pattern->pieces[k];
                uint64_t offset = start * WORD_BYTES + search->first_bits[piece->member] / 8 + piece->offset;
                lines |= (uint64_t)1 << offset / GH_CACHE_LINE_BYTES % 64;
            }
            total += pattern->visits[start] * gh_count_bits(lines);
        }
    }
    return (double)total / GH_MAX(search->visits, 1.0);
}

/* In lines per visit. Of orders that are as good, that with the fewest changes wins. A larger size costs
 * enough to be left again, but the search may pass through one. */
static double cost_of(struct search *search, const size_t *units, bool *is_allowed) {
    uint64_t size_bytes = arrange(search, units);
    *is_allowed = size_bytes <= search->members->size_bytes;
    if (size_bytes == UINT64_MAX)
        return HUGE_VAL;
    double cost = lines_of_visits(search) + (*is_allowed ? 0 : 0.1) +
                  (size_bytes != search->members->size_bytes ? 0.01 : 0);
    size_t count = search->members->count;
    for (size_t i = 1; i < count; i++) {
        double distance = fabs((double)search->order[i] - (double)i) / (double)count;
        cost += (search->order[i] < search->order[i - 1] ? 0.002 : 0) + 0.001 * distance;
    }
    return cost;
}

/* ---- Annealing ---- */

static size_t draw(struct search *search, size_t limit) {
    search->random = search->random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(search->random >> 33) % limit;
}

static void reverse(size_t *units, size_t first, size_t end) {
    for (; first + 1 < end; first++, end--) {
        size_t unit = units[first];
        units[first] = units[end - 1];
        units[end - 1] = unit;
    }
}

/* Swaps two units, or two neighbouring stretches of them, one of which is mostly a single unit. */
static void change(struct search *search, size_t *units) {
    size_t a = draw(search, search->unit_count), b = draw(search, search->unit_count);
    size_t first = GH_MIN(a, b), last = GH_MAX(a, b), kind = draw(search, 4);
    if (kind == 0) {
        size_t unit = units[a];
        units[a] = units[b];
        units[b] = unit;
        return;
    }
    size_t middle = kind == 1 ? first + 1 : kind == 2 ? last : first + draw(search, last - first + 1);
    reverse(units, first, middle);
    reverse(units, middle, last + 1);
    reverse(units, first, last + 1);
}

static size_t affordable_steps(const struct search *search) {
    size_t work = 4 * search->members->count;
    for (size_t i = 0; i < search->pattern_count; i++)
        for (size_t start = 0; start < STARTS; start++)
            work += 1 + (search->patterns[i]->visits[start] > 0 ? search->patterns[i]->piece_count : 0);
    return GH_MIN(WORK_OF_ATTEMPT / work + 1, GH_MIN(search->unit_count * 500, (size_t)MAX_STEPS));
}

/* Goes on from `best`, and leaves there the best order that it met. */
static void anneal(struct search *search, size_t *best) {
    size_t bytes = search->unit_count * sizeof *best, steps = affordable_steps(search);
    size_t *present = xmemdup(best, bytes, bytes), *next = xmalloc(bytes);
    bool is_allowed;
    double cost = cost_of(search, best, &is_allowed), lowest = is_allowed ? cost : HUGE_VAL;
    for (size_t step = 0; step < steps; step++) {
        double temperature = 0.05 * pow(0.002, (double)step / (double)steps);
        memcpy(next, present, bytes);
        change(search, next);
        double next_cost = cost_of(search, next, &is_allowed);
        if (is_allowed && next_cost < lowest) {
            lowest = next_cost;
            memcpy(best, next, bytes);
        }
        if (next_cost <= cost ||
            (double)draw(search, 1 << 20) < exp((cost - next_cost) / temperature) * (1 << 20)) {
            cost = next_cost;
            memcpy(present, next, bytes);
        }
    }
    free(present);
    free(next);
}

/* The visited members first, the most visited per byte before the others. */
static void sort_by_visits(const struct search *search, size_t *units) {
    double *density = xcalloc(search->members->count, sizeof *density);
    for (size_t i = 0; i < search->pattern_count; i++) {
        for (size_t k = 0; k < search->patterns[i]->piece_count; k++) {
            size_t member = search->patterns[i]->pieces[k].member;
            density[member] +=
                (double)search->patterns[i]->total / (double)GH_MAX(search->members->items[member].bits, 64U);
        }
    }
    for (size_t i = 1; i < search->unit_count; i++)
        for (size_t at = i; at > 0 && density[units[at - 1]] < density[units[at]]; at--)
            reverse(units, at - 1, at + 1);
    free(density);
}

static void free_pattern(splay_tree_value value) {
    free(((struct pattern *)value)->pieces);
    free((void *)value);
}

static struct search *start_search(const struct gh_subject *subject, const struct gh_freedom *freedom) {
    size_t count = freedom->members.count;
    struct search *search = xcalloc(1, sizeof *search);
    search->freedom = freedom;
    search->members = &freedom->members;
    search->first_pieces = xcalloc(count, sizeof(size_t));
    search->piece_bytes = xcalloc(count, sizeof(uint64_t));
    search->by_set = splay_tree_new(compare_sets, NULL, free_pattern);
    search->units = xcalloc(count, sizeof(size_t));
    search->order = xcalloc(count, sizeof(size_t));
    search->first_bits = xcalloc(count, sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) {
        search->order[i] = i;
        if (i >= freedom->first && i < freedom->end && !freedom->follows[i])
            search->units[search->unit_count++] = i;
    }
    cut_into_pieces(search);
    find_visits(search, subject);
    return search;
}

static void end_search(struct search *search) {
    splay_tree_delete(search->by_set);
    free((void *)search->patterns);
    free(search->first_pieces);
    free(search->piece_bytes);
    free(search->units);
    free(search->order);
    free(search->first_bits);
    free(search);
}

struct gh_saving gh_find_order(const struct gh_subject *subject, const struct gh_freedom *freedom,
                               size_t *order) {
    struct search *search = start_search(subject, freedom);
    size_t count = freedom->members.count, *units = xcalloc(count, sizeof *units);
    struct gh_saving best = {0};
    memcpy(order, search->order, count * sizeof *order);
    for (int attempt = 0; attempt < ATTEMPTS && search->unit_count > 1; attempt++) {
        memcpy(units, search->units, count * sizeof *units);
        if (attempt > 0)
            sort_by_visits(search, units);
        anneal(search, units);
        struct gh_new_layout layout = {.first_bits = search->first_bits,
                                       .size_bytes = arrange(search, units)};
        if (layout.size_bytes > freedom->members.size_bytes)
            continue;
        struct gh_saving saving = gh_saving_of(subject, &layout);
        /* A little more may be luck with the sets. */
        if (saving.misses > best.misses * 1.02) {
            best = saving;
            memcpy(order, search->order, count * sizeof *order);
        }
    }
    free(units);
    end_search(search);
    return best;
}
