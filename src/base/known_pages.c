#include "base/known_pages.h"

#include "base/sys.h"

uintptr_t gh_known_pages[GH_KNOWN_PAGE_SETS][2];
struct gh_known_page_state gh_known_page_state;
struct gh_unique_addresses gh_unique_addresses;

/* An entry never moves within its set, since it could so escape gh_forget_pages. */
void gh_know_page(uintptr_t address) {
    static unsigned turn;
    uintptr_t *set = gh_known_pages[(address >> GH_KNOWN_PAGE_SHIFT) % GH_KNOWN_PAGE_SETS];
    unsigned way = GH_LOAD(set[0]) == 0 ? 0 : GH_LOAD(set[1]) == 0 ? 1 : GH_ADD(turn, 1) % 2;
    GH_STORE(gh_known_page_state.page_bytes, (uint32_t)gh_page_bytes());
    GH_STORE(set[way], address | gh_low_bits(GH_KNOWN_PAGE_SHIFT));
}

void gh_forget_known_pages(uintptr_t start, size_t bytes) {
    uintptr_t first = start >> GH_KNOWN_PAGE_SHIFT;
    size_t count = gh_align_up(bytes, GH_LOAD(gh_known_page_state.page_bytes)) >> GH_KNOWN_PAGE_SHIFT;
    for (size_t i = 0; i < GH_MIN(count, (size_t)GH_KNOWN_PAGE_SETS); i++) {
        uintptr_t *set = gh_known_pages[(first + i) % GH_KNOWN_PAGE_SETS];
        for (size_t way = 0; way < 2; way++) {
            uintptr_t last = GH_LOAD(set[way]);
            if ((last >> GH_KNOWN_PAGE_SHIFT) - first < count && last != 0) {
                GH_STORE(set[way], 0);
                GH_ADD(gh_known_page_state.losses, 1);
            }
        }
    }
}
