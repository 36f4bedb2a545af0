/* Sums one measure of a view's sites under names. Sites that have the same name become one entry. */
#ifndef GH_CLI_OUTPUTS_EXPORT_TALLY_H
#define GH_CLI_OUTPUTS_EXPORT_TALLY_H

#include "cli/outputs/export/export.h"

struct gh_tally_entry {
    const char *name;
    uint64_t sum;
};

struct gh_tally {
    struct gh_tally_entry *entries; /* the heaviest first; none weighs 0 */
    size_t count, capacity;
    struct gh_key_table names;
};

/* `add_name` adds a site's name to an empty text. */
struct gh_tally gh_tally_sites(const struct gh_view *view, enum gh_measure measure, bool with_mappings,
                               void (*add_name)(struct gh_bytes *text, const struct gh_view_site *site));
void gh_tally_free(struct gh_tally *tally);

#endif
