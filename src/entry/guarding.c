#include "entry/guarding.h"

#include "base/budget.h"
#include "base/options.h"
#include "base/sys.h"
#include "entry/misuse.h"
#include "entry/watchpoints.h"
#include "heap/common/mode.h"
#include "heap/pages/guarded.h"
#include "profile/books.h"
#include "profile/profile.h"
#include "profile/readable.h"

#define BOOKS (gh_heap_books.guarded)

enum {
    SITES = 1024,
    CALLER_BITS = 8,
    /* What the pages of sampled blocks may add to their sizes. */
    POOL_BYTES = 1280 << 10,
    /* A site that keeps its blocks has half the chance for each such part of the pool that is taken. */
    POOL_PARTS = 12,
    SELDOM = 4,
    AGEING_GUARDS = 8192,

    /* The default rate: estimates of the cost, and the share of the time that they may add up to. Guards are
     * so far apart that each finds the caches cold, and takes three times as long as in a loop. */
    GUARD_COST_US = 48,
    PAGE_COST_US = 3,
    SITE_COST_US = 4,
    COMMON_US_PER_MS = 4,
    RARE_US_PER_MS = 1,
    BURST_US = 500,
    /* The rest of the burst is kept for sites that have had no more than their share of the guards. */
    ANY_SITE_US = BURST_US / 2,
    SHARES = 4,
    /* One caller may stand for many sites, so this seldom it is looked at anyway. */
    RECHECK_ONE_IN = 16,

    /* When every block is guarded, a site with fewer than this many alive may use the last eighth of the
       pool. */
    FEW_LIVE = 16,
};

/* Several sites may share one. */
struct site {
    uint32_t live;
    uint16_t guarded, freed; /* lately */
};

static struct site sites[SITES];
/* By a hash of the caller, the site that it last turned out to be. */
static uint16_t sites_of_callers[1 << CALLER_BITS];
/* Once the first is spent, the second pays for finding and guarding sites that have seldom been guarded. */
static struct gh_budget common_budget, rare_budget;
static struct gh_random coins;
static uint32_t guards; /* lately, as in a site */

void gh_guarding_start(void) {
    if (!gh_options.guard_bytes)
        return;
    gh_random_seed(&coins);
    size_t usual_bytes = gh_guards_all() ? 64 * GH_MIB : POOL_BYTES;
    gh_mode.most_guarded =
        gh_options.guard_max_blocks ? (size_t)gh_options.guard_max_blocks : usual_bytes / gh_page_bytes();
}

static void count_missed(void) {
    if (GH_ADD(BOOKS.missed, 1) == 1 && gh_guards_all())
        gh_warn("not every block is guarded from here on: %lu are, and %s", GH_LOAD(BOOKS.live_blocks),
                GH_LOAD(BOOKS.live_blocks) >= GH_LOAD(gh_mode.most_guarded) / 8 * 7
                    ? "more would take too much memory (guard_max_blocks raises that limit)"
                    : "the kernel has too few mappings or addresses for more");
}

/* ---- The choice ---- */

static uint64_t toss(void) {
    struct gh_random random = {{coins.key[0], coins.key[1]}, GH_ADD(coins.counter, 1)};
    return gh_random_next(&random);
}

static void choose_among_all(struct gh_request *request, const void *caller) {
    uint64_t live = GH_LOAD(BOOKS.live_blocks), most = GH_LOAD(gh_mode.most_guarded);
    request->site = live < most ? gh_profile_site(caller) : 0;
    if (live < most - most / 8 || (live < most && GH_LOAD(sites[request->site % SITES].live) < FEW_LIVE))
        request->guard = gh_options.guard_start ? GH_GUARD_START : GH_GUARD_END;
    else
        count_missed();
}

static void age_sites(void) {
    for (size_t i = 0; i < SITES; i++) {
        GH_STORE(sites[i].guarded, GH_LOAD(sites[i].guarded) / 2);
        GH_STORE(sites[i].freed, (uint16_t)((GH_LOAD(sites[i].freed) + 1) / 2));
    }
}

/* Where time is the bound, the sites share it, so that one with many bytes does not hide the others. */
static bool is_over_its_share(const struct site *site) {
    return GH_LOAD(site->guarded) >= SELDOM && GH_LOAD(site->guarded) > GH_LOAD(guards) / SHARES;
}

/* One in how many candidates is taken from a site that has often been guarded. Scudo's rate has no spare
 * ones. */
static unsigned one_in(const struct site *site) {
    bool is_favoured = gh_options.guard_is_paced && !is_over_its_share(site);
    return is_favoured || gh_options.guard_one_in ? 1 : GH_CANDIDATES_PER_GUARD;
}

/* A guarded block's pages are fresh, which costs more only where the heap would have reused some. */
static uint64_t guard_cost_us(size_t size_bytes) {
    size_t most_reused_bytes = gh_mode.strict ? 65 * GH_KIB : 64 * GH_MIB;
    return GUARD_COST_US + (size_bytes <= most_reused_bytes ? size_bytes / (4 * GH_KIB) * PAGE_COST_US : 0);
}

