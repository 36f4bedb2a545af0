#include "cli/common/huge_heap.h"

#include "base/sys.h"

#include <stdlib.h>
#include <unistd.h>

void gh_use_huge_heap(void) {
    const size_t huge_bytes = 2 * GH_MIB, page_bytes = gh_page_bytes();
    /* malloc goes on from a page before the boundary, so its headers leave the huge page untouched. */
    uintptr_t now = (uintptr_t)sbrk(0), boundary = gh_align_up(now + 2 * page_bytes, huge_bytes);
    if ((intptr_t)sbrk((intptr_t)(boundary - page_bytes - now)) == -1)
        return;
    /* Once glibc has unmapped a block, it takes smaller ones from the break, and keeps that much there. */
    void *volatile room = malloc(huge_bytes + 2 * page_bytes);
    free(room);
    room = malloc(huge_bytes + page_bytes);
    gh_advise((void *)boundary, huge_bytes, MADV_HUGEPAGE);
    free(room);
}
