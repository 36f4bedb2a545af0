#include "cli/probes/fields/placements.h"

#include "base/search.h"
#include "cli/common/memory.h"

enum { NEIGHBOURS = 24, MAX_NESTING = 4, MAX_LIVING = 512, LARGEST_FRAME_BYTES = 1 << 20 };

void gh_add_placement(struct gh_placements *placements, struct gh_placement placement) {
    for (size_t i = placements->count; i-- > 0 && placements->count - i <= NEIGHBOURS;) {
        struct gh_placement *known = &placements->items[i];
        if (known->start == placement.start && gh_same_type(known->type, placement.type)) {
            known->is_proven |= placement.is_proven;
            return;
        }
    }
    *GH_APPEND(placements->items, placements->count, placements->capacity) = placement;
}

static int compare_placements(const void *left, const void *right) {
    const struct gh_placement *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->type->size_bytes < b->type->size_bytes) - (a->type->size_bytes > b->type->size_bytes);
}

/* Whether every block has room for a whole number of them from `start` on. */
static bool tiles(struct gh_type *type, const struct gh_group *group, uint64_t start) {
    return !gh_has_tail(type) && group->size_bytes > start &&
           (group->size_bytes - start) % type->size_bytes == 0 &&
           group->size_step_bytes % type->size_bytes == 0;
}

void gh_place_named(struct gh_placements *placements, struct gh_type *type, const struct gh_group *group) {
    placements->whole = (struct gh_placement){type, 0, true};
    placements->repeats = tiles(type, group, 0);
}

static bool spot_at(const struct gh_placement *placement, bool repeats, uint64_t offset,
                    struct gh_spot *part) {
    if (placement->type == NULL || offset < placement->start)
        return false;
    *part = (struct gh_spot){placement->type, offset - placement->start};
    if (repeats)
        part->offset %= placement->type->size_bytes;
    return part->offset < placement->type->size_bytes || gh_has_tail(placement->type);
}

/* A header that comes before the whole, a part of it and a shorter view of its start all agree with it. So
 * does a view of any part, if the whole fills the block. */
static bool agrees(const struct gh_placement *whole, bool repeats, bool is_filling,
                   const struct gh_placement *other) {
    struct gh_spot part;
    if (!spot_at(whole, repeats, other->start, &part))
        return other->start + other->type->size_bytes <= whole->start;
    return gh_holding_of(part.type, part.offset, other->type) != GH_HOLDS_NOT ||
           (!repeats && (part.offset == 0 || is_filling) &&
            part.offset + other->type->size_bytes <= whole->type->size_bytes &&
            other->type->size_bytes < whole->type->size_bytes);
}

static void find_whole(struct gh_placements *placements, const struct gh_group *group) {
    if (placements->count == 0)
        return;
    struct gh_placement whole = placements->items[0];
    bool is_repeated = false;
    for (size_t i = 1; i < placements->count; i++) {
        const struct gh_placement *next = &placements->items[i];
        if (gh_same_type(whole.type, next->type)) {
            is_repeated |= next->start != whole.start;
            whole.is_proven |= next->is_proven;
        } else if (next->type->size_bytes > whole.type->size_bytes ||
                   gh_holding_of(next->type, 0, whole.type) == GH_HOLDS_AS_PART) {
            whole = *next;
            is_repeated = false;
        }
    }
    /* What comes before the first element is a header, such as the count that new[] keeps. */
    uint64_t size_bytes = whole.type->size_bytes;
    bool repeats = is_repeated && tiles(whole.type, group, whole.start % size_bytes);
    if (repeats)
        whole.start %= size_bytes;
    else if (is_repeated ||
             (whole.start > 0 && whole.start + size_bytes + GH_MIN(size_bytes, 8U) <= group->size_bytes))
        return;
    for (size_t i = 0; i < placements->count; i++)
        if (!agrees(&whole, repeats, whole.start + size_bytes == group->size_bytes, &placements->items[i]))
            return;
    placements->whole = whole;
    placements->repeats = repeats;
    /* The shortest: a load that the optimiser shares between cases can make any sibling look like one. */
    for (size_t i = 0; i < placements->count && !repeats; i++) {
        const struct gh_placement *other = &placements->items[i];
        if (other->is_proven && other->start >= whole.start &&
            (placements->header.type == NULL || other->start == placements->header.start) &&
            gh_holding_of(whole.type, other->start - whole.start, other->type) == GH_HOLDS_NOT)
            placements->header = *other;
    }
}

/* Whether it is nothing but room for other things, as the block of a pool and the union of a free list are.
 */
static bool is_storage(struct gh_type *type, int nesting) {
    if (type->kind == GH_ARRAY && type->element->kind == GH_SCALAR)
        return type->element->size_bytes == 1;
    if (type->kind == GH_ARRAY)
        return is_storage(type->element, nesting);
    size_t count;
    const struct gh_type_member *members = gh_members_of(type, &count);
    for (size_t i = 0; i < count && nesting < MAX_NESTING && (count == 1 || type->kind == GH_UNION); i++)
        if (2 * members[i].size_bytes > type->size_bytes && is_storage(members[i].type, nesting + 1))
            return true;
    return false;
}

