#include "access/access.h"
#include "access/host.h"
#include "access/system.h"
#include "base/clock.h"
#include "base/options.h"
#include "base/sys.h"

/* In a page of the file, so that a reader finds this library's other globals from it. */
__attribute__((section(".data"))) struct gh_access_books gh_access_books;

/* The sampler's tables follow the shadow in its mapping, and so are cleared with it. */
struct sampler_tables {
    uint64_t rings[GH_SERIES_COUNT][GH_RING_SLOTS];
    struct gh_watched_use watched[GH_MAX_WATCHED];
    uint16_t counted_lines[GH_SHADOW_ENTRIES(GH_TILE_SHIFT)]; /* each tile's share of `total_lines` */
};

#define TABLES ((struct sampler_tables *)GH_SHADOW_END)
#define MAPPING ((void *)GH_SHADOW_GATES)
#define MAPPING_BYTES gh_align_up(GH_SHADOW_END + sizeof *TABLES - GH_SHADOW_GATES, GH_MIB)

static const uint64_t ONES = 0x0101010101010101U;

int gh_shadow_map(void) {
    if (gh_access_books.ranges[0].start)
        return 0;
    int error = gh_reserve_exactly(GH_SHADOW_GATES, MAPPING_BYTES);
    if (error != 0)
        return error;
    gh_advise(MAPPING, MAPPING_BYTES, MADV_WIPEONFORK);
    gh_access_books.ranges[0] = (struct gh_profile_range){GH_SHADOW_GATES, MAPPING_BYTES};
    return 0;
}

void gh_working_set_start(void) {
    struct gh_access_books *books = &gh_access_books;
    unsigned line_shift = gh_highest_bit((uint64_t)gh_options.cache_line_size);
    books->merge_shift =
        GH_MIN(GH_MAX(line_shift, (unsigned)GH_LINE_SHIFT), (unsigned)GH_TILE_SHIFT) - GH_LINE_SHIFT;
    books->step_shift = (uint32_t)gh_options.snapshot_step;
    books->rings = TABLES->rings;
    if (!gh_options.record_snapshots)
        return;
    books->period_ms = (uint64_t)gh_options.sample_freq;
    books->watched = gh_options.cold ? TABLES->watched : NULL;
}

void gh_working_set_reset(void) {
    gh_advise(MAPPING, MAPPING_BYTES, MADV_DONTNEED);
    gh_access_books.samples = 0;
    gh_access_books.missed_periods = 0;
    gh_access_books.total_lines = 0;
}

enum { WORD_LINES = sizeof(uint64_t), TILE_WORDS = GH_TILE_LINES / WORD_LINES };

/* Of the lines of one word of ages. The gate before them may be open wide, and so speak for the first. It may
 * also have no page yet. */
static void close_gates(uintptr_t first_line) {
    typedef uint64_t __attribute__((may_alias)) two_gates;
    if (first_line > 0 && GH_LOAD(gh_gate_of(first_line - 1)->word) != 0)
        GH_STORE(gh_gate_of(first_line - 1)->word, 0);
    two_gates *gates = (two_gates *)gh_gate_of(first_line);
    for (size_t i = 0; i < WORD_LINES / 2; i++)
        GH_STORE(gates[i], 0);
}

/* 0xff in each byte whose age is above `ceiling`. */
static uint64_t too_young(uint64_t word, uint8_t ceiling) {
    return (((word + (0x7fU - ceiling) * ONES) >> 7) & ONES) * 0xff;
}

/* Gives the ages that it replaced. A hook may store at any moment, so the word is replaced only if it is
 * still as it was read. One that is all fresh, no hook can change. */
