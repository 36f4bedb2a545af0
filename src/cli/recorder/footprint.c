/* A process's own peak: the kernel's high-water mark, less what the process has from others. Nothing that is
 * taken off depends on whether a glance fell on the peak. docs/services.md states the rule. */
#include "base/clock.h"
#include "cli/common/words.h"
#include "cli/recorder/recorder_state.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

/* Nothing of a root is counted elsewhere. */
static bool is_a_worker(const struct gh_target *target) {
    return target->status.is_forked && !target->is_root;
}

/* The heap gives up the rest of a huge page just before a fork. */
static bool is_steady(const struct gh_target *target, uint64_t anonymous_bytes) {
    return anonymous_bytes < target->steady_bytes + GH_MIB &&
           target->steady_bytes < anonymous_bytes + GH_MIB + GH_HUGE_BYTES;
}

void gh_footprint_note_glance(struct gh_target *target, struct gh_glance glance) {
    /* The mark starts again at exec, so the glance before was the old program's last. */
    if (glance.high_water_bytes < target->glance.high_water_bytes)
        gh_footprint_store(target);
    if (!is_steady(target, glance.anonymous_bytes)) {
        target->steady_bytes = glance.anonymous_bytes;
        target->steady_ms = gh_now_ms();
    }
}

static uint64_t age_ms_of(const struct gh_target *target) {
    struct timespec since_boot = {0};
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    return gh_minus_or_zero((uint64_t)since_boot.tv_sec * 1000 + (uint64_t)since_boot.tv_nsec / 1000000,
                            target->status.start_ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK));
}

static uint64_t inherited_bytes_of(const struct gh_target *target) {
    if (target->bytes_at_fork != 0)
        return target->bytes_at_fork;
    return target->steady_parent_bytes != 0 ? target->steady_parent_bytes : target->inherited_bytes;
}

/* On a busy machine a fork cannot wait to be measured. A parent that has kept its size tells as well. */
static void note_parent(struct gh_target *target, const struct gh_target *parent) {
    /* A child that has not run yet still has its parent's figure. */
    struct gh_high_books high;
    if (gh_link_read_high(target->place, &high) && high.inherited_bytes != parent->bytes_at_fork)
        target->bytes_at_fork = high.inherited_bytes;
    if (parent->steady_bytes < GH_SMALL_PROCESS_BYTES / 2)
        return;
    uint64_t anonymous_bytes = gh_glance_at(parent->pid, parent->sizes_file).anonymous_bytes;
    if (parent->steady_ms + age_ms_of(target) <= gh_now_ms() && is_steady(parent, anonymous_bytes))
        target->steady_parent_bytes = anonymous_bytes;
}

void gh_footprint_note_birth(struct gh_target *target, const struct gh_target *parent) {
    enum { YOUNG_MS = 1000 }; /* an older one is likely to last until it is read */
    if (!target->status.is_forked)
        return;
    if (parent != NULL)
        note_parent(target, parent);
    /* Its parent may have grown since the last glance, or have gone. What it shares is not its own. */
    uint64_t anonymous_bytes = target->glance.anonymous_bytes;
    if (target->bytes_at_fork == 0 && anonymous_bytes >= inherited_bytes_of(target) + GH_MIB &&
        age_ms_of(target) < YOUNG_MS)
        target->inherited_bytes =
            GH_MAX(target->inherited_bytes, gh_minus_or_zero(anonymous_bytes, gh_written_bytes(target->pid)));
}

/* Failing that, a worker inherited what another did that was forked just before it. The pages that it still
 * shares say too little, once it has written to some. */
static void note_siblings(const struct gh_recorder *recorder, struct gh_target *target) {
    const struct gh_target *other = NULL, *latest = NULL;
    uint64_t born = target->status.start_ticks, second = (uint64_t)sysconf(_SC_CLK_TCK);
    TAILQ_FOREACH(other, &recorder->targets, link) {
        if (other->status.parent == target->status.parent && other->bytes_at_fork != 0 &&
            other->status.start_ticks <= born && other->status.start_ticks + second >= born)
            latest = other;
    }
    if (latest != NULL)
        target->inherited_bytes =
            GH_MAX(target->inherited_bytes, GH_MIN(latest->bytes_at_fork, target->glance.anonymous_bytes));
}

