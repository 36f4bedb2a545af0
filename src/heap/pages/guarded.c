#include "heap/pages/guarded.h"

#include "base/options.h"
#include "base/sys.h"
#include "heap/common/mode.h"
#include "heap/pages/guard.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>

#define BOOKS (gh_heap_books.guarded)
#define LOCKED GH_REQUIRES(BOOKS.lock)

enum {
    CELL_MAX_PAGES = 32,
    /* A queue below these two has the cells of that many pages. */
    MAPPING_QUEUE = CELL_MAX_PAGES + 1,
    EMPTY_QUEUE = MAPPING_QUEUE + 1,
    QUEUES = EMPTY_QUEUE + 1,

    /* Of the 65,530 that a process has by default. */
    MAX_MAPPINGS = 10000,
    CELLS_STEP_BYTES = 2 << 20,
    /* Freed blocks that are remembered. */
    KEPT_EMPTY = 256,
    KEPT_OF_SAMPLE = 4096,
    KEPT_OF_ALL = 1 << 21,
    /* An access further than this from every block is not blamed on one. */
    REACH_BYTES = 64 << 10,
    /* Once an area has come round, live blocks are in the way. */
    PLACE_TRIES = 4096,
    /* Cells of one page are opened this many at a time, once the program has shown that it wants many. */
    BATCH_CELLS = 32,
    BLOCKS_BEFORE_BATCHES = 4096,
};

/* Records are numbered from 1. */
struct queue {
    uint32_t oldest, newest, count;
};

struct gh_unit gh_guarded_unit;

static size_t area_bytes;
static size_t cursors[GH_AREA_RECORDS] GH_GUARDED_BY(BOOKS.lock);
static struct queue queues[QUEUES] GH_GUARDED_BY(BOOKS.lock);
static uint32_t unused GH_GUARDED_BY(BOOKS.lock); /* a list of records without a block */
static size_t kept GH_GUARDED_BY(BOOKS.lock), indexed GH_GUARDED_BY(BOOKS.lock);
static size_t mappings GH_GUARDED_BY(BOOKS.lock), longest_bytes GH_GUARDED_BY(BOOKS.lock);
static struct gh_random patterns GH_GUARDED_BY(BOOKS.lock);
static bool has_cells, may_batch;
/* Reserved records of one-page cells. */
static struct {
    uint32_t numbers[BATCH_CELLS], count, taken;
    bool are_open;
} ready GH_GUARDED_BY(BOOKS.lock);

void gh_guarded_start(struct gh_random *random) GH_UNCHECKED_LOCKS {
    /* The second eighth of the address space: below the arenas, and far from the kernel's choices. */
    uintptr_t on_first_stack = getauxval(AT_RANDOM) | (uintptr_t)1 << 35;
    uintptr_t eighth =
        (uintptr_t)1 << (GH_MIN(gh_highest_bit(on_first_stack), GH_USER_ADDRESS_BITS - 1U) - 2);
    area_bytes = eighth / 16;
    for (size_t area = 0; area < GH_AREAS; area++)
        BOOKS.areas[area].start = gh_align_down(
            eighth + (3 + 2 * area) * area_bytes + gh_random_next(random) % (area_bytes / 2), GH_HUGE_BYTES);
    gh_random_split(random, &patterns);
    has_cells = gh_guards_all();
}

static struct gh_guarded *numbered(uint64_t number) {
    return (struct gh_guarded *)BOOKS.areas[GH_AREA_RECORDS].start + (number - 1);
}

static uintptr_t first_page(const struct gh_guarded *record) {
    return gh_align_down(record->address, gh_page_bytes());
}

static size_t pages_bytes(const struct gh_guarded *record) {
    return gh_align_up(record->size_bytes, gh_page_bytes());
}

static void describe(struct gh_guarded *record, struct gh_block *block) {
    *block = (struct gh_block){.address = record->address,
                               .size_bytes = record->size_bytes,
                               .room_bytes = first_page(record) + pages_bytes(record) - record->address,
                               .unit = &gh_guarded_unit,
                               .state = &record->state};
    gh_describe_state(block, GH_ACQUIRE(record->state));
}

/* ---- The tables ---- */

