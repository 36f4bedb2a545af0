/* Measures the reuse distance of a random sample of accesses, each one exactly.
 *
 * A line stays in an LRU cache of C lines until C others have been touched. So for a sampled access we count
 * the distinct lines that are touched before its own is touched again. That next touch misses in every cache
 * that is no larger than the count. First touches, which are counted one by one, miss in all. The only error
 * is that of sampling, which does not depend on the program.
 *
 * Each sample begins an *epoch*, and each line has a *stamp*: 0, or the epoch of a recent touch. The *floor*
 * is the epoch of the latest sample that is not over. A hook comes here only if its line's stamp is below the
 * floor. The line then *leaves* its epoch for the present one. A sample's distance is the number of lines
 * that have left earlier epochs since it began. Its own line has a negative stamp, so the next touch comes
 * here too. Most samples are over within a few accesses, and the floor sinks again, so the hot lines seldom
 * come here.
 *
 * The low bits of the clock count the working set's periods within an epoch. A period's end lifts the floor
 * for good, so that every line is marked again. That moves more lines on, and changes no distance.
 *
 * Threads share all this, as they would one cache. A race can miscount a line or two of a distance. Hooks
 * expect their vector registers back, so this file is built without them, and calls nothing outside itself.
 */
#include "access/layout.h"
#include "access/misses/misses.h"
#include "access/misses/tables.h"

#define EPOCHS (&GH_MISS_TABLES->epochs)
#define BOOKS (&GH_MISS_TABLES->books)
#define SITES (&GH_MISS_TABLES->sites)

/* A stamp is its epoch, a count of periods, and whether the line is in the sample of lines. */
enum { PERIOD_BITS = 10, PERIOD = 2, HAS_SLOT = 1, WATCHED = INT32_MIN };
_Static_assert((int64_t)GH_EPOCHS << PERIOD_BITS == (int64_t)INT32_MAX + 1, "a stamp holds any epoch");

/* Each countdown cuts its accesses into *strata*, and samples one access of each. */
struct stratum {
    uint32_t accesses, after_sample;
};

__thread int32_t __glassheap_countdowns[GH_COUNTDOWNS];
static __thread struct stratum strata[GH_COUNTDOWNS];
static __thread uint64_t random_state;
static __thread struct gh_lane *own_lane; /* NULL until the thread first comes here */
static uint32_t threads;

void gh_restart_clock(void) {
    GH_STORE(GH_CLOCK->word, ((union gh_clock){.floor = 1 << PERIOD_BITS, .now = 1 << PERIOD_BITS}).word);
    threads = 0;
    own_lane = NULL;
    for (size_t i = 0; i < GH_COUNTDOWNS; i++) {
        __glassheap_countdowns[i] = 0;
        strata[i].accesses = 0;
    }
}

GH_INLINE uint64_t scramble(uint64_t value) {
    value = gh_spread(value);
    return (value ^ value >> 32) * 0xd6e8feb86659fd93U;
}

/* While there is one thread, it is enough that a signal handler cannot come between the load and the store.
 */
#ifdef __x86_64__
#define INCREMENT(counter)                                                                       \
    do {                                                                                         \
        if (GH_LOAD(threads) > 1)                                                                \
            GH_ADD(counter, 1);                                                                  \
        else                                                                                     \
            __asm__ volatile("add %1, %0" : "+m"(counter) : "r"((__typeof__(counter))1) : "cc"); \
    } while (0)
#else
#define INCREMENT(counter) GH_ADD(counter, 1)
#endif

/* ---- Sites ---- */

enum { RED_ZONE_BYTES = 4096, LARGEST_STACK_BYTES = 256 << 20 };

/* libc puts a thread's variables just above its stack, except for the first thread's. */
GH_INLINE bool is_on_stack(uintptr_t address) {
    uintptr_t bottom = (uintptr_t)__builtin_frame_address(0) - RED_ZONE_BYTES;
    uintptr_t top = (uintptr_t)&random_state;
    if (top - bottom > LARGEST_STACK_BYTES)
        top = SITES->first_stack_top;
    return top - bottom <= LARGEST_STACK_BYTES && address - bottom < top - bottom;
}

/* Stacks come last: on a coroutine's, all that lies up to the thread's variables looks like one. */
static uint16_t site_at(uintptr_t address) {
    uint16_t region = GH_LOAD(SITES->region_of[address >> GH_REGION_SHIFT]);
    for (unsigned level = GH_SITE_LEVELS; region != 0 && level-- > 0;) {
        uint16_t site = GH_LOAD(*gh_site_entry(&SITES->regions[region - 1], level, address));
        if (site != 0)
            return site;
    }
    for (uint32_t i = GH_ACQUIRE(SITES->data_count); i-- > 0;)
        if (gh_data_range_holds(&SITES->data[i], address))
            return GH_SITE_GLOBALS;
    bool is_stack = is_on_stack(address) || SITES->first_stack_top - address < LARGEST_STACK_BYTES / 4;
    return is_stack ? GH_SITE_STACK : GH_SITE_ELSEWHERE;
}

