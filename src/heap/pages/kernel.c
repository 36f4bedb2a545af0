#include "heap/pages/kernel.h"

#include "base/sys.h"
#include "heap/pages/arena.h"
#include "heap/pages/page_map.h"

enum trust { UNTRIED, WORKS, IGNORED };

/* Holds one whole page of any size, to try advice on. */
static char probe_area[2 * GH_LARGEST_PAGE_BYTES];

static char *probe_page(void) {
    return (char *)gh_align_up((uintptr_t)probe_area, GH_LARGEST_PAGE_BYTES);
}

/* An emulator may say yes to MADV_DONTNEED and do nothing. */
static bool discarding_is_ignored(void) {
    static enum trust trust;
    static bool trying;
    if (GH_LIKELY(GH_LOAD(trust) != UNTRIED))
        return GH_LOAD(trust) == IGNORED;
    /* While another thread tries it, the way round is the safe one. */
    if (__atomic_exchange_n(&trying, true, __ATOMIC_ACQUIRE))
        return true;
    GH_STORE(*probe_page(), 1);
    if (gh_advise(probe_page(), gh_page_bytes(), MADV_DONTNEED))
        GH_STORE(trust, GH_LOAD(*probe_page()) ? IGNORED : WORKS);
    GH_PUBLISH(trying, false);
    return GH_LOAD(trust) == IGNORED;
}

/* Part of a huge page stays charged to the control group until the page is split, which MADV_DONTNEED leaves
 * for later and MADV_FREE does at once. */
void gh_kernel_split_huge_page(uintptr_t address) {
    struct gh_arena *arena = gh_leaf_find(address) ? gh_arena_at(address) : NULL;
    if (arena && (GH_LOAD(arena->huge_pages) & gh_huge_page_bit(address)) && GH_LOAD(arena->base)) {
        __atomic_and_fetch(&arena->huge_pages, ~gh_huge_page_bit(address), __ATOMIC_RELAXED);
        gh_advise((void *)address, gh_page_bytes(), MADV_FREE);
    }
}

static bool replace(uintptr_t address, size_t bytes) {
    if (!gh_map((void *)address, bytes, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_NORESERVE))
        return false;
    gh_advise((void *)address, bytes, MADV_NOHUGEPAGE);
    return true;
}

bool gh_kernel_discard(uintptr_t address, size_t bytes) {
    if (discarding_is_ignored())
        return replace(address, bytes);
    if (address % GH_HUGE_BYTES != 0)
        gh_kernel_split_huge_page(address);
    if ((address + bytes) % GH_HUGE_BYTES != 0)
        gh_kernel_split_huge_page(address + bytes - gh_page_bytes());
    if (gh_advise((void *)address, bytes, MADV_DONTNEED))
        return true;
    /* The program has locked some of them. A lock ends with its block, as when glibc unmaps it, but a process
     * that has locked all of its memory means to keep it. */
    return gh_advise(probe_page(), gh_page_bytes(), MADV_FREE) && replace(address, bytes);
}

bool gh_kernel_offer(uintptr_t address, size_t bytes) {
    return !discarding_is_ignored() && gh_advise((void *)address, bytes, MADV_FREE);
}

bool gh_kernel_reset(uintptr_t address, size_t bytes) {
    static const int defaults[] = {MADV_DOFORK, MADV_KEEPONFORK, MADV_DODUMP, MADV_NOHUGEPAGE};
    for (size_t i = 0; i < GH_COUNT_OF(defaults); i++)
        gh_advise((void *)address, bytes, defaults[i]);
    return gh_protect((void *)address, bytes, PROT_READ | PROT_WRITE);
}

void gh_kernel_end_lock(uintptr_t address, size_t bytes, uintptr_t sample) {
    if (!gh_advise((void *)gh_align_down(sample, gh_page_bytes()), gh_page_bytes(), MADV_FREE))
        gh_kernel_discard(address, bytes);
}

void gh_kernel_populate(uintptr_t address, size_t bytes) {
    gh_advise((void *)address, bytes, GH_MADV_POPULATE_WRITE);
}

/* The advice lasts only for that fault, so the kernel never fills in pages that we release. */
void gh_kernel_populate_huge(uintptr_t address) {
    gh_advise((void *)address, GH_HUGE_BYTES, MADV_HUGEPAGE);
    if (!gh_advise((void *)address, GH_HUGE_BYTES, GH_MADV_POPULATE_WRITE))
        *(volatile char *)address = 0;
    gh_advise((void *)address, GH_HUGE_BYTES, MADV_NOHUGEPAGE);
    __atomic_or_fetch(&gh_arena_at(address)->huge_pages, gh_huge_page_bit(address), __ATOMIC_RELAXED);
}
