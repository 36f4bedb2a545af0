/* The types that variables and steps offer for one address, and the choice among them. */
#ifndef GH_CLI_PROBES_FIELDS_OFFERS_H
#define GH_CLI_PROBES_FIELDS_OFFERS_H

#include "cli/probes/fields/claims.h"

enum { GH_MAX_OFFERS = 24 };

/* From the least trusted. */
enum gh_offer_origin { GH_FROM_AFAR, GH_FROM_NEARBY, GH_FROM_STEP, GH_FROM_SCOPE };

struct gh_offer {
    struct gh_type_claim claim;
    enum gh_offer_origin origin;
    uint16_t depth;
    bool is_neutral; /* a path that cannot be the one accessed, or that only leads back into a loop */
    bool is_partial; /* the access goes on past the type's end */
};

struct gh_offers {
    size_t count;
    struct gh_offer items[GH_MAX_OFFERS];
};

/* For an access at `offset` from a `type`, plus any multiple of `stride`. `type` may be NULL. */
struct gh_offer gh_offer_of(struct gh_type *type, uint64_t offset, uint64_t stride, uint64_t width_bytes,
                            bool is_variable);
/* Keeps one of equal offers, and the best if there are too many. */
void gh_add_offer(struct gh_offers *offers, struct gh_offer offer);
/* Of offers that all hold. */
struct gh_offer gh_choose_offer(const struct gh_offers *offers, uint64_t width_bytes);
/* What holds whichever of two paths was taken. */
struct gh_offer gh_either_offer(struct gh_offer a, struct gh_offer b);

#endif
