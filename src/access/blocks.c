#include "access/blocks.h"

#include "access/host.h"

enum { PAGE_SHIFT = 12, PAGES_KEPT = 1024, GENERATION_SHIFT = 36 };

static uintptr_t block_of_page[PAGES_KEPT];
static uint64_t foreign_pages[PAGES_KEPT];
static uint64_t long_blocks;

void gh_blocks_note(size_t size_bytes) {
    if (size_bytes > GH_UNIT_BYTES)
        GH_ADD(long_blocks, 1);
}

bool gh_block_holding(uintptr_t address, struct gh_block *block) {
    uintptr_t page = address >> PAGE_SHIFT;
    const struct gh_heap_books *heap = gh_host->root->heap;
    uint64_t generation =
        GH_LOAD(long_blocks) + GH_LOAD(heap->blocks.arenas_added) + GH_LOAD(heap->large.allocations);
    uint64_t stamp = page | generation << GENERATION_SHIFT;
    if (GH_LOAD(foreign_pages[page % PAGES_KEPT]) == stamp)
        return false;

    uintptr_t *kept = &block_of_page[address / GH_UNIT_BYTES % PAGES_KEPT];
    uintptr_t start = GH_LOAD(*kept);
    if (start && start <= address && gh_long_block_holds(start, address, block))
        return true;
    if (gh_heap_block_at(address, block)) {
        uintptr_t wanted = block->size_bytes > GH_UNIT_BYTES ? block->address : 0;
        if (wanted != start)
            GH_STORE(*kept, wanted);
        return true;
    }
    if (gh_heap_find(address, block) == GH_FAULT_FOREIGN)
        GH_STORE(foreign_pages[page % PAGES_KEPT], stamp);
    return false;
}
