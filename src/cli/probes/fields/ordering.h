/* Searches for the order of a struct's members that saves the most misses. */
#ifndef GH_CLI_PROBES_FIELDS_ORDERING_H
#define GH_CLI_PROBES_FIELDS_ORDERING_H

#include "cli/probes/fields/freedom.h"
#include "cli/probes/fields/replay.h"

/* Fills `order` with the indices of all members. The struct does not grow. The same trace gives the same
 * order, and the present one if no other saves anything. */
struct gh_saving gh_find_order(const struct gh_subject *subject, const struct gh_freedom *freedom,
                               size_t *order);

#endif
