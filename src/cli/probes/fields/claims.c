/* An address is traced back from its node. At each node, every variable that points near it offers a type,
 * and so does the step that made it: a load from a typed member, a call, a sum with an index, or a merge of
 * paths. */
#include "cli/probes/fields/claims.h"

#include "cli/probes/fields/offers.h"
#include "inspect/access_snapshot.h"

enum {
    MAX_DEPTH = 48,
    MAX_FUEL = 1 << 17,
    FUEL_FOR_NODE = 64,
    MAX_VISITS = 96,
    STEPS_OF_ALLOCA = 16,
    WORD_BYTES = 8,
    LARGEST_RESULT_IN_REGISTERS_BYTES = 16,
};

struct search {
    struct gh_flow *flow;
    const struct gh_type_facts *facts;
    const struct gh_surroundings *surroundings;
    int64_t fuel, index_fuel;
    size_t depth;
    uint32_t loads[MAX_DEPTH]; /* whose addresses are being traced */
    size_t load_count;
};

/* The trace of one address or index. A node that is met twice at different offsets is in a loop that moves
 * it. */
struct trace {
    struct search *search;
    bool is_of_index;
    uint64_t width_bytes;
    uint64_t loop_stride, known_loop_stride;
    size_t visit_count;
    struct gh_value visits[MAX_VISITS];
};

static const struct gh_offer NEUTRAL = {.is_neutral = true}, NOTHING;

static uint64_t magnitude(uint64_t value) {
    return (int64_t)value < 0 ? -value : value;
}

static uint64_t with_stride(uint64_t stride, uint64_t other) {
    return gh_common_divisor(stride, magnitude(other));
}

enum visit { FIRST_VISIT, SEEN_BEFORE, TOO_FAR };

static enum visit visit(struct trace *trace, struct gh_value value, uint64_t stride) {
    struct search *search = trace->search;
    for (size_t i = 0; i < trace->visit_count; i++) {
        const struct gh_value *seen = &trace->visits[i];
        if (seen->node != value.node)
            continue;
        trace->loop_stride =
            with_stride(with_stride(trace->loop_stride, stride), value.offset - seen->offset);
        if (seen->scale != value.scale)
            trace->loop_stride = with_stride(with_stride(trace->loop_stride, value.scale), seen->scale);
        return SEEN_BEFORE;
    }
    int64_t *fuel = trace->is_of_index ? &search->index_fuel : &search->fuel;
    if ((*fuel -= FUEL_FOR_NODE) < 0 || search->depth == MAX_DEPTH || trace->visit_count == MAX_VISITS)
        return TOO_FAR;
    trace->visits[trace->visit_count++] = value;
    return FIRST_VISIT;
}

/* `outer` with `inner` in the place of its node. */
static struct gh_value through(struct gh_value outer, struct gh_value inner) {
    return (struct gh_value){inner.node, inner.scale * outer.scale,
                             inner.offset * outer.scale + outer.offset};
}

/* A number that is `offset` plus some multiple of `stride`. */
struct index {
    uint64_t offset, stride;
    bool is_neutral;
    bool is_number; /* and surely no pointer */
};

static struct index index_of(struct search *search, struct gh_value value);

static struct index trace_index(struct trace *trace, struct gh_value value, uint64_t stride) {
    struct search *search = trace->search;
    const struct gh_code_step *step = gh_step_of_node(search->flow, value.node);
    struct index index = {value.offset, with_stride(stride, value.scale), false, value.scale != 1};
    struct gh_origins origins;
    enum visit seen = value.node >= GH_NODE_OF_STEP ? visit(trace, value, stride) : TOO_FAR;
    index.is_neutral = seen == SEEN_BEFORE;
    if (seen != FIRST_VISIT)
        return index;
    search->depth++;
    if (step != NULL && step->operation == GH_DO_SET) {
        const struct gh_operands *operands = &search->flow->operands[value.node - GH_NODE_OF_STEP];
        struct index second =
            index_of(search, through((struct gh_value){0, value.scale, 0}, operands->second));
        value.offset += second.offset;
        index = trace_index(trace, through(value, operands->first), with_stride(stride, second.stride));
        index.is_number &= second.is_number;
    } else if (step != NULL && step->operation == GH_DO_ALIGN) {
        index.stride = with_stride(stride, value.scale * step->constant);
    } else if (gh_origins_of(search->flow, value.node, &origins) &&
               (step == NULL || origins.count > 1 || origins.items[0].value.scale != 0)) {
        struct index all = {.is_neutral = true};
        for (size_t i = 0; i < origins.count; i++) {
            struct index one = trace_index(trace, through(value, origins.items[i].value), stride);
            if (all.is_neutral) {
                all = one;
            } else if (!one.is_neutral) {
                all.stride = with_stride(with_stride(all.stride, one.stride), one.offset - all.offset);
                all.is_number &= one.is_number;
            }
        }
        index = all;
    }
    search->depth--;
    return index;
}