GH_INLINE struct gh_line_slot *slot_of(uintptr_t address, uint32_t *rank) {
    uint64_t hash = scramble(address >> GH_LINE_SHIFT);
    *rank = (uint32_t)(hash >> 32) | 1;
    return &BOOKS->lines[(hash >> 19) % GH_LINE_SLOTS];
}

/* For a line's first touch. Gives whether it is now the line of its slot. */
static GH_NOINLINE bool claim_slot(uintptr_t address, uint16_t site) {
    enum { LINES_PER_SLOT = 8 };
    uint32_t rank;
    struct gh_line_slot *slot = slot_of(address, &rank);
    /* A line of a lower rank is all but sure to lose, so looking would only cost a cache miss. */
    uint64_t rounds = GH_LOAD(BOOKS->curve.first_touches) / GH_LINE_SLOTS / LINES_PER_SLOT;
    if (~rank > UINT32_MAX / (rounds + 1) || rank <= GH_LOAD(slot->rank))
        return false;
    GH_STORE(slot->rank, rank);
    for (size_t i = 0; i < GH_LINE_SLOT_SITES; i++)
        GH_STORE(slot->sites[i], i == 0 ? (uint16_t)(site + 1) : 0);
    return true;
}

/* For a later touch. Gives whether it is still the line of its slot. */
static GH_NOINLINE bool add_to_slot(uintptr_t address) {
    uint32_t rank;
    struct gh_line_slot *slot = slot_of(address, &rank);
    if (rank != GH_LOAD(slot->rank))
        return false;
    uint16_t wanted = (uint16_t)(site_at(address) + 1);
    for (size_t i = 0; i < GH_LINE_SLOT_SITES && GH_LOAD(slot->sites[i]) != wanted; i++) {
        if (GH_LOAD(slot->sites[i]) == 0) {
            GH_STORE(slot->sites[i], wanted);
            break;
        }
    }
    return true;
}

/* ---- Distances ---- */

GH_INLINE uint32_t epoch_of(int32_t stamp) {
    return (uint32_t)(stamp & INT32_MAX) >> PERIOD_BITS;
}

static uint32_t left_before(uint32_t epoch) {
    uint32_t sum = 0;
    for (uint32_t n = GH_MIN(GH_LOAD(threads), (uint32_t)GH_LANES); n-- > 0;) {
        const struct gh_lane *lane = &EPOCHS->lanes[n];
        for (uint32_t i = 0; i < epoch / GH_CHAPTER_EPOCHS; i++)
            sum += GH_LOAD(lane->left_chapter[i]);
        for (uint32_t i = epoch - epoch % GH_CHAPTER_EPOCHS; i < epoch; i++)
            sum += GH_LOAD(lane->left[i]);
    }
    return sum;
}

static void lower_floor(void) {
    union gh_clock clock = {.word = GH_ACQUIRE(GH_CLOCK->word)}, lower;
    do {
        lower = clock;
        while (lower.floor % (1 << PERIOD_BITS) == 0 &&
               GH_ACQUIRE(EPOCHS->samples[epoch_of(lower.floor)].is_over))
            lower.floor = EPOCHS->samples[epoch_of(lower.floor)].floor_before;
    } while (lower.word != clock.word &&
             !__atomic_compare_exchange_n(&GH_CLOCK->word, &clock.word, lower.word, true, __ATOMIC_ACQ_REL,
                                          __ATOMIC_ACQUIRE));
}

/* The miss belongs to the site that holds the line now. */
static GH_NOINLINE void end_sample(uint32_t epoch, uintptr_t address) {
    struct gh_reuse_sample *sample = &EPOCHS->samples[epoch];
    uint32_t left = left_before(epoch) - sample->left_before;
    uint32_t distance = GH_MAX(left, 1U) - 1; /* its own line was the first to leave */
    if (distance >> GH_SMALLEST_CACHE_SHIFT != 0) {
        size_t step = gh_cache_step_missed(distance);
        GH_ADD(BOOKS->curve.reuses[step], sample->weight);
        GH_ADD(BOOKS->sites[site_at(address)].reuses[step / GH_OCTAVE_STEPS], sample->weight);
    }
    GH_PUBLISH(sample->is_over, true);
    lower_floor();
}

GH_INLINE void restamp(uintptr_t address, int32_t stamp) {
    int32_t *place = gh_stamp_of(address >> GH_LINE_SHIFT), old = GH_LOAD(*place);
    uint16_t site = old == 0 ? site_at(address) : 0;
    if (old == 0 ? claim_slot(address, site) : (old & HAS_SLOT) && add_to_slot(address))
        stamp |= HAS_SLOT;
    if (GH_LOAD(threads) > 1)
        old = __atomic_exchange_n(place, stamp, __ATOMIC_ACQ_REL);
    else
        GH_STORE(*place, stamp);
    gh_make_fresh(address >> GH_LINE_SHIFT);

    uint32_t epoch = epoch_of(old);
    if (epoch != epoch_of(stamp)) {
        INCREMENT(own_lane->left[epoch]);
        INCREMENT(own_lane->left_chapter[epoch / GH_CHAPTER_EPOCHS]);
    }
    if (old == 0) {
        INCREMENT(BOOKS->sites[site].first_touches);
        INCREMENT(BOOKS->curve.first_touches);
    } else if (GH_UNLIKELY(old < 0)) {
        end_sample(epoch, address);
    }
}

