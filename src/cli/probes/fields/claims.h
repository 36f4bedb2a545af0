/* What a function's code and variables alone say that an address points into. */
#ifndef GH_CLI_PROBES_FIELDS_CLAIMS_H
#define GH_CLI_PROBES_FIELDS_CLAIMS_H

#include "cli/probes/fields/variables.h"

enum gh_strength {
    GH_CLAIMS_NOTHING,
    GH_CLAIMS_NO_FIELD, /* it may point into the type, at an offset that is not known */
    GH_GUESSED,         /* it lies outside the type, and fits if that is an element of an array */
    GH_PROBABLE,        /* not every path that leads to it is typed */
    GH_PROVEN,
};

/* A byte of a type. */
struct gh_spot {
    struct gh_type *type;
    uint64_t offset;
};

struct gh_type_claim {
    enum gh_strength strength;
    /* The largest and the smallest type that the code has for it; often the same. Neither is an array. */
    struct gh_spot outer, inner;
    bool is_indexed; /* within an array member, so the offsets are those of just one of its elements */
    bool is_local;   /* in the function's own frame */
    bool is_piece;   /* of a variable that was split, so that its other members are elsewhere */
    bool is_fixed;   /* always the same address */
};

/* What the file around the function knows. */
struct gh_surroundings {
    void *context;
    /* The type of the global variable that holds an address, and the offset in it. Or NULL. */
    struct gh_type *(*global_at)(void *context, uint64_t address, uint64_t *offset);
    struct gh_type *(*result_of)(void *context, uint64_t callee);
};

struct gh_type_claim gh_claim_for(struct gh_flow *flow, const struct gh_type_facts *facts,
                                  const struct gh_surroundings *surroundings, struct gh_value_at address,
                                  uint64_t width_bytes);

/* Whether `outer` is `inner` or holds it, given where one byte lies in each. */
enum gh_holding gh_spot_holds(struct gh_spot outer, struct gh_spot inner);

#endif
