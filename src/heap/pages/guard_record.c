#include "heap/pages/guard_record.h"

#include "base/libc.h"

#include <string.h>

#define BOOKS (gh_heap_books.guarded)

struct gh_unit gh_guarded_unit;

void gh_record_describe(struct gh_guarded *record, struct gh_block *block) {
    *block = (struct gh_block){.address = record->address,
                               .size_bytes = record->size_bytes,
                               .room_bytes =
                                   gh_record_page(record) + gh_record_pages_bytes(record) - record->address,
                               .unit = &gh_guarded_unit,
                               .state = &record->state};
    gh_describe_state(block, GH_ACQUIRE(record->state));
}

void gh_record_fill(struct gh_guarded *record, const struct gh_request *request) {
    record->size_bytes = request->size_bytes;
    record->allocated_site = request->site;
    record->allocated_thread = gh_libc_thread_id();
    if (request->guard == GH_GUARD_END)
        record->address +=
            gh_align_down(gh_record_pages_bytes(record) - record->size_bytes, request->alignment);
    size_t before_bytes = gh_margin_before(record, gh_page_bytes());
    if (before_bytes)
        memset((void *)(record->address - before_bytes), record->pattern, before_bytes);
    size_t after_bytes = gh_margin_after(record, gh_page_bytes());
    if (after_bytes)
        memset((void *)(record->address + record->size_bytes), record->pattern, after_bytes);
}

bool gh_guarded_nearest(uintptr_t address, struct gh_block *block) {
    struct gh_guarded *nearest = NULL;
    uint64_t least = GH_GUARDED_REACH;
    for (uint64_t number = GH_ACQUIRE(BOOKS.count); number > 0; number--) {
        struct gh_guarded *record = gh_record_numbered(number);
        uint64_t distance = gh_guarded_distance(record, GH_ACQUIRE(record->state), address);
        if (distance < least) {
            nearest = record;
            least = distance;
        }
    }
    if (nearest)
        gh_record_describe(nearest, block);
    return nearest != NULL;
}

/* Not memcmp, whose masked loads are very slow beside a page that is missing. */
static bool is_all(uint8_t pattern, const uint8_t *bytes, size_t count) {
    uint64_t word, wanted = pattern * UINT64_C(0x0101010101010101), changes = 0;
    for (; count >= sizeof word; count -= sizeof word) {
        __builtin_memcpy(&word, bytes + count - sizeof word, sizeof word);
        changes |= word ^ wanted;
    }
    while (count > 0)
        changes |= bytes[--count] ^ pattern;
    return changes == 0;
}

uintptr_t gh_guarded_damage(const struct gh_guarded *record) {
    const uint8_t *start = (const uint8_t *)record->address, *end = start + record->size_bytes;
    size_t before_bytes = gh_margin_before(record, gh_page_bytes());
    size_t after_bytes = gh_margin_after(record, gh_page_bytes());
    if (is_all(record->pattern, end, after_bytes) &&
        is_all(record->pattern, start - before_bytes, before_bytes))
        return 0;
    for (size_t i = 0; i < after_bytes; i++)
        if (end[i] != record->pattern)
            return (uintptr_t)(end + i);
    for (size_t i = 1; i <= before_bytes; i++)
        if (*(start - i) != record->pattern)
            return (uintptr_t)(start - i);
    return 0;
}

void gh_guarded_iterate(void (*visit)(const struct gh_block *, void *), void *context) {
    for (uint64_t number = 1; number <= BOOKS.count; number++) {
        struct gh_block block;
        gh_record_describe(gh_record_numbered(number), &block);
        if (block.family)
            visit(&block, context);
    }
}
