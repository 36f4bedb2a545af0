#include "cli/probes/fields/offers.h"

#include <string.h>

enum { WORD_BYTES = 8 };
static const struct gh_offer NOTHING;

static uint64_t wrapped(uint64_t offset, uint64_t size_bytes) {
    return (int64_t)offset >= 0 ? offset % size_bytes : size_bytes - 1 - ~offset % size_bytes;
}

enum gh_holding gh_spot_holds(struct gh_spot outer, struct gh_spot inner) {
    return outer.offset >= inner.offset ? gh_holding_of(outer.type, outer.offset - inner.offset, inner.type)
                                        : GH_HOLDS_NOT;
}

/* ---- One type's offer ---- */

/* For a stride that does not lead from one `type` to the next. */
static struct gh_type_claim claim_for_index(struct gh_type *type, uint64_t offset, uint64_t stride,
                                            bool is_inside) {
    if (is_inside && gh_is_in_array(type, offset, stride))
        return (struct gh_type_claim){.strength = GH_PROVEN, .is_indexed = true};
    return (struct gh_type_claim){.strength = is_inside || (int64_t)offset < 0 ? GH_CLAIMS_NO_FIELD
                                                                               : GH_CLAIMS_NOTHING};
}

/* A fill may begin in padding. */
static bool is_to_padding(const struct gh_offer *offer, uint64_t width_bytes) {
    return offer->claim.strength >= GH_GUESSED && (width_bytes <= WORD_BYTES || offer->is_partial) &&
           gh_fit_of(offer->claim.outer.type, offer->claim.outer.offset, width_bytes) == GH_FITS_NOT;
}

struct gh_offer gh_offer_of(struct gh_type *type, uint64_t offset, uint64_t stride, uint64_t width_bytes,
                            bool is_variable) {
    bool has_no_length = type != NULL && type->kind == GH_ARRAY && type->size_bytes == 0;
    if (type == NULL || (is_variable && !has_no_length && offset >= type->size_bytes))
        return NOTHING;
    for (; type->kind == GH_ARRAY; is_variable = false) {
        type = type->element;
        offset = wrapped(offset, type->size_bytes);
    }
    struct gh_offer offer = {.claim.strength = GH_PROVEN};
    uint64_t size_bytes = type->size_bytes;
    bool has_tail = gh_has_tail(type) && !is_variable;
    bool is_inside = offset < size_bytes || (has_tail && (int64_t)offset >= 0);
    bool walks = stride != 0 && stride % size_bytes == 0 && !is_variable &&
                 !(has_tail && gh_is_in_array(type, offset, stride));
    if (!gh_has_members(type)) {
        if ((int64_t)offset < 0 && !walks)
            offer.claim.strength = GH_PROBABLE;
        offset = wrapped(offset, size_bytes);
    } else if (stride != 0 && !walks) {
        offer.claim = claim_for_index(type, offset, stride, is_inside);
    } else if (!is_inside) {
        if (!walks || (int64_t)offset >= 0)
            offer.claim.strength = GH_GUESSED;
        offset = wrapped(offset, size_bytes);
    }
    offer.is_partial = !has_tail && width_bytes > size_bytes - GH_MIN(offset, size_bytes);
    if (offer.is_partial && gh_has_members(type) && !walks && (offset != 0 || width_bytes % size_bytes != 0))
        offer.claim.strength = GH_MIN(offer.claim.strength, (enum gh_strength)GH_GUESSED);
    offer.claim.outer = offer.claim.inner = (struct gh_spot){type, offset};
    return is_to_padding(&offer, width_bytes) ? NOTHING : offer;
}

/* ---- Choosing among offers ---- */

static bool is_same_spot(struct gh_spot a, struct gh_spot b) {
    return a.offset == b.offset && gh_same_type(a.type, b.type);
}

static bool is_better(const struct gh_offer *a, const struct gh_offer *b) {
    const struct gh_offer *both[] = {a, b};
    uint64_t ranks[2][8];
    for (size_t i = 0; i < 2; i++) {
        const struct gh_type_claim *claim = &both[i]->claim;
        const struct gh_type *type = claim->outer.type;
        uint64_t rank[] = {claim->strength >= GH_PROBABLE,
                           gh_has_members(type),
                           claim->strength,
                           !both[i]->is_partial,
                           !type->is_node,
                           both[i]->origin,
                           both[i]->depth,
                           type->size_bytes};
        memcpy(ranks[i], rank, sizeof rank);
    }
    for (size_t i = 0; i < GH_COUNT_OF(ranks[0]); i++)
        if (ranks[0][i] != ranks[1][i])
            return ranks[0][i] > ranks[1][i];
    return false;
}

