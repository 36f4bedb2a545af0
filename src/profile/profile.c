#include "profile/profile.h"

#include "base/options.h"
#include "profile/depot.h"
#include "profile/high.h"
#include "profile/python_runtime.h"
#include "profile/python_stack.h"
#include "profile/readable.h"
#include "profile/samples.h"
#include "profile/scratch.h"
#include "profile/shortcuts.h"
#include "profile/temporaries.h"
#include "profile/unwind.h"
#include "profile/watch.h"

GH_INLINE bool enter(void) {
    if (GH_UNLIKELY(gh_profile_stay != GH_OUTSIDE))
        return false;
    gh_profile_stay = GH_INSIDE;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return true;
}

GH_INLINE void leave(void) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    gh_profile_stay = GH_OUTSIDE;
}

void gh_profile_start(void) {
    gh_profile_books.sample_bytes = gh_options.sample_bytes;
    gh_note_own_stack();
    if (gh_options.cold)
        gh_watch_start();
}

/* 1 - exp(-x), from its series at a small x and the identity p(2x) = p(x) (2 - p(x)). */
static double chance_of_a_hit(double x) {
    unsigned halvings = 0;
    for (; x > 0.125; halvings++)
        x *= 0.5;
    double chance = x * (1 - x * (1.0 / 2 - x * (1.0 / 6 - x * (1.0 / 24 - x * (1.0 / 120)))));
    for (; halvings > 0; halvings--)
        chance *= 2 - chance;
    return chance;
}

static float weight_of(size_t charged_bytes) {
    /* Past this many mean gaps, the weight rounds to 1. */
    enum { CERTAIN_GAPS = 18 };
    uint64_t sample_bytes = gh_profile_books.sample_bytes;
    if (sample_bytes <= 1 || charged_bytes / CERTAIN_GAPS >= sample_bytes)
        return 1;
    return (float)(1 / chance_of_a_hit((double)GH_MAX(charged_bytes, 1) / (double)sample_bytes));
}

/* A gap below the default was chosen for its precision, and one that is watched has had its stack walked. */
GH_INLINE bool may_spare_walks(void) {
    return gh_python_is_present() && gh_profile_books.sample_bytes >= GH_DEFAULT_SAMPLE_BYTES &&
           !gh_options.cold;
}

/* Inlined, because each frame of ours is one more to unwind. */
GH_INLINE uint32_t calling_stack(const void *caller) {
    struct gh_registers registers = gh_capture_registers();
    uintptr_t first = gh_strip_signature((uintptr_t)caller);
    /* One native stack serves many Python stacks, so a shortcut cannot tell them apart. */
    uint32_t id = gh_python_is_present() ? 0 : gh_shortcut_take(&registers, first);
    if (id != 0)
        return id;
    struct gh_scratch *scratch = gh_scratch_take();
    if (GH_UNLIKELY(!scratch))
        return 0;
    gh_unwind_expect(scratch->frames, scratch->last_depth);
    scratch->rest = registers;
    size_t depth = gh_unwind_frames(&scratch->rest, first, scratch->frames);
    if (gh_python_is_present()) {
        scratch->last_depth = (uint8_t)depth;
        id = gh_depot_put(scratch->with_python, gh_python_weave(scratch, depth));
    } else {
        id = gh_depot_put(scratch->frames, depth);
        gh_shortcut_offer(&registers, first, id);
    }
    gh_scratch_give(scratch);
    return id;
}

void gh_profile_record(void *block, size_t size_bytes, size_t charged_bytes, const void *caller) {
    if (!enter()) {
        GH_ADD(gh_profile_books.samples_dropped, 1);
        return;
    }
    uint64_t maker = may_spare_walks() ? gh_maker(caller) : 0;
    float weight = weight_of(charged_bytes);
    uint32_t site = may_spare_walks() ? gh_maker_site(maker, (uint64_t)(weight * (float)size_bytes)) : 0;
    if (site == 0) {
        site = calling_stack(caller);
        if (maker != 0)
            gh_maker_note(maker, site);
    }
    struct gh_sample sample = {.block = (uintptr_t)block,
                               .site = site & (2 * GH_DEPOT_MAX_STACKS - 1),
                               .generation = (uint8_t)gh_profile_books.generation,
                               .size_bytes = size_bytes,
                               .weight = weight};
    if (!gh_site(sample.site) || !gh_samples_add(&sample))
        GH_ADD(gh_profile_books.samples_dropped, 1);
    else
        gh_high_add(gh_sample_sums(&sample).bytes);
    leave();
}

uint32_t gh_profile_site(const void *caller) {
    if (!enter())
        return 0;
    gh_profile_stay = GH_INSIDE_IMPATIENT;
    uint32_t site = calling_stack(caller);
    if (!gh_site(site))
        site = 0;
    leave();
    return site;
}

void gh_profile_forget(void *block) {
    struct gh_sample sample;
    if (!enter())
        return;
    gh_high_before_free((uintptr_t)block);
    if (gh_samples_remove((uintptr_t)block, &sample)) {
        gh_high_remove(gh_sample_sums(&sample).bytes);
        if (sample.isolation != 0)
            gh_watch_remove(&sample);
    }
    leave();
}

void gh_profile_restart_in_child(void) {
    gh_profile_books.generation++;
    gh_high_restart_in_child();
    gh_scratch_restart_in_child();
}

uint32_t gh_profile_site_at(struct gh_registers at, bool is_now) {
    if (!enter())
        return 0;
    gh_profile_stay = GH_INSIDE_IMPATIENT;
    uint32_t site = 0;
    struct gh_scratch *scratch = gh_scratch_take();
    if (scratch) {
        scratch->rest = at;
        size_t depth = gh_unwind_further(&scratch->rest, scratch->frames);
        if (depth > 0)
            site = is_now && gh_python_is_present()
                       ? gh_depot_put(scratch->with_python, gh_python_weave(scratch, depth))
                       : gh_depot_put(scratch->frames, depth);
        gh_scratch_give(scratch);
    }
    if (!gh_site(site))
        site = 0;
    leave();
    return site;
}

uint32_t gh_profile_site_of(const void *block) {
    struct gh_sample sample;
    if (!enter())
        return 0;
    uint32_t site = gh_samples_find((uintptr_t)block, &sample) ? sample.site : 0;
    leave();
    return site;
}

bool gh_profile_wants_isolation(size_t charged_bytes, const void *caller, double *chance) {
    if (!enter())
        return false;
    const struct gh_site_totals *site = gh_site(calling_stack(caller));
    double represented_bytes = (double)charged_bytes * weight_of(charged_bytes);
    bool wanted = site && gh_watch_draw(site, charged_bytes, represented_bytes, chance);
    leave();
    return wanted;
}

void gh_profile_isolate(void *block, size_t size_bytes, double chance) {
    if (!enter())
        return;
    gh_watch_add((uintptr_t)block, size_bytes, chance);
    leave();
}

void gh_profile_lock_all(void) GH_UNCHECKED_LOCKS {
    gh_lock(&gh_watch_lock);
    gh_lock(&gh_profile_log_lock);
    for (size_t i = 0; i < GH_SAMPLE_SHARDS; i++)
        gh_lock(&gh_profile_books.shards[i].lock);
}

void gh_profile_unlock_all(void) GH_UNCHECKED_LOCKS {
    for (size_t i = 0; i < GH_SAMPLE_SHARDS; i++)
        gh_unlock(&gh_profile_books.shards[i].lock);
    gh_unlock(&gh_profile_log_lock);
    gh_unlock(&gh_watch_lock);
}
