/* Finds the root of the books in another process, by the note that inspect/root.h describes. */
#ifndef GH_INSPECT_LOCATE_H
#define GH_INSPECT_LOCATE_H

#include "inspect/mappings.h"

/* Changes when the process maps or unmaps code, which is when a search that failed is worth repeating. */
uint64_t gh_code_fingerprint(const struct gh_mappings *mappings);
/* Gives the root's address, 0 if there is none, or a negated error if the memory is closed to us. */
long gh_locate_root(const struct gh_source *source, const struct gh_mappings *mappings);
/* Whether glibc's loader has yet to map libc, which comes after every preload. */
bool gh_is_being_loaded(const struct gh_mappings *mappings);

#endif
