/* Watched blocks: the samples whose pages are a mapping of their own, under the option `cold`.
 *
 * Each costs two mappings and some system calls, so only some samples are watched. Every draw is made with a
 * chance that is known beforehand, and a block's weight is divided by it, which keeps all sums unbiased.
 * gh_watch_lock guards the table and the state of the draws. */
#ifndef GH_PROFILE_WATCH_H
#define GH_PROFILE_WATCH_H

#include "profile/layout.h"

extern GH_HIDDEN struct gh_lock gh_watch_lock;

void gh_watch_start(void);
/* Draws for a sample of `site` that stands for `represented_bytes`. */
bool gh_watch_draw(const struct gh_site_totals *site, size_t size_bytes, double represented_bytes,
                   double *chance);
/* For a recorded block that won its draw. */
void gh_watch_add(uintptr_t block, size_t size_bytes, double chance);
/* For a removed sample whose `isolation` is not 0. */
void gh_watch_remove(const struct gh_sample *sample);

#endif
