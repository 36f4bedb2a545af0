#include "heap/pages/page_map.h"

#include "base/sys.h"

struct gh_leaf *gh_page_map[GH_LEAF_COUNT];
struct gh_lock gh_page_map_lock;

static struct gh_leaf *reserved_leaf;

static void add_leaf(uintptr_t address, struct gh_leaf *leaf) GH_REQUIRES(gh_page_map_lock) {
    leaf->next = gh_heap_books.leaves;
    GH_PUBLISH(gh_heap_books.leaves, leaf);
    GH_PUBLISH(gh_page_map[address >> GH_LEAF_SHIFT], leaf);
}

bool gh_page_map_cover(uintptr_t address) {
    if (gh_leaf_find(address))
        return true;
    if (address >> GH_LEAF_SHIFT >= GH_LEAF_COUNT)
        return false;
    gh_lock(&gh_page_map_lock);
    struct gh_leaf *leaf = gh_leaf_find(address);
    if (!leaf) {
        leaf = gh_map_books(sizeof *leaf);
        if (leaf)
            add_leaf(address, leaf);
    }
    gh_unlock(&gh_page_map_lock);
    return leaf != NULL;
}

bool gh_page_map_reserve(void) {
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
