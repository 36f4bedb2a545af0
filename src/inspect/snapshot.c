#include "inspect/snapshot.h"

#define PART_NAME(constant, name, label, meaning) [constant] = {name, label, meaning},
#define PLAIN_NAME(constant, name, meaning) [constant] = {name, name, meaning},

const struct gh_name gh_part_names[GH_PART_COUNT] = {GH_PARTS(PART_NAME)};
const struct gh_name gh_skip_reason_names[GH_SKIP_REASON_COUNT] = {GH_SKIP_REASONS(PLAIN_NAME)};
const struct gh_name gh_unmap_reason_names[GH_UNMAP_REASON_COUNT] = {GH_UNMAP_REASONS(PLAIN_NAME)};
const struct gh_name gh_inspect_error_names[GH_INSPECT_ERROR_COUNT] = {GH_INSPECT_ERRORS(PLAIN_NAME)};

size_t gh_snapshot_frames(const struct gh_snapshot *snapshot, uint32_t site_id,
                          uint64_t frames[GH_MAX_FRAMES]) {
    const struct gh_profile_snapshot *profile = &snapshot->profile;
    uint32_t stack = site_id - GH_CRASH_FIRST_STACK;
    if (snapshot->crash && stack < GH_CRASH_STACK_COUNT) {
        for (size_t i = 0; i < snapshot->crash->frame_counts[stack]; i++)
            frames[i] = snapshot->crash->frames[stack][i];
        return snapshot->crash->frame_counts[stack];
    }
    if (site_id == 0 || site_id > profile->start_count)
        return 0;
    return gh_depot_unpack(profile->words, profile->word_count, profile->starts[site_id - 1], frames);
}

const struct gh_module *gh_snapshot_module(const struct gh_snapshot *snapshot, uint64_t frame) {
    uint32_t number = gh_frame_module(frame);
    return number == 0 || number > snapshot->profile.module_count ? NULL
                                                                  : &snapshot->profile.modules[number - 1];
}