/* The parent may have mapped more since its last reading, so the first one after the fork decides. */
static void note_parents_mappings(const struct gh_recorder *recorder, struct gh_target *target) {
    const struct gh_target *parent =
        target->knows_parents_mappings ? NULL : gh_target_find(recorder, target->status.parent);
    if (parent == NULL || parent->mapped_bytes == 0)
        return;
    target->parents_mapped_bytes = parent->mapped_bytes;
    target->knows_parents_mappings = parent->pace.read_ms > target->pace.found_ms;
}

/* A worker that frees what it inherited can grow again beneath its high-water mark. Only samples say what is
 * left of that, so the figure is low by three times their error, and decides nothing for any other worker. */
static uint64_t own_heap_bytes(const struct gh_snapshot *snapshot) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    if (snapshot->books != GH_INSPECT_OK || snapshot->depth != GH_DEPTH_DEEP || profile->sample_bytes == 0)
        return 0;
    uint64_t inherited_bytes = 0;
    for (size_t id = 0; id < profile->site_count; id++)
        inherited_bytes += gh_or_zero(profile->sites[id].inherited_bytes);
    inherited_bytes += (uint64_t)(3 * sqrt((double)inherited_bytes * (double)profile->sample_bytes));
    return GH_MIN(gh_minus_or_zero(gh_or_zero(snapshot->heap.live_bytes), inherited_bytes),
                  gh_or_zero(snapshot->private_bytes));
}

void gh_footprint_note(const struct gh_recorder *recorder, struct gh_target *target,
                       const struct gh_snapshot *snapshot) {
    struct gh_target_program *program = &target->program;
    target->mapped_bytes = gh_or_zero(snapshot->backed_mapped_bytes);
    if (is_a_worker(target)) {
        note_parents_mappings(recorder, target);
        uint64_t backed_bytes =
            gh_or_zero(snapshot->rss.parts[GH_PART_FILES]) + gh_or_zero(snapshot->rss.parts[GH_PART_SHARED]);
        uint64_t new_bytes = target->parents_mapped_bytes != 0
                                 ? gh_minus_or_zero(target->mapped_bytes, target->parents_mapped_bytes)
                                 : 0;
        program->borrowed_bytes = gh_minus_or_zero(backed_bytes, new_bytes);
        program->own_heap_bytes = GH_MAX(program->own_heap_bytes, own_heap_bytes(snapshot));
        if (program->high_water_bytes == 0) {
            program->is_in_parents_memory = gh_borrows_memory(target->pid, target->status.parent);
            note_siblings(recorder, target);
        }
    }
    gh_footprint_store(target);
}

bool gh_footprint_is_large(const struct gh_target *target) {
    const struct gh_glance *glance = &target->glance;
    if (glance->high_water_bytes < GH_SMALL_PROCESS_BYTES)
        return false;
    /* A child that was seen only briefly may have been on its way to exec, or in its parent's memory. */
    uint64_t backed_bytes = gh_minus_or_zero(glance->resident_bytes, glance->anonymous_bytes);
    return !target->status.is_forked || target->glance_count > 2 ||
           (target->has_own_memory &&
            glance->high_water_bytes >= inherited_bytes_of(target) + backed_bytes + GH_MIB);
}

void gh_footprint_store(struct gh_target *target) {
    struct gh_target_program *program = &target->program;
    const struct gh_glance *glance = &target->glance;
    /* The kernel's counters waver a little. A mark that has fallen further is that of the next program. */
    if (program->entry == NULL || glance->high_water_bytes <= program->high_water_bytes / 8 * 7)
        return;
    program->high_water_bytes = glance->high_water_bytes;
    uint64_t inherited_bytes = 0, backed_bytes = glance->file_bytes;
    if (is_a_worker(target)) {
        inherited_bytes = inherited_bytes_of(target);
        backed_bytes = program->image != 0
                           ? program->borrowed_bytes
                           : gh_minus_or_zero(glance->resident_bytes, glance->anonymous_bytes);
    }
    uint64_t own_bytes = GH_MAX(gh_minus_or_zero(glance->high_water_bytes, inherited_bytes + backed_bytes),
                                program->own_heap_bytes);
    gh_writer_set_footprint(program->entry, glance->high_water_bytes,
                            program->is_in_parents_memory ? (struct gh_footprint){0}
                                                          : (struct gh_footprint){own_bytes, backed_bytes});
}
