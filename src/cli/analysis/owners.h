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
bool gh_is_scripted(const struct gh_frame *frame);
/* By its name, its file or a pattern. */
bool gh_is_listed_helper(const struct gh_frame *frame);
/* That, or by what it has been seen to do. */
bool gh_is_helper(const struct gh_frame *frame);

/* Finds helpers by what they do in the largest processes, over the whole of their lives. */
void gh_study_recording(struct gh_recording *recording);
void gh_study_sites(const struct gh_view_site *sites, size_t count);

/* Sets each `own_frame`. For a live process, it first names generated code and studies the sites. */
void gh_name_sites(struct gh_viewer *viewer, struct gh_view_site *sites, size_t count);
/* Sets them again in the viewer's present views, after another viewer may have found more helpers. */
void gh_rename_sites(struct gh_viewer *viewer);

#endif