static void choose_among_sample(struct gh_request *request, const void *caller) {
    uint64_t live = GH_LOAD(BOOKS.live_blocks), most = GH_LOAD(gh_mode.most_guarded);
    uint64_t owed_us = gh_options.guard_is_paced ? gh_budget_owed(&common_budget, COMMON_US_PER_MS) : 0;
    bool is_tight = owed_us >= ANY_SITE_US, is_short = owed_us >= BURST_US;
    struct gh_budget *budget = is_short ? &rare_budget : &common_budget;
    if (live >= most || (is_short && gh_budget_owed(budget, RARE_US_PER_MS) >= BURST_US))
        return;
    uint64_t bits = toss();
    /* Otherwise, finding the sites of those that are turned away would take most of the time. */
    uint16_t *last_site = &sites_of_callers[gh_spread((uintptr_t)caller) >> (64 - CALLER_BITS)];
    bool is_recheck = is_tight && is_over_its_share(&sites[GH_LOAD(*last_site)]);
    if (is_recheck &&
        ((bits >> 48) % RECHECK_ONE_IN != 0 || gh_budget_owed(&rare_budget, RARE_US_PER_MS) >= ANY_SITE_US))
        return;
    request->site = gh_profile_site(caller);
    /* Not from the common budget, which a busy caller's rechecks would keep tight for ever. */
    gh_budget_spend(is_recheck ? &rare_budget : budget, SITE_COST_US);
    GH_STORE(*last_site, (uint16_t)(request->site % SITES));
    struct site *site = &sites[request->site % SITES];
    if (is_tight && is_over_its_share(site))
        return;
    bool keeps_blocks = GH_LOAD(site->live) >= GH_LOAD(site->freed);
    if (keeps_blocks && (bits & gh_low_bits((unsigned)(live * POOL_PARTS / most))) != 0)
        return;
    if (GH_LOAD(site->guarded) >= SELDOM && (is_short || (bits >> 32) % one_in(site) != 0))
        return;
    /* Overflows are the commoner, so a site's first block has its end guarded. */
    bool at_start = gh_options.guard_start || (GH_LOAD(site->guarded) > 0 && bits >> 63);
    request->guard = at_start ? GH_GUARD_START : GH_GUARD_END;
    gh_budget_spend(budget, guard_cost_us(request->size_bytes));
    GH_ADD(site->guarded, 1);
    if (GH_ADD(guards, 1) == AGEING_GUARDS) {
        age_sites();
        GH_SUBTRACT(guards, AGEING_GUARDS / 2);
    }
}

void gh_guarding_choose(struct gh_request *request, bool is_candidate, const void *caller) {
    if (request->size_bytes == 0) {
        /* It takes no page, so there is always room. */
        request->guard = is_candidate || gh_mode.strict ? GH_GUARD_END : GH_UNGUARDED;
        request->site = is_candidate ? gh_profile_site(caller) : 0;
    } else if (gh_guards_all()) {
        choose_among_all(request, caller);
    } else if (is_candidate) {
        choose_among_sample(request, caller);
    }
}

void gh_guarding_after_allocation(const struct gh_block *block, const void *caller) {
    const struct gh_guarded *record = gh_guarded_record(block);
    if (!record) {
        count_missed();
    } else if (block->size_bytes > 0) {
        GH_ADD(sites[record->allocated_site % SITES].live, 1);
        if (gh_guards_all())
            gh_watchpoints_offer(record, caller);
    }
}

void gh_guarding_before_free(const struct gh_block *block, const void *caller) {
    struct gh_guarded *record = gh_guarded_record(block);
    if (block->size_bytes > 0) {
        struct site *site = &sites[record->allocated_site % SITES];
        GH_SUBTRACT(site->live, 1);
        if (GH_LOAD(site->freed) < UINT16_MAX / 2)
            GH_ADD(site->freed, 1);
    }
    if (block->size_bytes > 0 || record->allocated_site)
        GH_STORE(record->freed_site, gh_profile_site(caller));
}

/* ---- At exit ---- */

static void note_if_damaged(const struct gh_block *block, void *context) {
    struct gh_block *damaged = context;
    /* The program may have protected its pages. */
    if (!damaged->address && block->size_bytes && gh_is_readable(block->address) &&
        (block->size_bytes <= gh_page_bytes() || gh_is_readable(block->address + block->size_bytes - 1)) &&
        !gh_heap_canary_is_intact(block))
        *damaged = *block;
}

/* A block that is never freed would otherwise never be checked. exit may be called in a signal handler that
 * has interrupted the holder of the lock. */
__attribute__((destructor(103))) static void check_at_exit(void) {
    struct gh_block damaged = {0};
    if (GH_LOAD(BOOKS.live_blocks) == 0)
        return;
    gh_watchpoints_leave(0);
    if (!gh_try_lock(&BOOKS.lock))
        return;
    gh_guarded_iterate(note_if_damaged, &damaged);
    gh_unlock(&BOOKS.lock);
    if (damaged.address)
        gh_report_fault((struct gh_call){"exit", NULL}, "", GH_FAULT_OVERFLOW, damaged.address, &damaged);
}
