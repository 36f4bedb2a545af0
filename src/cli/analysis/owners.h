/* Whose code a frame is, and so which frame names a site: the code that wanted the memory, not the helpers
 * that fetched it. docs/names.md has the rules.
 *
 * What is known of helpers belongs to the whole command and only ever grows, so that all its processes,
 * moments and recordings name a stack alike, and a name moves only outward. One thread at a time. */
#ifndef GH_CLI_ANALYSIS_OWNERS_H
#define GH_CLI_ANALYSIS_OWNERS_H

#include "cli/analysis/view.h"
#include "cli/common/memory.h"

/* The values of --helper. */
extern struct gh_text_list gh_helper_patterns;

/* Of Python, Java or JavaScript, and with a name. */
GH_INLINE bool gh_is_scripted(const struct gh_frame *frame) {
    return frame->language && frame->function && !frame->module;
}

/* By one of those values. */
bool gh_is_given_helper(const struct gh_frame *frame);
/* That, or by its name or file. */
bool gh_is_listed_helper(const struct gh_frame *frame);
/* That, or by what it has been seen to do. */
bool gh_is_helper(const struct gh_frame *frame);

/* Judging a frame takes long, and most are on thousands of stacks, so it is remembered by its address. */
struct gh_traits {
    const struct gh_frame *frame;
    uint64_t identity; /* of its function */
    uint32_t epoch;
    uint16_t judged_with; /* so many helpers were known */
    bool is_listed, is_helper, is_library;
};
/* It lasts until the next call. */
const struct gh_traits *gh_traits_of(const struct gh_frame *frame);
/* For when frames may have changed, or others taken their addresses. */
void gh_forget_traits(void);
/* Changes with that, and with each helper that is found. Never 0. */
uint64_t gh_traits_version(void);
bool gh_is_library(const struct gh_frame *frame);

/* Finds helpers by what they do in the largest processes, over the whole of their lives. */
void gh_study_recording(struct gh_recording *recording);
void gh_study_sites(const struct gh_view_site *sites, size_t count);

/* Sets each `own_frame`. For a live process, it first names generated code and studies the sites. */
void gh_name_sites(struct gh_viewer *viewer, struct gh_view_site *sites, size_t count);
/* Sets them again in the viewer's present views, after another viewer may have found more helpers. */
void gh_rename_sites(struct gh_viewer *viewer);

#endif
