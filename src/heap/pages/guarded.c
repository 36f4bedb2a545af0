#include "heap/pages/guarded.h"

#include "base/known_pages.h"
#include "base/options.h"
#include "base/sys.h"
#include "heap/common/mode.h"
#include "heap/pages/guard.h"
#include "heap/pages/guard_holes.h"
#include "heap/pages/guard_queues.h"
#include "heap/pages/guard_record.h"
#include "heap/pages/guard_supply.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/auxv.h>
#include <time.h>

#define BOOKS (gh_heap_books.guarded)
#define LOCKED GH_REQUIRES(BOOKS.lock)

enum {
    /* Of the 65,530 that a process has by default. */
    MAX_MAPPINGS = 10000,
    CELLS_STEP_BYTES = 2 << 20,
    /* Once an area has come round, live blocks are in the way. */
    PLACE_TRIES = 4096,
    BLOCKS_BEFORE_HOLES = 4096,
    /* Each other record in a chain is a cache miss. */
    BUCKETS_PER_BLOCK = 4,
};

static size_t area_bytes;
static size_t cursors[GH_AREA_RECORDS] GH_GUARDED_BY(BOOKS.lock);
static uint32_t unused GH_GUARDED_BY(BOOKS.lock); /* a list of records without a block */
static size_t indexed GH_GUARDED_BY(BOOKS.lock);
static size_t mappings GH_GUARDED_BY(BOOKS.lock), longest_bytes GH_GUARDED_BY(BOOKS.lock);
static struct gh_random patterns GH_GUARDED_BY(BOOKS.lock);
static bool has_cells, may_use_holes;
static bool has_tried_holes GH_GUARDED_BY(BOOKS.lock), holes_fault GH_GUARDED_BY(BOOKS.lock);
/* Reserved records among the holes: a list of those that have been given a page, and the next to get one. */
static uint32_t spares GH_GUARDED_BY(BOOKS.lock), next_hole GH_GUARDED_BY(BOOKS.lock);
static size_t spare_count GH_GUARDED_BY(BOOKS.lock);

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
    if (has_cells)
        gh_unique_addresses =
            (struct gh_unique_addresses){BOOKS.areas[GH_AREA_HOLES].start, area_bytes, .era = 1};
}

/* ---- The tables ---- */