/* The structs in a pool say more than the pool does. */
static void drop_storage(struct gh_placements *placements) {
    uint64_t room_bytes = 0, tenant_bytes = 0;
    for (size_t i = 0; i < placements->count; i++) {
        struct gh_type *type = placements->items[i].type;
        uint64_t *largest = is_storage(type, 0) ? &room_bytes : &tenant_bytes;
        *largest = GH_MAX(*largest, type->size_bytes);
    }
    if (tenant_bytes == 0 || room_bytes < 2 * tenant_bytes)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < placements->count; i++)
        if (!is_storage(placements->items[i].type, 0))
            placements->items[kept++] = placements->items[i];
    placements->count = kept;
}

bool gh_rules_out(const struct gh_placements *placements, const struct gh_type *type) {
    return placements->filled_bytes != 0 && type->size_bytes > placements->filled_bytes;
}

/* Behind a union of types, the code often suggests the wrong member. */
static void drop_ruled_out(struct gh_placements *placements, const struct gh_group *group) {
    for (size_t i = 0; i < placements->count && group->size_step_bytes == 0; i++) {
        const struct gh_placement *one = &placements->items[i];
        if (one->is_proven && one->start == 0 && one->type->size_bytes == group->size_bytes)
            placements->filled_bytes = group->size_bytes;
    }
    size_t kept = 0;
    for (size_t i = 0; i < placements->count; i++)
        if (placements->items[i].is_proven || !gh_rules_out(placements, placements->items[i].type))
            placements->items[kept++] = placements->items[i];
    placements->count = kept;
}

void gh_settle_placements(struct gh_placements *placements, const struct gh_group *group) {
    if (placements->count == 0)
        return;
    qsort(placements->items, placements->count, sizeof *placements->items, compare_placements);
    size_t count = placements->count;
    placements->count = 0;
    for (size_t i = 0; i < count; i++)
        gh_add_placement(placements, placements->items[i]);
    if (group->memory == GH_MEMORY_HEAP) {
        drop_storage(placements);
        drop_ruled_out(placements, group);
        find_whole(placements, group);
    }
}

/* What lies below the stack pointer is gone, unless it is so far that it is another thread's. So is what
 * overlaps a newer struct without holding it, and what overlaps a variable at all. */
void gh_move_on_stack(struct gh_placements *living, uint64_t stack_pointer,
                      const struct gh_placement *placement, bool is_local) {
    size_t kept = 0;
    for (size_t i = 0; i < living->count; i++) {
        const struct gh_placement *old = &living->items[i];
        bool is_gone = old->start < stack_pointer && stack_pointer - old->start < LARGEST_FRAME_BYTES;
        if (placement != NULL && old->start < placement->start + placement->type->size_bytes &&
            placement->start < old->start + old->type->size_bytes)
            is_gone |=
                is_local || gh_same_type(old->type, placement->type) ||
                gh_holding_of(old->type, placement->start - old->start, placement->type) != GH_HOLDS_AS_PART;
        if (!is_gone)
            living->items[kept++] = *old;
    }
    living->count = kept;
    if (placement == NULL || kept == MAX_LIVING)
        return;
    (void)GH_APPEND(living->items, living->count, living->capacity);
    for (; kept > 0 && compare_placements(&living->items[kept - 1], placement) > 0; kept--)
        living->items[kept] = living->items[kept - 1];
    living->items[kept] = *placement;
}

struct gh_cover gh_cover_at(const struct gh_placements *placements, uint64_t offset,
                            const struct gh_spot *wanted) {
    struct gh_cover cover = {.is_sure = placements->whole.is_proven, .repeats = placements->repeats};
    if (spot_at(&placements->whole, placements->repeats, offset, &cover.part))
        return cover;
    size_t low = GH_RANK(placements->items, placements->count, start, offset);
    cover = (struct gh_cover){0};
    bool holds_wanted = false;
    for (size_t i = low; i-- > 0 && low - i <= NEIGHBOURS;) {
        struct gh_spot part, loser = cover.part;
        /* In an arena, a tail ends where the next struct begins. */
        if (!spot_at(&placements->items[i], false, offset, &part) ||
            (part.offset >= part.type->size_bytes &&
             placements->items[i].start != placements->items[low - 1].start))
            continue;
        bool holds = wanted != NULL && gh_spot_holds(part, *wanted) == GH_HOLDS_AS_PART;
        if (cover.part.type == NULL || holds > holds_wanted ||
            (holds == holds_wanted && part.type->size_bytes >= cover.part.type->size_bytes)) {
            cover.part = part;
            holds_wanted = holds;
        } else {
            loser = part;
        }
        if (loser.type != NULL && gh_spot_holds(cover.part, loser) == GH_HOLDS_NOT &&
            gh_spot_holds(loser, cover.part) == GH_HOLDS_NOT)
            cover.rival = loser.type;
    }
    return cover;
}
