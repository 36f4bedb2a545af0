/* One record of a guarded block, and the block's margins. No lock. */
#ifndef GH_HEAP_PAGES_GUARD_RECORD_H
#define GH_HEAP_PAGES_GUARD_RECORD_H

#include "base/sys.h"
#include "heap/pages/guarded.h"

GH_INLINE struct gh_guarded *gh_record_numbered(uint64_t number) {
    return (struct gh_guarded *)gh_heap_books.guarded.areas[GH_AREA_RECORDS].start + (number - 1);
}

GH_INLINE uintptr_t gh_record_page(const struct gh_guarded *record) {
    return gh_align_down(record->address, gh_page_bytes());
}

GH_INLINE size_t gh_record_pages_bytes(const struct gh_guarded *record) {
    return gh_align_up(record->size_bytes, gh_page_bytes());
}

void gh_record_describe(struct gh_guarded *record, struct gh_block *block);
/* Places the block on the open pages at the record's address, and writes its margins. */
void gh_record_fill(struct gh_guarded *record, const struct gh_request *request);

#endif