// NOLINTNEXTLINE(readability-non-const-parameter): it is written
static uint64_t age_word(uint64_t *ages, uint64_t word, uint8_t ceiling) {
    if (word == GH_AGE_FRESH * ONES) {
        GH_STORE(*ages, ceiling * ONES);
        return word;
    }
    for (;;) {
        uint64_t young = too_young(word, ceiling), aged = (word & ~young) | (ceiling * ONES & young);
        if (__atomic_compare_exchange_n(ages, &word, aged, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
            return word;
    }
}

/* Lowers every age of a tile to `ceiling`, and keeps the ages that it found in `before`. Three passes,
 * because a branch on each word is hard to predict, and an atomic operation waits for every store to a gate
 * before it. */
static void age_lines(uintptr_t first_line, uint64_t *before, uint8_t ceiling) {
    static uint16_t young_words[TILE_WORDS];
    uint64_t *words = (uint64_t *)(GH_SHADOW_LINES + first_line);
    size_t count = 0;
    for (size_t i = 0; i < TILE_WORDS; i++) {
        uint64_t word = GH_LOAD(words[i]);
        before[i] = word;
        young_words[count] = (uint16_t)i;
        count += too_young(word, ceiling) != 0;
    }
    for (size_t n = 0; n < count; n++) {
        size_t i = young_words[n];
        __builtin_prefetch(gh_gate_of(first_line + i * WORD_LINES), 1);
        before[i] = age_word(&words[i], before[i], ceiling);
    }
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
    for (size_t n = 0; n < count; n++)
        close_gates(first_line + (size_t)young_words[n] * WORD_LINES);
}

/* The tile is aged before its lines: a hook that comes in between makes it fresh again for the next sample.
 */
static void sample_tile(uintptr_t tile, unsigned ending, uint64_t lines[GH_SERIES_COUNT]) {
    static uint64_t before[TILE_WORDS];
    uint8_t ceiling = (uint8_t)(GH_AGE_FRESH - ending);
    unsigned merge_shift = gh_access_books.merge_shift;
    __atomic_exchange_n((uint8_t *)(GH_SHADOW_TILES + tile), ceiling, __ATOMIC_SEQ_CST);
    age_lines(tile * GH_TILE_LINES, before, ceiling);
    for (unsigned n = 0; n < ending; n++)
        lines[n] += gh_tile_count((const uint8_t *)before, merge_shift, (uint8_t)(GH_AGE_FRESH - n));

    uint16_t *counted = &TABLES->counted_lines[tile];
    if (*counted == GH_TILE_LINES >> merge_shift)
        return;
    uint16_t touched = (uint16_t)gh_tile_count((const uint8_t *)before, merge_shift, GH_AGE_NEVER + 1);
    GH_STORE(gh_access_books.total_lines, gh_access_books.total_lines + touched - *counted);
    *counted = touched;
}

/* `ending` series end now. Tiles that none of their periods touched are skipped, so the cost follows the
 * recent working set and not the whole. */
static void sample_shadow(unsigned ending, uint64_t lines[GH_SERIES_COUNT]) {
    const uint64_t *regions = (const uint64_t *)GH_SHADOW_REGIONS;
    const uint64_t *tiles = (const uint64_t *)GH_SHADOW_TILES;
    for (uintptr_t word = 0; word < GH_SHADOW_ENTRIES(GH_REGION_SHIFT) / sizeof *regions; word++) {
        for (uint64_t used = GH_LOAD(regions[word]); used; used &= used - 1) {
            uintptr_t first = (word * sizeof *regions + gh_lowest_bit(used) / 8) * GH_REGION_TILES;
            for (uintptr_t tile = first; tile < first + GH_REGION_TILES; tile += sizeof *tiles) {
                uint64_t ages = GH_LOAD(tiles[tile / sizeof *tiles]);
                for (uint64_t young = too_young(ages, (uint8_t)(GH_AGE_FRESH - ending)) & ONES; young;
                     young &= young - 1)
                    sample_tile(tile + gh_lowest_bit(young) / 8, ending, lines);
            }
        }
    }
}

static bool is_fresh(uintptr_t start, uint64_t bytes) {
    const uint8_t *tiles = (const uint8_t *)GH_SHADOW_TILES;
    uintptr_t end = GH_MIN(start + bytes, GH_SHADOW_ENTRIES(0));
    for (uintptr_t line = start >> GH_LINE_SHIFT; line << GH_LINE_SHIFT < end; line++) {
        if (GH_LOAD(tiles[line / GH_TILE_LINES]) != GH_AGE_FRESH)
            line |= GH_TILE_LINES - 1;
        else if (GH_LOAD(*(const uint8_t *)(GH_SHADOW_LINES + line)) == GH_AGE_FRESH)
            return true;
    }
    return false;
}

/* The profiler may replace an entry while it is read. That can only misdate a block that is just being born.
 */
static void note_watched_blocks(uint64_t now_ms) {
    const struct gh_watched_block *blocks = GH_ACQUIRE(gh_host->root->profile->watched);
    for (size_t i = 0; blocks && i < GH_MAX_WATCHED; i++) {
        uintptr_t block = GH_LOAD(blocks[i].block);
        uint64_t serial = GH_LOAD(blocks[i].serial);
        struct gh_watched_use *use = &TABLES->watched[i];
        if (block &&
            (use->serial != serial || !use->touched_ms || is_fresh(block, GH_LOAD(blocks[i].size_bytes))))
            *use = (struct gh_watched_use){serial, now_ms};
    }
}

void gh_working_set_sample(void) {
    struct gh_access_books *books = &gh_access_books;
    uint64_t samples = books->samples + 1;
    unsigned ending = GH_MIN(gh_lowest_bit(samples) / books->step_shift + 1, (unsigned)GH_SERIES_COUNT);
    uint64_t lines[GH_SERIES_COUNT] = {0};
    uint64_t now_ms = gh_now_ms();
    if (books->watched)
        note_watched_blocks(now_ms);
    sample_shadow(ending, lines);
    for (unsigned n = 0; n < ending; n++)
        TABLES->rings[n][((samples >> (n * books->step_shift)) - 1) % GH_RING_SLOTS] = lines[n];
    GH_STORE(books->sampled_ms, now_ms);
    GH_PUBLISH(books->samples, samples);
}
