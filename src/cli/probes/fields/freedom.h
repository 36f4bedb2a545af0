/* Which members of a struct may move. Whatever might rely on the layout takes some of that freedom away. */
#ifndef GH_CLI_PROBES_FIELDS_FREEDOM_H
#define GH_CLI_PROBES_FIELDS_FREEDOM_H

#include "base/print.h"
#include "cli/probes/fields/members.h"

struct gh_freedom {
    struct gh_members members;
    size_t first, end; /* the members that may change places; the others stay */
    bool *follows;     /* for each member, whether it must stay right behind the one before */
    bool can_split;
    char *why_first, *why_end; /* safe clauses; NULL where there is nothing to tell */
};

/* Starts with what the struct's own declaration rules out. */
struct gh_freedom gh_freedom_of(struct gh_shapes *shapes, const struct gh_shape *shape);
void gh_freedom_free(struct gh_freedom *freedom);

static inline bool gh_can_reorder(const struct gh_freedom *freedom) {
    return freedom->first + 1 < freedom->end;
}

/* The members that start before, or end after, that offset stay. `why` is a clause: "it is packed". */
GH_PRINTF(3, 4) void gh_keep_before(struct gh_freedom *freedom, uint64_t offset, const char *why, ...);
void gh_keep_after(struct gh_freedom *freedom, uint64_t offset, const char *why);
/* The members that overlap those bytes may only move as one. */
void gh_keep_together(struct gh_freedom *freedom, uint64_t start, uint64_t end);

#define GH_WHOLE_STRUCT UINT64_MAX

bool gh_is_from_system_header(Dwarf_Die *die);

#endif