void gh_add_offer(struct gh_offers *offers, struct gh_offer offer) {
    if (offer.claim.strength == GH_CLAIMS_NOTHING)
        return;
    struct gh_offer *place = NULL;
    for (size_t i = 0; i < offers->count && place == NULL; i++)
        if (is_same_spot(offers->items[i].claim.outer, offer.claim.outer) &&
            is_same_spot(offers->items[i].claim.inner, offer.claim.inner))
            place = &offers->items[i];
    if (place == NULL && offers->count < GH_MAX_OFFERS) {
        offers->items[offers->count++] = offer;
        return;
    }
    for (size_t i = 0, is_new = place == NULL; is_new && i < offers->count; i++)
        if (place == NULL || is_better(place, &offers->items[i]))
            place = &offers->items[i];
    if (is_better(&offer, place))
        *place = offer;
}

/* The best offer, widened to the types that hold it and narrowed to those that it holds. Two variables in
 * scope with unrelated types at one address are a cast, and the better is meant. */
struct gh_offer gh_choose_offer(const struct gh_offers *offers, uint64_t width_bytes) {
    const struct gh_offer *best = NULL;
    for (size_t i = 0; i < offers->count; i++)
        if (best == NULL || is_better(&offers->items[i], best))
            best = &offers->items[i];
    if (best == NULL)
        return NOTHING;
    struct gh_offer chosen = *best;
    struct gh_type_claim *claim = &chosen.claim;
    for (size_t i = 0; i < offers->count && gh_has_members(claim->outer.type); i++) {
        const struct gh_offer *offer = &offers->items[i];
        const struct gh_type_claim *other = &offer->claim;
        if (offer == best || other->strength < GH_MAX(best->claim.strength, (enum gh_strength)GH_PROBABLE) ||
            !gh_has_members(other->outer.type) || offer->is_partial)
            continue;
        bool is_around = gh_spot_holds(other->outer, claim->outer) != GH_HOLDS_NOT;
        bool is_within = gh_spot_holds(claim->inner, other->inner) != GH_HOLDS_NOT;
        if (is_around) {
            claim->outer = other->outer;
            claim->is_indexed |= other->is_indexed;
        }
        /* A pointer to one member of a union does not say which member other code uses. */
        if (is_within && offer->origin >= best->origin && offer->depth >= best->depth &&
            gh_fit_of(other->inner.type, other->inner.offset, width_bytes) >=
                gh_fit_of(claim->inner.type, claim->inner.offset, width_bytes))
            claim->inner = other->inner;
        if (is_around || is_within || other->outer.type->is_node ||
            gh_spot_holds(claim->outer, other->outer) != GH_HOLDS_NOT || offer->origin != best->origin)
            continue;
        if (best->origin == GH_FROM_AFAR)
            claim->strength = GH_GUESSED;
        else if (other->outer.offset != best->claim.outer.offset && offer->depth == best->depth)
            claim->strength = GH_MIN(claim->strength, (enum gh_strength)GH_PROBABLE);
    }
    return chosen;
}

struct gh_offer gh_either_offer(struct gh_offer a, struct gh_offer b) {
    if (a.is_neutral || b.is_neutral)
        return a.is_neutral ? b : a;
    if (gh_has_members(b.claim.outer.type) > gh_has_members(a.claim.outer.type) ||
        (gh_has_members(b.claim.outer.type) == gh_has_members(a.claim.outer.type) &&
         b.claim.strength > a.claim.strength))
        return gh_either_offer(b, a);
    struct gh_type_claim *claim = &a.claim;
    const struct gh_type_claim *other = &b.claim;
    if (other->strength == GH_CLAIMS_NOTHING ||
        gh_has_members(other->outer.type) != gh_has_members(claim->outer.type)) {
        claim->strength = GH_MIN(claim->strength, (enum gh_strength)GH_PROBABLE);
        return a;
    }
    claim->strength = other->strength == GH_GUESSED && is_same_spot(claim->outer, other->outer)
                          ? GH_MIN(claim->strength, (enum gh_strength)GH_PROBABLE)
                          : other->strength;
    claim->is_indexed |= other->is_indexed;
    if (is_same_spot(claim->outer, other->outer)) {
        if (!is_same_spot(claim->inner, other->inner))
            claim->inner = claim->outer;
    } else if (gh_spot_holds(claim->outer, other->outer) == GH_HOLDS_AS_PART) {
        claim->outer = claim->inner = other->outer;
    } else if (gh_spot_holds(other->outer, claim->outer) == GH_HOLDS_AS_PART) {
        claim->inner = claim->outer;
    } else if (is_same_spot(claim->inner, other->inner)) {
        claim->outer = claim->inner;
    } else {
        claim->strength = GH_CLAIMS_NO_FIELD;
    }
    return a;
}