static bool extend(enum gh_guarded_area area, size_t more_bytes) LOCKED {
    struct gh_guarded_range *range = &BOOKS.areas[area];
    uintptr_t end = range->start + range->bytes;
    if (range->bytes + more_bytes > area_bytes ||
        gh_map_at(end, more_bytes, PROT_READ | PROT_WRITE) != GH_PLACED)
        return false;
    gh_advise((void *)end, more_bytes, MADV_NOHUGEPAGE);
    if (area == GH_AREA_CELLS ? !gh_guard_mark(end, more_bytes)
                              : area == GH_AREA_HOLES && !gh_holes_make(end, more_bytes)) {
        gh_unmap((void *)end, more_bytes);
        GH_STORE(*(area == GH_AREA_CELLS ? &has_cells : &may_use_holes), false);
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
           ((pair + (gh_spread(pair >> 6) >> 32)) & (bucket_count() - 1));
}

static void link_in(uint32_t number) LOCKED {
    uint32_t *bucket = bucket_of(gh_record_numbered(number)->address);
    gh_record_numbered(number)->next = *bucket;
    *bucket = number;
}

static void grow_index(void) LOCKED {
    size_t old_count = bucket_count();
    if (!extend(GH_AREA_INDEX, GH_MAX(old_count * sizeof(uint32_t), gh_page_bytes())))
        return;
    memset((void *)BOOKS.areas[GH_AREA_INDEX].start, 0, old_count * sizeof(uint32_t));
    for (uint32_t number = 1; number <= BOOKS.count; number++)
        if (gh_state_is_live(gh_record_numbered(number)->state))
            link_in(number);
}

/* The link to the live block that starts on that page, or one that holds 0. */
static uint32_t *link_to(uintptr_t page) LOCKED {
    uint32_t *link = bucket_of(page);
    while (*link && gh_record_page(gh_record_numbered(*link)) != page)
        link = &gh_record_numbered(*link)->next;
    return link;
}

static void set_unused(uint32_t number) LOCKED {
    gh_record_numbered(number)->next = unused;
    unused = number;
}

static uint32_t new_record(void) LOCKED {
    uint32_t number = unused;
    if (number) {
        unused = gh_record_numbered(number)->next;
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

static bool uses_holes(void) LOCKED {
    return GH_LOAD(may_use_holes) && gh_holes_work();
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

/* Cells share their guards. The area grows in few steps: each waits for a reader of smaps, to whom the kernel
 * then shows the mapping again. */
static uintptr_t next_cell(enum gh_guarded_area area, size_t bytes) LOCKED {
    const struct gh_guarded_range *range = &BOOKS.areas[area];
    size_t end = cursors[area] + gh_page_bytes() + bytes;
    while (end + gh_page_bytes() > range->bytes)
        if (!extend(area, gh_align_up(range->bytes / 4 + 1, CELLS_STEP_BYTES)))
            return 0;
    cursors[area] = end;
    return range->start + end - bytes;
}

static uintptr_t place_for(unsigned queue, size_t bytes, size_t alignment) LOCKED {
    if (queue < GH_MAPPING_QUEUE)
        return next_cell(queue == GH_HOLE_QUEUE ? GH_AREA_HOLES : GH_AREA_CELLS, bytes);
    if (queue == GH_MAPPING_QUEUE && mappings >= MAX_MAPPINGS)
        return 0;
    for (size_t tries = 0; tries < PLACE_TRIES; tries++) {
        uintptr_t place =
            next_place(queue == GH_EMPTY_QUEUE ? GH_AREA_EMPTY : GH_AREA_MAPPINGS, bytes, alignment);
        if (!place || !*link_to(place))
            return place;
    }
    return 0;
}

/* Gives a record whose address is its first page, which is not accessible yet, or 0. `place` is 0 unless
 * the caller has a cell. */
static uint32_t reserve(unsigned queue, size_t bytes, size_t alignment, uintptr_t place) LOCKED {
    if (indexed >= bucket_count() / BUCKETS_PER_BLOCK)
        grow_index();
    uint32_t number =
        !place && bucket_count() && gh_queue_is_due(queue, uses_holes()) ? gh_queue_take_oldest(queue) : 0;
    if (number && queue < GH_MAPPING_QUEUE)
        place = gh_record_page(gh_record_numbered(number));
    if (!number && (!bucket_count() || !(number = new_record())))
        return 0;
    if (!place && !(place = place_for(queue, bytes, alignment))) {
        set_unused(number);
        return 0;
    }
    mappings += queue == GH_MAPPING_QUEUE;
    /* As a canary's first byte, it is no terminator, letter or -1. */
    uint8_t pattern = bytes ? (uint8_t)(0x80 | gh_random_next(&patterns) % 0x40) : 0;
    *gh_record_numbered(number) =
        (struct gh_guarded){.address = place, .pattern = pattern, .queue = (uint8_t)queue};
    return number;
}

static bool open_pages(unsigned queue, uintptr_t place, size_t bytes) {
    if (queue != GH_MAPPING_QUEUE)
        return queue == GH_EMPTY_QUEUE || gh_guard_unmark(place, bytes);
    /* Without MAP_NORESERVE, so that the kernel refuses an absurd size as it does for glibc. */
    void *mapping = gh_map((void *)place, bytes, PROT_READ | PROT_WRITE, 0);
    if (mapping && (uintptr_t)mapping != place)
        gh_unmap(mapping, bytes);
    return (uintptr_t)mapping == place;
}

/* ---- Holes ---- */

/* Puts markers on all but the live blocks. */
static void mark_holes(void) LOCKED {
    const struct gh_guarded_range *range = &BOOKS.areas[GH_AREA_HOLES];
    uintptr_t from = range->start, end = from + range->bytes;
    for (uintptr_t cell = from + gh_page_bytes(); cell < end; cell += 2 * gh_page_bytes())
        if (*link_to(cell)) {
            gh_guard_mark(from, cell - from);
            from = cell + gh_page_bytes();
        }
    if (from < end)
        gh_guard_mark(from, end - from);
    spare_count = spares = 0;
}

GH_COLD static void start_holes(void) LOCKED {
    const struct gh_guarded_range *range = &BOOKS.areas[GH_AREA_HOLES];
    bool did_fault = holes_fault;
    holes_fault =
        gh_holes_start(range->start, range->bytes, GH_LOAD(may_use_holes) && (did_fault || !has_tried_holes));
    has_tried_holes = true;
    if (did_fault && !holes_fault)
        mark_holes();
}

static void follow_fork(void) LOCKED {
    if (gh_holes_are_inherited())
        start_holes();
}

static uintptr_t reserve_hole(void) LOCKED {
    if (!next_hole)
        next_hole = reserve(GH_HOLE_QUEUE, gh_page_bytes(), gh_page_bytes(), 0);
    return next_hole ? gh_record_numbered(next_hole)->address : 0;
}

/* Most blocks, with their margins, fit in the last three lines of their page. */
static void expect_block(uintptr_t cell) {
    const char *end = (const char *)cell + gh_page_bytes();
    for (size_t line = 1; line <= 3; line++)
        __builtin_prefetch(end - line * GH_MARGIN_BYTES, 1);
}

/* A freed cell that is due comes first, or the area would grow for ever. */
static uint32_t take_supplied(void) LOCKED {
    if (gh_queue_is_due(GH_HOLE_QUEUE, true))
        return 0;
    uintptr_t cell =
        gh_supply_runs_low() ? next_cell(GH_AREA_HOLES, (2 * GH_SUPPLY_CELLS - 1) * gh_page_bytes()) : 0;
    if (cell)
        gh_supply_order(cell);
    if (!(cell = gh_supply_take()))
        return 0;
    expect_block(cell + 2 * gh_page_bytes());
    return reserve(GH_HOLE_QUEUE, gh_page_bytes(), gh_page_bytes(), cell);
}

/* As `reserve`, but the page is accessible, and may hold what another block left. */
static uint32_t take_spare(void) LOCKED {
    if (!has_tried_holes && BOOKS.allocations >= BLOCKS_BEFORE_HOLES && GH_LOAD(has_cells) &&
        GH_LOAD(may_use_holes))
        start_holes();
    uint32_t number = spares;
    if (number) {
        spares = gh_record_numbered(number)->next;
        spare_count--;
        if (spares)
            expect_block(gh_record_numbered(spares)->address);
    } else if (uses_holes() && !(number = take_supplied()) && reserve_hole()) {
        if (gh_holes_fill(gh_record_numbered(next_hole)->address))
            number = next_hole;
        else
            set_unused(next_hole);
        next_hole = 0;
    }
    return number;
}

/* Strict hardening keeps nothing of what a freed block held. */
static bool make_hole(uintptr_t page) LOCKED {
    if (!uses_holes() || gh_mode.strict ||
        BOOKS.mapped_bytes / gh_page_bytes() + spare_count >= GH_LOAD(gh_mode.most_guarded) ||
        !reserve_hole() || !gh_holes_move(page, gh_record_numbered(next_hole)->address))
        return holes_fault && gh_holes_punch(page);
    gh_record_numbered(next_hole)->next = spares;
    spares = next_hole;
    spare_count++;
    next_hole = 0;
    return true;
}

/* The wait is bounded, since the caller may have interrupted the lock's holder. */
static bool lock_in_time(void) GH_LOCK_NOTE(try_acquire_capability(true, BOOKS.lock)) GH_UNCHECKED_LOCKS {
    enum { MOST_NAPS = 1000 };
    static const struct timespec nap = {.tv_nsec = 1000 * 1000L};
    for (size_t naps = 0; naps < MOST_NAPS; naps++) {
        if (gh_try_lock(&BOOKS.lock))
            return true;
        GH_SYSCALL(SYS_futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, &nap);
    }
    return false;
}

void gh_guarded_allow_holes(void) {
    GH_STORE(may_use_holes, true);
}

void gh_guarded_forbid_holes(void) {
    if (__atomic_exchange_n(&may_use_holes, false, __ATOMIC_SEQ_CST) && lock_in_time())
        gh_unlock(&BOOKS.lock);
}

void gh_guarded_restart_in_child(void) {
    if (gh_try_lock(&BOOKS.lock)) {
        follow_fork();
        gh_unlock(&BOOKS.lock);
    }
}

bool gh_guarded_mark_hole(uintptr_t address) {
    const struct gh_guarded_range *range = &BOOKS.areas[GH_AREA_HOLES];
    if (address - range->start >= GH_LOAD(range->bytes) || !lock_in_time())
        return false;
    /* Another thread may have given it a page since. The kernel puts no marker in locked memory. */
    uintptr_t page = gh_align_down(address, gh_page_bytes());
    bool is_done =
        gh_advise((void *)page, gh_page_bytes(), GH_MADV_POPULATE_READ) ||
        gh_guard_mark(page, gh_page_bytes()) ||
        (GH_SYSCALL(SYS_munlock, page, gh_page_bytes()) == 0 && gh_guard_mark(page, gh_page_bytes()));
    gh_unlock(&BOOKS.lock);
    return is_done;
}

/* ---- Blocks ---- */

static bool allocate_in(unsigned queue, const struct gh_request *request, struct gh_block *block) {
    size_t bytes = gh_align_up(request->size_bytes, gh_page_bytes());
    /* A program may discard a whole page of its own, which must not leave a hole. */
    bool suits_hole = queue == 1 && request->size_bytes < bytes;
    gh_lock(&BOOKS.lock);
    follow_fork();
    uint32_t spare = suits_hole ? take_spare() : 0;
    uint32_t number = spare ? spare : reserve(queue, bytes, GH_MAX(request->alignment, gh_page_bytes()), 0);
    gh_unlock(&BOOKS.lock);
    if (!number)
        return false;
    struct gh_guarded *record = gh_record_numbered(number);
    bool is_open = spare || open_pages(queue, record->address, bytes);
    if (is_open)
        gh_record_fill(record, request);
    if (spare)
        memset((void *)record->address, 0, request->size_bytes);

    gh_lock(&BOOKS.lock);
    if (is_open) {
        link_in(number);
        indexed++;
        longest_bytes = GH_MAX(longest_bytes, bytes);
        BOOKS.allocations += bytes > 0;
        GH_STORE(BOOKS.live_blocks, BOOKS.live_blocks + (bytes > 0));
        GH_STORE(BOOKS.mapped_bytes, BOOKS.mapped_bytes + bytes);
        GH_PUBLISH(record->state, gh_live_state(request->family, request->sampled));
        gh_record_describe(record, block);
    } else {
        mappings -= queue == GH_MAPPING_QUEUE;
        set_unused(number);
    }
    gh_unlock(&BOOKS.lock);
    return is_open;
}

bool gh_guarded_allocate(const struct gh_request *request, struct gh_block *block) {
    size_t pages = gh_align_up(request->size_bytes, gh_page_bytes()) / gh_page_bytes();
    if (pages == 0)
        return allocate_in(GH_EMPTY_QUEUE, request, block);
    /* A program may protect or lock the pages that it asked for as such, and a cell would stay so. */
    bool suits_cell = pages <= GH_CELL_MAX_PAGES && request->size_bytes < 128 * GH_KIB &&
                      request->alignment < gh_page_bytes();
    return (suits_cell && GH_LOAD(has_cells) && allocate_in((unsigned)pages, request, block)) ||
           allocate_in(GH_MAPPING_QUEUE, request, block);
}

/* The kernel puts no marker on locked pages. Such a cell becomes a hole, which takes one mapping for good. */
static void seal_cell(struct gh_guarded *record) {
    if (gh_guard_mark(gh_record_page(record), gh_record_pages_bytes(record)))
        return;
    gh_lock(&BOOKS.lock);
    bool may_split = mappings < MAX_MAPPINGS / 2;
    mappings += may_split;
    gh_unlock(&BOOKS.lock);
    if (!may_split)
        GH_STORE(has_cells, false);
    if (!may_split || !gh_unmap((void *)gh_record_page(record), gh_record_pages_bytes(record)))
        gh_advise((void *)gh_record_page(record), gh_record_pages_bytes(record), MADV_DONTNEED);
    record->queue = GH_MAPPING_QUEUE;
}

bool gh_guarded_free(const struct gh_block *block) {
    struct gh_guarded *record = gh_guarded_record(block);
    size_t bytes = gh_align_up(block->size_bytes, gh_page_bytes());
    gh_lock(&BOOKS.lock);
    follow_fork();
    bool is_hole = false;
    uint32_t *link = link_to(gh_align_down(block->address, gh_page_bytes()));
    uint32_t number = *link && gh_record_numbered(*link) == record ? *link : 0;
    if (number) {
        *link = record->next;
        indexed--;
        GH_STORE(BOOKS.live_blocks, BOOKS.live_blocks - (bytes > 0));
        GH_STORE(BOOKS.mapped_bytes, BOOKS.mapped_bytes - bytes);
        record->freed_thread = gh_libc_thread_id();
        GH_PUBLISH(record->state, GH_STATE_QUARANTINED);
        is_hole = record->queue == GH_HOLE_QUEUE && make_hole(gh_record_page(record));
    }
    if (is_hole)
        gh_queue_remember(number);
    gh_unlock(&BOOKS.lock);
    if (!number || is_hole)
        return is_hole;

    bool is_mapping = record->queue == GH_MAPPING_QUEUE;
    if (record->queue < GH_MAPPING_QUEUE)
        seal_cell(record);
    else if (is_mapping && !gh_unmap((void *)gh_record_page(record), bytes))
        gh_advise((void *)gh_record_page(record), bytes, MADV_DONTNEED);
    gh_lock(&BOOKS.lock);
    mappings -= is_mapping;
    gh_queue_remember(number);
    gh_unlock(&BOOKS.lock);
    return true;
}

/* ---- Look-ups ---- */

bool gh_guarded_find(uintptr_t address, struct gh_block *block) {
    uintptr_t page = gh_align_down(address, gh_page_bytes());
    uint32_t number = 0;
    /* The caller checks the margins next. */
    __builtin_prefetch((const void *)(address - GH_MARGIN_BYTES));
    __builtin_prefetch((const void *)(address - 1));
    __builtin_prefetch((const void *)(page + gh_page_bytes() - 1));
    gh_lock(&BOOKS.lock);
    for (size_t back = 0; !number && (back == 0 || back < longest_bytes); back += gh_page_bytes())
        number = *link_to(page - back);
    if (number)
        gh_record_describe(gh_record_numbered(number), block);
    gh_unlock(&BOOKS.lock);
    return number && address - block->address < GH_MAX(block->size_bytes, (size_t)1);
}