static bool extend(enum gh_guarded_area area, size_t more_bytes) LOCKED {
    struct gh_guarded_range *range = &BOOKS.areas[area];
    uintptr_t end = range->start + range->bytes;
    if (range->bytes + more_bytes > area_bytes ||
        gh_map_at(end, more_bytes, PROT_READ | PROT_WRITE) != GH_PLACED)
        return false;
    gh_advise((void *)end, more_bytes, MADV_NOHUGEPAGE);
    if (area == GH_AREA_CELLS && !gh_guard_mark(end, more_bytes)) {
        gh_unmap((void *)end, more_bytes);
        GH_STORE(has_cells, false);
        return false;
    }
    GH_PUBLISH(range->bytes, range->bytes + more_bytes);
    return true;
}

static size_t bucket_count(void) LOCKED {
    return BOOKS.areas[GH_AREA_INDEX].bytes / sizeof(uint32_t);
}

/* The index is by first page. Neighbours get neighbouring buckets, and the product spreads equal strides. */
static uint32_t *bucket_of(uintptr_t address) LOCKED {
    uint64_t pair = address >> (gh_lowest_bit(gh_page_bytes()) + 1);
    return (uint32_t *)BOOKS.areas[GH_AREA_INDEX].start +
           ((pair + ((pair >> 6) * UINT64_C(0x9e3779b97f4a7c15) >> 32)) & (bucket_count() - 1));
}

static void link_in(uint32_t number) LOCKED {
    uint32_t *bucket = bucket_of(numbered(number)->address);
    numbered(number)->next = *bucket;
    *bucket = number;
}

static void grow_index(void) LOCKED {
    size_t old_count = bucket_count();
    if (!extend(GH_AREA_INDEX, GH_MAX(old_count * sizeof(uint32_t), gh_page_bytes())))
        return;
    memset((void *)BOOKS.areas[GH_AREA_INDEX].start, 0, old_count * sizeof(uint32_t));
    for (uint32_t number = 1; number <= BOOKS.count; number++)
        if (gh_state_is_live(numbered(number)->state))
            link_in(number);
}

/* The link to the live block that starts on that page, or one that holds 0. */
static uint32_t *link_to(uintptr_t page) LOCKED {
    uint32_t *link = bucket_of(page);
    while (*link && first_page(numbered(*link)) != page)
        link = &numbered(*link)->next;
    return link;
}

static void set_unused(uint32_t number) LOCKED {
    numbered(number)->next = unused;
    unused = number;
}

static uint32_t new_record(void) LOCKED {
    uint32_t number = unused;
    if (number) {
        unused = numbered(number)->next;
        return number;
    }
    size_t bytes = BOOKS.areas[GH_AREA_RECORDS].bytes;
    if (BOOKS.count == UINT32_MAX - 1 ||
        ((BOOKS.count + 1) * sizeof(struct gh_guarded) > bytes &&
         !extend(GH_AREA_RECORDS, gh_align_up(bytes / 2 + 1, gh_page_bytes()))))
        return 0;
    GH_PUBLISH(BOOKS.count, BOOKS.count + 1);
    return (uint32_t)BOOKS.count;
}

/* The oldest freed record of a queue, if it has been remembered for long enough. Otherwise 0. */
static uint32_t recycle(unsigned which) LOCKED {
    struct queue *queue = &queues[which];
    size_t limit =
        gh_guards_all() ? GH_MIN((size_t)KEPT_OF_ALL, 4 * GH_LOAD(gh_mode.most_guarded)) : KEPT_OF_SAMPLE;
    if (which == EMPTY_QUEUE ? queue->count < KEPT_EMPTY : kept < limit || queue->count <= limit / 32)
        return 0;
    uint32_t number = queue->oldest;
    queue->oldest = numbered(number)->next;
    queue->count--;
    kept -= which != EMPTY_QUEUE;
    GH_STORE(numbered(number)->state, 0);
    return number;
}

static void remember(uint32_t number) LOCKED {
    unsigned which = numbered(number)->queue;
    struct queue *queue = &queues[which];
    *(queue->count++ ? &numbered(queue->newest)->next : &queue->oldest) = number;
    queue->newest = number;
    kept += which != EMPTY_QUEUE;
}

/* ---- Places ---- */

