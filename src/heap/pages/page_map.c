#include "heap/pages/page_map.h"

#include "base/sys.h"
#include "heap/common/mode.h"

#define HOLE gh_page_map_hole

struct gh_leaf *gh_page_map[GH_LEAF_COUNT];
struct gh_lock gh_page_map_lock;
struct gh_hole gh_page_map_hole;

static struct gh_leaf *reserved_leaf;
static uintptr_t first_place;
static bool is_stuck;

void gh_page_map_start(uintptr_t start, size_t bytes, uintptr_t place) {
    HOLE = (struct gh_hole){start + bytes, ((size_t)1 << GH_LEAF_SHIFT) - bytes};
    first_place = place;
    gh_mode_set_covered_end(HOLE.start);
}

bool gh_page_map_is_stuck(void) {
    return GH_LOAD(is_stuck);
}

static void add_leaf(uintptr_t address, struct gh_leaf *leaf) GH_REQUIRES(gh_page_map_lock) {
    leaf->next = gh_heap_books.leaves;
    GH_PUBLISH(gh_heap_books.leaves, leaf);
    GH_PUBLISH(gh_page_map[address >> GH_LEAF_SHIFT], leaf);
}

static void close_hole(void) {
    GH_PUBLISH(HOLE.bytes, 0);
    gh_mode_set_covered_end((uintptr_t)1 << GH_USER_ADDRESS_BITS);
}

static size_t short_leaf_bytes(void) {
    size_t units = (uint32_t)HOLE.start >> GH_UNIT_SHIFT;
    return gh_align_up(offsetof(struct gh_leaf, units) + units * sizeof(struct gh_unit), gh_page_bytes());
}

static void complete_first_leaf(void) GH_REQUIRES(gh_page_map_lock) {
    if (HOLE.bytes == 0 || is_stuck)
        return;
    enum gh_placed placed = GH_PLACED;
    if (gh_page_map[HOLE.start >> GH_LEAF_SHIFT]) {
        placed = gh_map_at(first_place + short_leaf_bytes(), sizeof(struct gh_leaf) - short_leaf_bytes(),
                           PROT_READ | PROT_WRITE);
        if (placed == GH_PLACED)
            gh_advise((void *)first_place, sizeof(struct gh_leaf), MADV_NOHUGEPAGE);
    }
    GH_STORE(is_stuck, placed == GH_OCCUPIED);
    if (placed == GH_PLACED)
        close_hole();
}

static void cover(uintptr_t address) GH_REQUIRES(gh_page_map_lock) {
    bool is_first = HOLE.bytes > 0 && address < HOLE.start && (address ^ HOLE.start) >> GH_LEAF_SHIFT == 0;
    enum gh_placed placed =
        is_first ? gh_map_at(first_place, short_leaf_bytes(), PROT_READ | PROT_WRITE) : GH_OCCUPIED;
    if (placed == GH_PLACED)
        add_leaf(address, (struct gh_leaf *)first_place);
    if (placed != GH_OCCUPIED)
        return;
    /* Whatever the address, since the fast path of free stops at the hole. */
    complete_first_leaf();
    if (gh_page_map[address >> GH_LEAF_SHIFT])
        return;
    struct gh_leaf *leaf = gh_map_books(sizeof *leaf);
    if (leaf)
        add_leaf(address, leaf);
}

bool gh_page_map_cover(uintptr_t address) {
    if (gh_leaf_find(address))
        return true;
    if (address >> GH_LEAF_SHIFT >= GH_LEAF_COUNT)
        return false;
    gh_lock(&gh_page_map_lock);
    if (!gh_leaf_find(address))
        cover(address);
    gh_unlock(&gh_page_map_lock);
    return gh_leaf_find(address) != NULL;
}

bool gh_page_map_reserve(void) {
    gh_lock(&gh_page_map_lock);
    complete_first_leaf();
    gh_unlock(&gh_page_map_lock);
    if (GH_LOAD(HOLE.bytes) > 0)
        return false;
    if (!reserved_leaf)
        reserved_leaf = gh_map_books(sizeof *reserved_leaf);
    return reserved_leaf != NULL;
}

void gh_page_map_cover_reserved(uintptr_t address) {
    gh_lock(&gh_page_map_lock);
    if (!gh_leaf_find(address)) {
        add_leaf(address, reserved_leaf);
        reserved_leaf = NULL;
    }
    gh_unlock(&gh_page_map_lock);
}

// NOLINTBEGIN(readability-non-const-parameter): the builtin writes the list
void gh_list_append(uint32_t *list, struct gh_unit *unit) {
    uint32_t number = gh_unit_number(unit);
    if (*list == 0) {
        GH_STORE(unit->next, number);
        unit->previous = number;
        GH_STORE(*list, number);
        return;
    }
    struct gh_unit *first = gh_unit_numbered(*list);
    GH_STORE(unit->next, *list);
    unit->previous = first->previous;
    GH_STORE(gh_unit_numbered(first->previous)->next, number);
    first->previous = number;
}

void gh_list_remove(uint32_t *list, struct gh_unit *unit) {
    uint32_t number = gh_unit_number(unit);
    if (*list == number)
        GH_STORE(*list, unit->next == number ? 0 : unit->next);
    GH_STORE(gh_unit_numbered(unit->previous)->next, unit->next);
    gh_unit_numbered(unit->next)->previous = unit->previous;
}
// NOLINTEND(readability-non-const-parameter)
