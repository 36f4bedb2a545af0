#include "profile/watch.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/sys.h"
#include "profile/samples.h"

enum {
    /* A full table is thinned to about this many blocks. */
    TARGET_WATCHED = GH_MAX_WATCHED / 2,
    /* The mark of a block that has pages of its own but no entry. Otherwise the mark is its entry plus 1. */
    NOT_WATCHED = UINT16_MAX,
    /* A read of a page that was never written is not noted, so blocks up to this size are written once. */
    PREFAULT_BYTES = 64 * 1024,
    /* Roughly what watching costs, for the budget below. */
    BLOCK_COST_NS = 30000,
    PAGE_COST_NS = 3000,
    /* Blocks that are soon freed again may use one part in so many of the time. */
    BUDGET_SHARE = 100,
    DEMAND_HALF_LIFE_MS = 250,
    /* So many of a site's first samples count as lasting, before it has a history. */
    TRUSTED_SAMPLES = 4,
};

struct gh_lock gh_watch_lock;

static struct {
    struct gh_random random;
    size_t count, next_entry;
    uint64_t serial;
    double represented_bytes; /* by all watched blocks: an estimate of the live heap */
    double demand_ns;         /* what watching every recent sample would have cost */
    uint64_t demand_halved_ms;
} state GH_GUARDED_BY(gh_watch_lock);

void gh_watch_start(void) GH_UNCHECKED_LOCKS {
    gh_random_seed(&state.random);
}

static bool wins(double chance) GH_REQUIRES(gh_watch_lock) {
    return (double)(gh_random_next(&state.random) >> 11) * 0x1p-53 < chance;
}

/* Each watched block should stand for an equal share of the heap; one that stands for more is always in. */
static double chance_by_size(double represented_bytes, double heap_bytes) {
    double share_bytes = heap_bytes / (double)TARGET_WATCHED;
    return represented_bytes >= share_bytes ? 1 : represented_bytes / share_bytes;
}

/* A site whose blocks last is always worth watching. The square makes the cost of one that churns finite. */
static double chance_by_survival(const struct gh_site_totals *site) {
    uint64_t freed = GH_LOAD(site->freed.samples);
    uint64_t allocated = GH_LOAD(site->allocated.samples);
    uint64_t live = allocated > freed ? allocated - freed : 0;
    double share = 2.0 * (double)(live + TRUSTED_SAMPLES) / (double)(allocated + TRUSTED_SAMPLES);
    return share * share;
}

static double chance_by_budget(size_t size_bytes) GH_REQUIRES(gh_watch_lock) {
    uint64_t half_lives = (gh_now_ms() - state.demand_halved_ms) / DEMAND_HALF_LIFE_MS;
    state.demand_halved_ms += half_lives * DEMAND_HALF_LIFE_MS;
    state.demand_ns /= (double)((uint64_t)1 << GH_MIN(half_lives, 63));
    size_t pages = size_bytes / gh_page_bytes();
    state.demand_ns += (double)(BLOCK_COST_NS + PAGE_COST_NS * pages);
    return 1e6 * (double)DEMAND_HALF_LIFE_MS / (double)BUDGET_SHARE / state.demand_ns;
}

bool gh_watch_draw(const struct gh_site_totals *site, size_t size_bytes, double represented_bytes,
                   double *chance) {
    double by_survival = chance_by_survival(site);
    gh_lock(&gh_watch_lock);
    double by_budget = by_survival < 1 ? chance_by_budget(size_bytes) : 1;
    double by_cost = GH_MAX(by_survival, by_budget);
    double by_size = chance_by_size(represented_bytes, state.represented_bytes);
    *chance = GH_MIN(by_size, by_cost);
    bool won = wins(*chance);
    gh_unlock(&gh_watch_lock);
    return won;
}

static size_t mapped_bytes(uint64_t size_bytes) {
    return gh_align_up(GH_MAX(size_bytes, 1), gh_page_bytes());
}

/* A flag that the neighbours lack splits the mapping. This one is a mere hint about paging, so neither
 * setting nor clearing it changes what a core file or a child gets. A page is written first in any case:
 * pieces of a mapping that had none yet could never merge again. */
static bool split_off(uintptr_t block, size_t size_bytes) {
    size_t written_bytes = size_bytes <= PREFAULT_BYTES ? size_bytes : 1;
    for (size_t offset = 0; offset < written_bytes; offset += gh_page_bytes())
        *(volatile char *)(block + offset) = *(volatile char *)(block + offset);
    return gh_advise((void *)block, mapped_bytes(size_bytes), MADV_RANDOM);
}

static double represented_by(const struct gh_watched_block *entry) {
    return (double)entry->size_bytes * entry->weight;
}

static void set_weight(struct gh_watched_block *entry, double weight) GH_REQUIRES(gh_watch_lock) {
    state.represented_bytes -= represented_by(entry);
    entry->weight = weight;
    state.represented_bytes += represented_by(entry);
}

static void release(struct gh_watched_block *entry) GH_REQUIRES(gh_watch_lock) {
    uintptr_t block = entry->block;
    GH_PUBLISH(entry->block, 0);
    gh_advise((void *)block, mapped_bytes(entry->size_bytes), MADV_NORMAL);
    set_weight(entry, 0);
    state.count--;
}

/* The chances add up to at most TARGET_WATCHED, whatever the sizes. */
static void thin(struct gh_watched_block *table) GH_REQUIRES(gh_watch_lock) {
    double heap_bytes = 0;
    for (size_t i = 0; i < GH_MAX_WATCHED; i++)
        heap_bytes += represented_by(&table[i]);
    state.represented_bytes = heap_bytes;
    for (size_t i = 0; i < GH_MAX_WATCHED; i++) {
        double chance = chance_by_size(represented_by(&table[i]), heap_bytes);
        if (table[i].size_bytes > 0 && wins(chance))
            set_weight(&table[i], table[i].weight / chance);
        else
            release(&table[i]);
    }
}

static struct gh_watched_block *empty_entry(void) GH_REQUIRES(gh_watch_lock) {
    struct gh_watched_block *table = gh_profile_books.watched;
    if (!table) {
        table = gh_profile_map(GH_MAX_WATCHED * sizeof *table);
        if (!table)
            return NULL;
        GH_PUBLISH(gh_profile_books.watched, table);
    }
    while (state.count == GH_MAX_WATCHED)
        thin(table);
    while (table[state.next_entry].block != 0)
        state.next_entry = (state.next_entry + 1) % GH_MAX_WATCHED;
    return &table[state.next_entry];
}

void gh_watch_add(uintptr_t block, size_t size_bytes, double chance) {
    gh_lock(&gh_watch_lock);
    struct gh_watched_block *entry = empty_entry();
    uint16_t mark = entry ? (uint16_t)(entry - gh_profile_books.watched + 1) : NOT_WATCHED;
    struct gh_sample sample;
    if (gh_samples_set_isolation(block, mark, &sample) && entry && split_off(block, size_bytes)) {
        *entry = (struct gh_watched_block){
            .size_bytes = size_bytes, .serial = ++state.serial, .site = sample.site};
        set_weight(entry, sample.weight / chance);
        GH_PUBLISH(entry->block, block);
        state.count++;
    }
    gh_unlock(&gh_watch_lock);
}

void gh_watch_remove(const struct gh_sample *sample) {
    if (sample->isolation == NOT_WATCHED)
        return;
    gh_lock(&gh_watch_lock);
    struct gh_watched_block *entry = &gh_profile_books.watched[sample->isolation - 1];
    if (entry->block == sample->block)
        release(entry);
    gh_unlock(&gh_watch_lock);
}
