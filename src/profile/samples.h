/* The live sampled blocks, and the totals of their sites.
 *
 * A block's address picks its shard, whose lock guards that table. A site's totals are atomic; they move
 * exactly when a sample enters or leaves a table. */
#ifndef GH_PROFILE_SAMPLES_H
#define GH_PROFILE_SAMPLES_H

#include "profile/books.h"

/* The totals of a stack's site, made on first use. NULL without memory. */
struct gh_site_totals *gh_site(uint32_t id);

/* False without memory. Its site exists. A sample that was left at the same address is taken as freed. */
bool gh_samples_add(const struct gh_sample *sample);
/* These are false if the block is not sampled, and otherwise copy its sample to `sample`. */
bool gh_samples_remove(uintptr_t block, struct gh_sample *sample);
bool gh_samples_find(uintptr_t block, struct gh_sample *sample);
bool gh_samples_set_isolation(uintptr_t block, uint16_t isolation, struct gh_sample *sample);

#endif
