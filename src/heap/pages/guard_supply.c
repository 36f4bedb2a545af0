#include "heap/pages/guard_supply.h"

#include "base/sys.h"
#include "heap/common/mode.h"

/* So what lies ready is at most half of what has been used, and an eighth of the pool. */
enum { NEEDS_PER_ORDER = 2 * GH_SUPPLY_CELLS, POOL_PER_ORDER = 8 * GH_SUPPLY_CELLS };

static struct gh_supply *supply;
static uint64_t needed_cells, taken_cells;

void gh_supply_start(struct gh_supply *room, int descriptor, uint64_t device, uint64_t inode) {
    supply = room;
    needed_cells = taken_cells = 0;
    *supply = (struct gh_supply){.descriptor = (uint64_t)descriptor, .device = device};
    GH_PUBLISH(supply->inode, inode);
    GH_PUBLISH(gh_heap_books.guarded.supply, (uintptr_t)room);
}

bool gh_supply_runs_low(void) {
    uint64_t open_orders = supply->ordered - taken_cells / GH_SUPPLY_CELLS;
    uint64_t most_orders = GH_MIN(GH_LOAD(gh_mode.most_guarded) / POOL_PER_ORDER, (size_t)GH_SUPPLY_ORDERS);
    needed_cells++;
    return open_orders < GH_MIN(needed_cells / NEEDS_PER_ORDER, most_orders);
}

void gh_supply_order(uintptr_t first_cell) {
    GH_STORE(supply->first_pages[supply->ordered % GH_SUPPLY_ORDERS], first_cell / gh_page_bytes());
    GH_PUBLISH(supply->ordered, supply->ordered + 1);
}

uintptr_t gh_supply_take(void) {
    uint64_t order = taken_cells / GH_SUPPLY_CELLS;
    if (order == supply->ordered || GH_ACQUIRE(supply->delivered) == (uint8_t)order)
        return 0;
    uint64_t first_page = GH_ACQUIRE(supply->first_pages[order % GH_SUPPLY_ORDERS]);
    /* A signal handler may have forked meanwhile, and returned in the child, where the orders are gone. */
    if (GH_LOAD(supply->inode) == 0)
        return 0;
    return (first_page + taken_cells++ % GH_SUPPLY_CELLS * 2) * gh_page_bytes();
}