/* Addresses between two pages that no block of this round has. 0 if the area is too small. */
static uintptr_t next_place(enum gh_guarded_area area, size_t bytes, size_t alignment) LOCKED {
    struct gh_guarded_range *range = &BOOKS.areas[area];
    size_t page_bytes = gh_page_bytes(), most_bytes = bytes + alignment + 2 * page_bytes;
    if (most_bytes > area_bytes)
        return 0;
    if (cursors[area] + most_bytes > area_bytes)
        cursors[area] = 0;
    uintptr_t place = gh_align_up(range->start + cursors[area] + page_bytes, alignment);
    cursors[area] = place + bytes + page_bytes - range->start;
    GH_STORE(range->bytes, GH_MAX(range->bytes, (uint64_t)cursors[area]));
    return place;
}

/* Cells share their guards. */
static uintptr_t next_cell(size_t bytes) LOCKED {
    const struct gh_guarded_range *range = &BOOKS.areas[GH_AREA_CELLS];
    size_t end = cursors[GH_AREA_CELLS] + gh_page_bytes() + bytes;
    while (end + gh_page_bytes() > range->bytes)
        if (!extend(GH_AREA_CELLS, CELLS_STEP_BYTES))
            return 0;
    cursors[GH_AREA_CELLS] = end;
    return range->start + end - bytes;
}

static uintptr_t place_for(unsigned queue, size_t bytes, size_t alignment) LOCKED {
    if (queue < MAPPING_QUEUE)
        return next_cell(bytes);
    if (queue == MAPPING_QUEUE && mappings >= MAX_MAPPINGS)
        return 0;
    for (size_t tries = 0; tries < PLACE_TRIES; tries++) {
        uintptr_t place =
            next_place(queue == EMPTY_QUEUE ? GH_AREA_EMPTY : GH_AREA_MAPPINGS, bytes, alignment);
        if (!place || !*link_to(place))
            return place;
    }
    return 0;
}

/* Gives a record whose address is its first page, which is not accessible yet, or 0. */
static uint32_t reserve(unsigned queue, size_t bytes, size_t alignment) LOCKED {
    if (indexed >= bucket_count())
        grow_index();
    uint32_t number = bucket_count() ? recycle(queue) : 0;
    uintptr_t place = number && queue < MAPPING_QUEUE ? first_page(numbered(number)) : 0;
    if (!number && (!bucket_count() || !(number = new_record())))
        return 0;
    if (!place && !(place = place_for(queue, bytes, alignment))) {
        set_unused(number);
        return 0;
    }
    mappings += queue == MAPPING_QUEUE;
    /* As a canary's first byte, it is no terminator, letter or -1. */
    uint8_t pattern = bytes ? (uint8_t)(0x80 | gh_random_next(&patterns) % 0x40) : 0;
    *numbered(number) = (struct gh_guarded){.address = place, .pattern = pattern, .queue = (uint8_t)queue};
    return number;
}

static bool open_pages(unsigned queue, uintptr_t place, size_t bytes) {
    if (queue != MAPPING_QUEUE)
        return queue == EMPTY_QUEUE || gh_guard_unmark(place, bytes);
    /* Without MAP_NORESERVE, so that the kernel refuses an absurd size as it does for glibc. */
    void *mapping = gh_map((void *)place, bytes, PROT_READ | PROT_WRITE, 0);
    if (mapping && (uintptr_t)mapping != place)
        gh_unmap(mapping, bytes);
    return (uintptr_t)mapping == place;
}

/* ---- Batches ---- */

static bool advise_ready(const struct iovec *pages, int advice) LOCKED {
    return GH_SYSCALL(GH_SYS_PROCESS_MADVISE, GH_PIDFD_SELF, pages, ready.count, advice, 0) ==
           (long)(ready.count * gh_page_bytes());
}