/* With a large scale the node is an element's number, and element 0 serves as well as the one that it starts
 * at. */
static struct index index_of(struct search *search, struct gh_value value) {
    if (magnitude(value.scale) > WORD_BYTES)
        return (struct index){value.offset, magnitude(value.scale), false, true};
    struct trace trace = {.search = search, .is_of_index = true};
    struct index index = trace_index(&trace, value, 0);
    index.stride = with_stride(index.stride, trace.loop_stride);
    return index.is_neutral ? (struct index){value.offset, magnitude(value.scale), false, false} : index;
}

static struct gh_offer trace_address(struct trace *trace, struct gh_value_at use, uint64_t stride);

/* The stride of a loop is known only after a first pass. */
static struct gh_offer offer_for(struct search *search, struct gh_value_at use, uint64_t width_bytes) {
    struct trace trace = {.search = search, .width_bytes = width_bytes};
    struct gh_offer offer = trace_address(&trace, use, 0);
    if (trace.loop_stride == 0)
        return offer;
    trace.known_loop_stride = trace.loop_stride;
    trace.visit_count = 0;
    return trace_address(&trace, use, 0);
}

static struct gh_offer offer_of_pointer(const struct trace *trace, const struct gh_type_claim *holder,
                                        uint64_t offset, uint64_t stride) {
    bool is_sure = true;
    const struct gh_spot *part = holder->outer.type->is_node ? &holder->outer : &holder->inner;
    struct gh_offer offer = gh_offer_of(gh_pointee_at(part->type, part->offset, &is_sure), offset, stride,
                                        trace->width_bytes, false);
    offer.claim.strength =
        GH_MIN(offer.claim.strength,
               is_sure ? holder->strength : GH_MIN(holder->strength, (enum gh_strength)GH_PROBABLE));
    return offer;
}

static struct gh_offer offer_of_load(struct trace *trace, struct gh_value value, uint64_t stride) {
    struct search *search = trace->search;
    uint32_t step = value.node - GH_NODE_OF_STEP;
    for (size_t i = 0; i < search->load_count; i++)
        if (search->loads[i] == step)
            return NEUTRAL;
    search->loads[search->load_count++] = step;
    const struct gh_operands *operands = &search->flow->operands[step];
    struct gh_value_at address = {operands->effect == GH_CALL_LOADS ? operands->second : operands->first,
                                  step};
    struct gh_offer holder = offer_for(search, address, WORD_BYTES);
    search->load_count--;
    if (holder.claim.strength < GH_GUESSED)
        return holder.is_neutral ? NEUTRAL : NOTHING;
    return offer_of_pointer(trace, &holder.claim, value.offset, stride);
}

static struct gh_offer offer_of_call(const struct trace *trace, struct gh_value value, uint64_t stride) {
    const struct search *search = trace->search;
    uint32_t step = value.node - GH_NODE_OF_STEP;
    struct gh_value callee = search->flow->operands[step].first;
    struct gh_type *result = search->facts->results[step];
    if (result == NULL && callee.node == GH_NODE_IMAGE)
        result = search->surroundings->result_of(search->surroundings->context, callee.offset);
    if (result == NULL || result->size_bytes > LARGEST_RESULT_IN_REGISTERS_BYTES)
        return NOTHING;
    struct gh_type_claim holder = {.strength = GH_PROVEN, .outer.type = result, .inner.type = result};
    return offer_of_pointer(trace, &holder, value.offset, stride);
}

/* Whether a sum soon becomes the stack pointer, as for alloca. It then points to none of the frame's
 * variables.
 */
static bool makes_room(const struct gh_flow *flow, uint32_t sum) {
    uint8_t stack_pointer = gh_machine_of(flow->decoder)->stack_pointer;
    for (uint32_t i = sum; i < flow->steps.count && i - sum < STEPS_OF_ALLOCA; i++)
        if (flow->steps.items[i].to == stack_pointer && flow->steps.items[i].operation == GH_DO_SET &&
            (i == sum || flow->operands[i].first.node == GH_NODE_OF_STEP + sum))
            return true;
    return false;
}

