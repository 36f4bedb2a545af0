#include "heap/pages/guard_supply.h"

#include "base/sys.h"

/* So what lies ready is at most a quarter of what has been used. */
enum { NEEDS_PER_ORDER = 4 * GH_SUPPLY_CELLS };

static struct gh_supply *supply;
static uint64_t needed_cells, taken_cells;

void gh_supply_start(struct gh_supply *room, int descriptor, uint64_t device, uint64_t inode) {
    supply = room;
    needed_cells = taken_cells = 0;
    supply->descriptor = (uint64_t)descriptor;
    supply->device = device;
    GH_PUBLISH(supply->inode, inode);
    GH_PUBLISH(gh_heap_books.guarded.supply, (uintptr_t)room);
}

bool gh_supply_runs_low(void) {
    uint64_t open_orders = supply->ordered - taken_cells / GH_SUPPLY_CELLS;
    return open_orders < GH_MIN(++needed_cells / NEEDS_PER_ORDER, (uint64_t)GH_SUPPLY_ORDERS);
}

void gh_supply_order(uintptr_t first_cell) {
    GH_STORE(supply->first_cells[supply->ordered % GH_SUPPLY_ORDERS], first_cell);
    GH_PUBLISH(supply->ordered, supply->ordered + 1);
}

uintptr_t gh_supply_take(void) {
    uint64_t order = taken_cells / GH_SUPPLY_CELLS;
    if (order == supply->ordered || GH_ACQUIRE(supply->delivered) == (uint8_t)order)
        return 0;
    return supply->first_cells[order % GH_SUPPLY_ORDERS] +
           taken_cells++ % GH_SUPPLY_CELLS * 2 * gh_page_bytes();
}