/* Two calls take the place of a call and a page fault for each cell. */
GH_NOINLINE static void open_batch(void) LOCKED {
    static struct iovec pages[BATCH_CELLS]; /* not on the caller's stack, which may be short */
    if (GH_SYSCALL(SYS_prctl, PR_GET_SECCOMP) != 0) {
        GH_STORE(may_batch, false);
        return;
    }
    uint32_t number;
    ready.count = ready.taken = 0;
    while (ready.count < BATCH_CELLS && (number = reserve(1, gh_page_bytes(), gh_page_bytes()))) {
        pages[ready.count] = (struct iovec){(void *)numbered(number)->address, gh_page_bytes()};
        ready.numbers[ready.count++] = number;
    }
    ready.are_open = advise_ready(pages, GH_MADV_GUARD_REMOVE);
    if (ready.are_open)
        advise_ready(pages, GH_MADV_POPULATE_WRITE);
    else
        GH_STORE(may_batch, false);
}

/* As `reserve` for one page, which may be open already. */
static uint32_t reserve_page(bool *is_open) LOCKED {
    if (ready.taken == ready.count && GH_LOAD(may_batch) && BOOKS.allocations >= BLOCKS_BEFORE_BATCHES)
        open_batch();
    if (ready.taken == ready.count)
        return reserve(1, gh_page_bytes(), gh_page_bytes());
    *is_open = ready.are_open;
    return ready.numbers[ready.taken++];
}

void gh_guarded_allow_batches(void) {
    GH_STORE(may_batch, true);
}

/* The wait is bounded, since the caller may have interrupted the lock's holder. */
void gh_guarded_forbid_batches(void) GH_UNCHECKED_LOCKS {
    enum { MOST_NAPS = 1000 };
    static const struct timespec nap = {.tv_nsec = 1000 * 1000L};
    if (!__atomic_exchange_n(&may_batch, false, __ATOMIC_SEQ_CST))
        return;
    for (size_t naps = 0; naps < MOST_NAPS; naps++) {
        if (gh_try_lock(&BOOKS.lock)) {
            gh_unlock(&BOOKS.lock);
            return;
        }
        GH_SYSCALL(SYS_futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, &nap);
    }
}

/* ---- Blocks ---- */

static void fill_record(struct gh_guarded *record, const struct gh_request *request) {
    record->size_bytes = request->size_bytes;
    record->allocated_site = request->site;
    record->allocated_thread = gh_libc_thread_id();
    if (request->guard == GH_GUARD_END)
        record->address += gh_align_down(pages_bytes(record) - record->size_bytes, request->alignment);
    size_t before_bytes = gh_margin_before(record, gh_page_bytes());
    if (before_bytes)
        memset((void *)(record->address - before_bytes), record->pattern, before_bytes);
    size_t after_bytes = gh_margin_after(record, gh_page_bytes());
    if (after_bytes)
        memset((void *)(record->address + record->size_bytes), record->pattern, after_bytes);
}

static bool allocate_in(unsigned queue, const struct gh_request *request, struct gh_block *block) {
    size_t bytes = gh_align_up(request->size_bytes, gh_page_bytes());
    bool is_open = false;
    gh_lock(&BOOKS.lock);
    uint32_t number = queue == 1 ? reserve_page(&is_open)
                                 : reserve(queue, bytes, GH_MAX(request->alignment, gh_page_bytes()));
    gh_unlock(&BOOKS.lock);
    if (!number)
        return false;
    struct gh_guarded *record = numbered(number);
    is_open = is_open || open_pages(queue, record->address, bytes);
    if (is_open)
        fill_record(record, request);

    gh_lock(&BOOKS.lock);
    if (is_open) {
        link_in(number);
        indexed++;
        longest_bytes = GH_MAX(longest_bytes, bytes);
        BOOKS.allocations += bytes > 0;
        GH_STORE(BOOKS.live_blocks, BOOKS.live_blocks + (bytes > 0));
        GH_STORE(BOOKS.mapped_bytes, BOOKS.mapped_bytes + bytes);
        GH_PUBLISH(record->state, gh_live_state(request->family, request->sampled));
        describe(record, block);
    } else {
        mappings -= queue == MAPPING_QUEUE;
        set_unused(number);
    }
    gh_unlock(&BOOKS.lock);
    return is_open;
}