/* After 2^50 accesses, or months of periods, the clock stops, with every line below the floor. */
static const union gh_clock END_OF_TIME = {.floor = INT32_MAX, .now = INT32_MAX - 1 - PERIOD};

/* The line has been touched already. */
static void begin_sample(uintptr_t address, uint32_t weight) {
    union gh_clock clock = {.word = GH_LOAD(GH_CLOCK->word)}, next;
    do {
        if (epoch_of(clock.now) == GH_EPOCHS - 1)
            return;
        next.floor = next.now = (int32_t)((epoch_of(clock.now) + 1) << PERIOD_BITS);
    } while (!__atomic_compare_exchange_n(&GH_CLOCK->word, &clock.word, next.word, true, __ATOMIC_ACQ_REL,
                                          __ATOMIC_RELAXED));
    uint32_t epoch = epoch_of(next.now);
    struct gh_reuse_sample *sample = &EPOCHS->samples[epoch];
    sample->weight = weight;
    sample->floor_before = clock.floor;
    sample->left_before = left_before(epoch);
    GH_ADD(BOOKS->curve.samples, 1);
    GH_ADD(BOOKS->curve.accesses, weight);
    GH_ADD(BOOKS->sites[site_at(address)].accesses, weight);
    restamp(address, next.now | WATCHED);
}

void gh_misses_end_period(void) {
    if (!GH_ACQUIRE(gh_access_books.misses))
        return;
    union gh_clock clock = {.word = GH_LOAD(GH_CLOCK->word)}, next;
    do {
        next = clock.now >= END_OF_TIME.now
                   ? END_OF_TIME
                   : (union gh_clock){.floor = clock.now + PERIOD, .now = clock.now + PERIOD};
    } while (!__atomic_compare_exchange_n(&GH_CLOCK->word, &clock.word, next.word, true, __ATOMIC_SEQ_CST,
                                          __ATOMIC_RELAXED));
}

/* ---- Sampling ---- */

/* Strata grow with the run, so that whenever it ends, it has had samples worth at least twice FEWEST of equal
 * weight. The first accesses are all sampled. Once samples are cheap, they become more, up to twice MOST. */
static uint32_t stratum_accesses(uint64_t so_far) {
    enum { FEWEST = 4096, MOST = 32768, CHEAP_STRATUM = 1 << 16, LONGEST_STRATUM = 1 << 29 };
    uint64_t accesses = GH_MAX(GH_MIN(so_far / FEWEST, (uint64_t)CHEAP_STRATUM), so_far / MOST);
    return (uint32_t)GH_MIN(GH_MAX(accesses, 1U), (uint64_t)LONGEST_STRATUM);
}

/* Gives how many of its accesses come before the sample. */
static uint32_t draw_stratum(struct stratum *stratum) {
    uint32_t accesses = stratum_accesses(GH_LOAD(BOOKS->curve.accesses));
    uint32_t before = (uint32_t)((scramble(++random_state) >> 32) * accesses >> 32);
    *stratum = (struct stratum){accesses, accesses - 1 - before};
    return before;
}

/* For an access that has taken a countdown below 0. */
static GH_NOINLINE void take_due_sample(uintptr_t address) {
    for (size_t i = 0; i < GH_COUNTDOWNS; i++) {
        if (__glassheap_countdowns[i] >= 0)
            continue;
        struct stratum *stratum = &strata[i];
        uint32_t before_first = stratum->accesses == 0 ? draw_stratum(stratum) : 0;
        if (before_first > 0) {
            __glassheap_countdowns[i] = (int32_t)before_first - 1;
            return;
        }
        struct stratum ending = *stratum;
        __glassheap_countdowns[i] = (int32_t)(ending.after_sample + draw_stratum(stratum));
        begin_sample(address, ending.accesses);
        return;
    }
}

GH_INLINE void touch(uintptr_t address) {
    union gh_clock clock = {.word = GH_LOAD(GH_CLOCK->word)};
    if (GH_LOAD(*gh_stamp_of(address >> GH_LINE_SHIFT)) < clock.floor)
        restamp(address, clock.now);
    int32_t signs = 0;
    for (size_t i = 0; i < GH_COUNTDOWNS; i++)
        signs |= __glassheap_countdowns[i];
    if (GH_UNLIKELY(signs < 0))
        take_due_sample(address);
}

/* The seeds are fixed, so the same accesses give the same curve. */
void __glassheap_stamp(uintptr_t address, size_t bytes) {
    if (GH_UNLIKELY(!own_lane)) {
        uint32_t number = GH_ADD(threads, 1);
        random_state = (uint64_t)number << 32;
        own_lane = &EPOCHS->lanes[(number - 1) % GH_LANES];
    }
    uintptr_t last = address + bytes - 1;
    for (;;) {
        touch(address);
        address = (address | gh_low_bits(GH_LINE_SHIFT)) + 1;
        if (address > last)
            return;
        __glassheap_countdowns[0]--;
    }
}