/* Either operand may be the pointer. */
static struct gh_offer offer_of_sum(struct trace *trace, struct gh_value value, uint64_t stride) {
    uint32_t step = value.node - GH_NODE_OF_STEP;
    if (makes_room(trace->search->flow, step))
        return NOTHING;
    const struct gh_operands *operands = &trace->search->flow->operands[step];
    struct gh_value terms[] = {operands->first, operands->second};
    struct index indices[2] = {index_of(trace->search, terms[0]), index_of(trace->search, terms[1])};
    struct gh_offer offers[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        if (terms[i].scale != 1 || indices[i].is_number || terms[!i].node == GH_NODE_IMAGE ||
            terms[!i].node == GH_NODE_FRAME)
            continue;
        struct gh_value_at pointer = {terms[i], step};
        pointer.value.offset += value.offset + indices[!i].offset;
        uint64_t loop_stride = trace->loop_stride;
        offers[i] = trace_address(trace, pointer, with_stride(stride, indices[!i].stride));
        if (offers[i].claim.strength == GH_CLAIMS_NOTHING && !offers[i].is_neutral)
            trace->loop_stride = loop_stride;
    }
    if (offers[0].claim.strength != GH_CLAIMS_NOTHING && offers[1].claim.strength != GH_CLAIMS_NOTHING) {
        /* A loop over two arrays may reach one by its distance from the other, which is a sum itself. */
        const struct gh_code_step *first = gh_step_of_node(trace->search->flow, terms[0].node);
        struct gh_offer offer = offers[first != NULL && first->operation == GH_DO_SET];
        offer.claim.strength = GH_CLAIMS_NO_FIELD;
        return offer;
    }
    if (offers[0].claim.strength == GH_CLAIMS_NOTHING && offers[1].claim.strength == GH_CLAIMS_NOTHING)
        return offers[0].is_neutral || offers[1].is_neutral ? NEUTRAL : NOTHING;
    return offers[offers[0].claim.strength == GH_CLAIMS_NOTHING];
}

static struct gh_offer offer_of_origins(struct trace *trace, struct gh_value value, uint64_t stride) {
    struct gh_origins origins;
    if (!gh_origins_of(trace->search->flow, value.node, &origins))
        return NOTHING;
    struct gh_offer all = NEUTRAL;
    stride = with_stride(stride, trace->known_loop_stride);
    for (size_t i = 0; i < origins.count; i++) {
        struct gh_value_at origin = {through(value, origins.items[i].value), origins.items[i].step};
        all = gh_either_offer(all, trace_address(trace, origin, stride));
    }
    return all;
}

/* Whether the same is said both before the step and after it. `facts` are by their first step. */
static bool is_said_around(const struct gh_type_fact *facts, size_t count, const struct gh_type_fact *fact,
                           uint32_t step) {
    for (size_t i = count; fact->first <= step && i-- > 0 && facts[i].first > step;)
        if (facts[i].offset == fact->offset && facts[i].type == fact->type)
            return true;
    return false;
}

static bool is_wanted(const struct gh_type_fact *fact, uint64_t offset, bool wants_pieces) {
    return wants_pieces ? offset - fact->piece_offset < fact->piece_bytes : fact->piece_bytes == 0;
}

static bool may_be_there(const struct search *search, const struct gh_type_fact *fact, uint64_t offset,
                         bool is_in_scope) {
    return offset < fact->type->size_bytes && !fact->type->is_node &&
           (is_in_scope || (gh_has_members(fact->type) && search->fuel >= 0));
}

static void add_facts(struct trace *trace, struct gh_value_at use, uint64_t stride, bool wants_pieces,
                      struct gh_offers *offers) {
    struct search *search = trace->search;
    const struct gh_flow *flow = search->flow;
    size_t count;
    const struct gh_type_fact *facts = gh_facts_about(search->facts, use.value.node, &count);
    /* The frame and the image hold many objects, and a part of the frame holds one after another. */
    bool is_shared = use.value.node == GH_NODE_FRAME || use.value.node == GH_NODE_IMAGE;
    search->fuel -= (int64_t)count / 8;
    for (size_t i = 0; i < count; i++) {
        const struct gh_type_fact *fact = &facts[i];
        uint64_t offset = use.value.offset - fact->offset;
        bool is_in_scope = use.step >= fact->first && use.step < fact->end;
        if (!is_wanted(fact, offset, wants_pieces))
            continue;
        if (is_shared && !may_be_there(search, fact, offset, is_in_scope))
            continue;
        uint32_t block = flow->operands[fact->first].block;
        bool is_near = block == flow->operands[use.step].block ||
                       (!is_shared && block == gh_block_of_node(flow, use.value.node));
        struct gh_offer offer =
            gh_offer_of(fact->type, offset, stride, trace->width_bytes, fact->is_variable);
        offer.origin = is_in_scope ? GH_FROM_SCOPE : is_near ? GH_FROM_NEARBY : GH_FROM_AFAR;
        offer.claim.is_piece = wants_pieces;
        offer.depth = is_in_scope ? fact->depth : 0;
        enum gh_strength limit = offer.origin == GH_FROM_AFAR || (is_shared && !is_in_scope) ||
                                         (fact->type->is_node && fact->offset != 0)
                                     ? GH_PROBABLE
                                     : GH_PROVEN;
        if (is_shared && offer.origin == GH_FROM_AFAR) {
            search->fuel -= (int64_t)count / 64;
            limit = is_said_around(facts, count, fact, use.step) ? GH_PROBABLE : GH_CLAIMS_NO_FIELD;
        }
        offer.claim.strength = GH_MIN(offer.claim.strength, limit);
        gh_add_offer(offers, offer);
    }
}