bool gh_guarded_allocate(const struct gh_request *request, struct gh_block *block) {
    size_t pages = gh_align_up(request->size_bytes, gh_page_bytes()) / gh_page_bytes();
    if (pages == 0)
        return allocate_in(EMPTY_QUEUE, request, block);
    /* A program may protect or lock the pages that it asked for as such, and a cell would stay so. */
    bool suits_cell =
        pages <= CELL_MAX_PAGES && request->size_bytes < 128 * GH_KIB && request->alignment < gh_page_bytes();
    return (suits_cell && GH_LOAD(has_cells) && allocate_in((unsigned)pages, request, block)) ||
           allocate_in(MAPPING_QUEUE, request, block);
}

/* The kernel puts no marker on locked pages. Such a cell becomes a hole, which takes one mapping for good. */
static void seal_cell(struct gh_guarded *record) {
    if (gh_guard_mark(first_page(record), pages_bytes(record)))
        return;
    gh_lock(&BOOKS.lock);
    bool may_split = mappings < MAX_MAPPINGS / 2;
    mappings += may_split;
    gh_unlock(&BOOKS.lock);
    if (!may_split)
        GH_STORE(has_cells, false);
    if (!may_split || !gh_unmap((void *)first_page(record), pages_bytes(record)))
        gh_advise((void *)first_page(record), pages_bytes(record), MADV_DONTNEED);
    record->queue = MAPPING_QUEUE;
}

bool gh_guarded_free(const struct gh_block *block) {
    struct gh_guarded *record = gh_guarded_record(block);
    size_t bytes = gh_align_up(block->size_bytes, gh_page_bytes());
    gh_lock(&BOOKS.lock);
    uint32_t *link = link_to(gh_align_down(block->address, gh_page_bytes()));
    uint32_t number = *link && numbered(*link) == record ? *link : 0;
    if (number) {
        *link = record->next;
        indexed--;
        GH_STORE(BOOKS.live_blocks, BOOKS.live_blocks - (bytes > 0));
        GH_STORE(BOOKS.mapped_bytes, BOOKS.mapped_bytes - bytes);
        record->freed_thread = gh_libc_thread_id();
        GH_PUBLISH(record->state, GH_STATE_QUARANTINED);
    }
    gh_unlock(&BOOKS.lock);
    if (!number)
        return false;

    bool is_mapping = record->queue == MAPPING_QUEUE;
    if (record->queue < MAPPING_QUEUE)
        seal_cell(record);
    else if (is_mapping && !gh_unmap((void *)first_page(record), bytes))
        gh_advise((void *)first_page(record), bytes, MADV_DONTNEED);
    gh_lock(&BOOKS.lock);
    mappings -= is_mapping;
    remember(number);
    gh_unlock(&BOOKS.lock);
    return true;
}

/* ---- Look-ups ---- */

bool gh_guarded_find(uintptr_t address, struct gh_block *block) {
    uintptr_t page = gh_align_down(address, gh_page_bytes());
    uint32_t number = 0;
    gh_lock(&BOOKS.lock);
    for (size_t back = 0; !number && (back == 0 || back < longest_bytes); back += gh_page_bytes())
        number = *link_to(page - back);
    if (number)
        describe(numbered(number), block);
    gh_unlock(&BOOKS.lock);
    return number && address - block->address < GH_MAX(block->size_bytes, (size_t)1);
}

bool gh_guarded_nearest(uintptr_t address, struct gh_block *block) {
    struct gh_guarded *nearest = NULL;
    uint64_t least_bytes = REACH_BYTES;
    for (uint64_t number = GH_ACQUIRE(BOOKS.count); number > 0; number--) {
        struct gh_guarded *record = numbered(number);
        uint16_t state = GH_ACQUIRE(record->state);
        uintptr_t end = record->address + record->size_bytes;
        uint64_t apart_bytes = address < record->address ? record->address - address
                               : address < end           ? 0
                                                         : address - end + 1;
        if (state && (apart_bytes < least_bytes || (apart_bytes == least_bytes && gh_state_is_live(state)))) {
            nearest = record;
            least_bytes = apart_bytes;
        }
    }
    if (nearest)
        describe(nearest, block);
    return nearest != NULL;
}

static bool is_all(uint8_t pattern, const uint8_t *bytes, size_t count) {
    return count == 0 || (bytes[0] == pattern && memcmp(bytes, bytes + 1, count - 1) == 0);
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
        describe(numbered(number), &block);
        if (block.family)
            visit(&block, context);
    }
}