static struct gh_offer trace_address(struct trace *trace, struct gh_value_at use, uint64_t stride) {
    struct search *search = trace->search;
    struct gh_value value = use.value;
    if (value.node == GH_NODE_ZERO)
        return NEUTRAL;
    enum visit seen = value.scale != 1               ? TOO_FAR
                      : value.node < GH_NODE_OF_STEP ? FIRST_VISIT
                                                     : visit(trace, value, stride);
    if (seen != FIRST_VISIT)
        return seen == SEEN_BEFORE ? NEUTRAL : NOTHING;
    struct gh_offers offers;
    offers.count = 0;
    add_facts(trace, use, stride, false, &offers);
    /* A piece may also be in a slot that is spilled to, but no hook is given one of those. */
    if (value.node == GH_NODE_FRAME && offers.count == 0 && search->load_count == 0)
        add_facts(trace, use, stride, true, &offers);

    const struct gh_code_step *step = gh_step_of_node(search->flow, value.node);
    struct gh_offer derived[2] = {0};
    search->depth++;
    if (value.node == GH_NODE_IMAGE) {
        uint64_t offset = 0;
        struct gh_type *type =
            search->surroundings->global_at(search->surroundings->context, value.offset, &offset);
        derived[0] = gh_offer_of(type, offset, stride, trace->width_bytes, true);
    } else if (step != NULL && step->operation == GH_DO_SET) {
        derived[0] = offer_of_sum(trace, value, stride);
    } else if (step != NULL && step->operation == GH_DO_CALL) {
        derived[0] = search->flow->operands[value.node - GH_NODE_OF_STEP].effect == GH_CALL_LOADS
                         ? offer_of_load(trace, value, stride)
                         : offer_of_call(trace, value, stride);
    } else {
        if (step != NULL && step->operation == GH_DO_LOAD)
            derived[0] = offer_of_load(trace, value, stride);
        derived[1] = offer_of_origins(trace, value, stride);
    }
    search->depth--;
    for (size_t i = 0; i < GH_COUNT_OF(derived); i++) {
        derived[i].origin = GH_FROM_STEP;
        derived[i].depth = i == 0;
        gh_add_offer(&offers, derived[i]);
    }
    return offers.count == 0 && (derived[0].is_neutral || derived[1].is_neutral)
               ? NEUTRAL
               : gh_choose_offer(&offers, trace->width_bytes);
}

/* An iterator proves an element only where that is accessed, and otherwise just the links. */
static struct gh_spot out_of_node(struct gh_spot spot) {
    size_t count;
    if (spot.type == NULL || !spot.type->is_node)
        return spot;
    const struct gh_type_member *members = gh_members_of(spot.type, &count);
    const struct gh_type_member *member = &members[spot.offset >= members[1].offset];
    return (struct gh_spot){member->type, spot.offset - member->offset};
}

struct gh_type_claim gh_claim_for(struct gh_flow *flow, const struct gh_type_facts *facts,
                                  const struct gh_surroundings *surroundings, struct gh_value_at address,
                                  uint64_t width_bytes) {
    struct search search = {
        .flow = flow, .facts = facts, .surroundings = surroundings, .fuel = MAX_FUEL, .index_fuel = MAX_FUEL};
    struct gh_type_claim claim = offer_for(&search, address, width_bytes).claim;
    claim.outer = out_of_node(claim.outer);
    claim.inner = out_of_node(claim.inner);
    const struct gh_code_step *step = gh_step_of_node(flow, address.value.node);
    const struct gh_operands *sum =
        step != NULL && step->operation == GH_DO_SET ? &flow->operands[step - flow->steps.items] : NULL;
    claim.is_local = address.value.node == GH_NODE_FRAME ||
                     (sum != NULL && (sum->first.node == GH_NODE_FRAME || sum->second.node == GH_NODE_FRAME));
    claim.is_fixed = address.value.node == GH_NODE_IMAGE;
    return claim;
}
