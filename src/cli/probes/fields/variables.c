#include "cli/probes/fields/variables.h"

#include "base/search.h"
#include "cli/common/memory.h"

#include <dwarf.h>

enum {
    MAX_NESTING = 256,
    MAX_OPERANDS = 8,
    MAX_LOCATIONS = 1 << 20,
    MAX_EVALUATIONS = 1 << 25,
    MAX_FACTS = 1 << 21,
    WORD_BYTES = 8,
    LARGEST_RESULT_IN_REGISTERS_BYTES = 16,
};

/* Where a variable, or a piece of one, is during some steps. */
struct location {
    uint32_t first, end;
    uint32_t scope_first, scope_end; /* both 0 if the scope has gaps */
    uint16_t depth;
    bool is_listed, is_piece;
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t length;
    struct gh_type *type;
    uint64_t piece_offset, piece_bytes;
    size_t fact; /* 1 + the index of its latest, or 0 */
};

struct reading {
    struct gh_type_table *table;
    struct gh_flow *flow;
    struct gh_type_facts *facts;
    struct location *locations;
    size_t count, capacity;
    int frame_register; /* or -1 for the frame's own node */
    struct gh_register_values registers;
};

static int register_named(const Dwarf_Op *op) {
    if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
        return op->atom - DW_OP_reg0;
    return op->atom == DW_OP_regx && op->number < GH_SCRATCH ? (int)op->number : -1;
}

/* ---- The walk over the function's scopes ---- */

static void add_location(struct reading *reading, struct location location, uint64_t start, uint64_t end) {
    const struct gh_flow *flow = reading->flow;
    location.first = gh_step_from(flow, start);
    /* gcc describes a variable of an inlined call that left no code at a single address. */
    location.end = GH_MAX(gh_step_from(flow, end), location.first + 1);
    if (location.first < flow->steps.count && end >= flow->steps.items[0].address && location.length > 0 &&
        reading->count < MAX_LOCATIONS)
        *GH_APPEND(reading->locations, reading->count, reading->capacity) = location;
}

static void add_pieces(struct reading *reading, struct location whole, uint64_t start, uint64_t end) {
    struct location piece = whole;
    piece.is_piece = true;
    for (size_t i = 0; i < whole.length; i++) {
        if (whole.ops[i].atom != DW_OP_piece)
            continue;
        piece.length = (size_t)(&whole.ops[i] - piece.ops);
        piece.piece_bytes = whole.ops[i].number;
        if (piece.piece_bytes == WORD_BYTES || (piece.length == 1 && register_named(piece.ops) < 0))
            add_location(reading, piece, start, end);
        piece.piece_offset += whole.ops[i].number;
        piece.ops = &whole.ops[i + 1];
    }
    if (piece.ops == whole.ops)
        add_location(reading, whole, start, end);
}

static void read_variable(struct reading *reading, Dwarf_Die *variable, Dwarf_Die *scope, uint16_t depth) {
    struct location location = {.depth = depth};
    if (dwarf_attr(variable, DW_AT_location, &location.attribute) == NULL ||
        (location.type = gh_declared_type(reading->table, variable)) == NULL ||
        location.type->kind == GH_SCALAR)
        return;
    Dwarf_Addr base, start, end;
    if (dwarf_getlocation(&location.attribute, &location.ops, &location.length) == 0) {
        for (ptrdiff_t at = 0; (at = dwarf_ranges(scope, at, &base, &start, &end)) > 0;)
            add_pieces(reading, location, start, end);
        return;
    }
    location.is_listed = true;
    if (depth == 0 && dwarf_tag(scope) == DW_TAG_subprogram) {
        location.scope_end = (uint32_t)reading->flow->steps.count;
    } else if (dwarf_lowpc(scope, &start) == 0 && dwarf_highpc(scope, &end) == 0) {
        location.scope_first = gh_step_from(reading->flow, start);
        location.scope_end = gh_step_from(reading->flow, end);
    }
    for (ptrdiff_t at = 0; (at = dwarf_getlocations(&location.attribute, at, &base, &start, &end,
                                                    &location.ops, &location.length)) > 0;)
        add_pieces(reading, location, start, end);
}

static void read_call(struct reading *reading, Dwarf_Die *call) {
    bool is_standard = dwarf_tag(call) == DW_TAG_call_site;
    Dwarf_Attribute attribute;
    Dwarf_Addr after;
    Dwarf_Die callee;
    if (dwarf_formaddr(dwarf_attr(call, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc, &attribute),
                       &after) != 0 ||
        dwarf_formref_die(
            dwarf_attr(call, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin, &attribute), &callee) ==
            NULL)
        return;
    uint32_t step = gh_step_from(reading->flow, after);
    if (step > 0)
        reading->facts->results[step - 1] = gh_declared_type(reading->table, &callee);
}

static void read_scope(struct reading *reading, Dwarf_Die *parent, Dwarf_Die *scope, uint16_t depth,
                       int nesting) {
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); end == 0 && nesting < MAX_NESTING;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool has_code = dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            read_variable(reading, &die, scope, depth);
        else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            read_call(reading, &die);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine ||
                 tag == DW_TAG_GNU_formal_parameter_pack)
            read_scope(reading, &die, has_code ? &die : scope,
                       (uint16_t)(depth + (tag == DW_TAG_inlined_subroutine)), nesting + 1);
    }
}

/* ---- Expressions ---- */

bool gh_constant_of(Dwarf_Attribute *location, Dwarf_Op *op, uint64_t *constant) {
    Dwarf_Attribute indexed;
    *constant = op->number;
    if (op->atom == DW_OP_addrx || op->atom == DW_OP_GNU_addr_index)
        return dwarf_getlocation_attr(location, op, &indexed) == 0 && dwarf_formaddr(&indexed, constant) == 0;
    if (op->atom == DW_OP_constx || op->atom == DW_OP_GNU_const_index)
        return dwarf_getlocation_attr(location, op, &indexed) == 0 &&
               dwarf_formudata(&indexed, constant) == 0;
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        *constant = op->atom - DW_OP_lit0;
    else if (op->atom != DW_OP_addr && (op->atom < DW_OP_const1u || op->atom > DW_OP_consts))
        return false;
    return true;
}

/* False unless the operation pushes a value and takes none. */
static bool value_of(const struct reading *reading, struct location *location, Dwarf_Op *op,
                     struct gh_value *value) {
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31) {
        *value = reading->registers.of[op->atom - DW_OP_breg0];
    } else if (op->atom == DW_OP_fbreg) {
        *value = reading->frame_register >= 0 ? reading->registers.of[reading->frame_register]
                                              : (struct gh_value){GH_NODE_FRAME, 1, 0};
    } else if (op->atom == DW_OP_entry_value || op->atom == DW_OP_GNU_entry_value) {
        Dwarf_Attribute inner;
        Dwarf_Op *ops;
        size_t length;
        if (dwarf_getlocation_attr(&location->attribute, op, &inner) != 0 ||
            dwarf_getlocation(&inner, &ops, &length) != 0 || length != 1 || register_named(ops) < 0)
            return false;
        *value = (struct gh_value){(uint32_t)(GH_NODE_AT_ENTRY + register_named(ops)), 1, 0};
        return true;
    } else {
        bool is_address =
            op->atom == DW_OP_addr || op->atom == DW_OP_addrx || op->atom == DW_OP_GNU_addr_index;
        *value = (struct gh_value){is_address ? GH_NODE_IMAGE : GH_NODE_ZERO, is_address, 0};
        return gh_constant_of(&location->attribute, op, &value->offset);
    }
    value->offset += op->number;
    return true;
}

/* Only sums of one node and constants. */
static bool evaluate(const struct reading *reading, struct location *location, size_t length,
                     struct gh_value *result) {
    struct gh_value stack[MAX_OPERANDS];
    size_t count = 0;
    for (Dwarf_Op *op = location->ops; op < location->ops + length; op++) {
        if (op->atom == DW_OP_plus_uconst && count > 0) {
            stack[count - 1].offset += op->number;
        } else if ((op->atom == DW_OP_plus || op->atom == DW_OP_minus) && count > 1 &&
                   stack[count - 1].node == GH_NODE_ZERO) {
            count--;
            stack[count - 1].offset += op->atom == DW_OP_plus ? stack[count].offset : -stack[count].offset;
        } else if (count == MAX_OPERANDS || !value_of(reading, location, op, &stack[count++])) {
            return false;
        }
    }
    if (count == 1)
        *result = stack[0];
    return count == 1;
}

/* ---- Facts ---- */

static bool add_fact(struct gh_type_facts *facts, struct gh_value value, struct gh_type_fact fact) {
    if (fact.type == NULL || value.scale != 1 || value.node == GH_NODE_UNKNOWN || facts->count == MAX_FACTS)
        return false;
    fact.node = value.node;
    fact.offset = value.offset;
    *GH_APPEND(facts->items, facts->count, facts->capacity) = fact;
    return true;
}

static struct gh_type *pointee_of(const struct location *location) {
    bool is_sure = true;
    struct gh_type *pointee =
        location->type != NULL &&
                (location->is_piece ? location->piece_bytes : location->type->size_bytes) == WORD_BYTES
            ? gh_pointee_at(location->type, location->piece_offset, &is_sure)
            : NULL;
    return is_sure ? pointee : NULL;
}

/* A pointer that is said to be in the frame may still be in the register from which it was stored. */
static void note_spilled(struct reading *reading, const struct location *location, uint64_t offset) {
    struct gh_origins origins;
    struct gh_type_fact fact = {.first = location->first, .end = location->end, .depth = location->depth};
    if ((fact.type = pointee_of(location)) != NULL &&
        gh_spilled_at(reading->flow, offset, location->first, &origins) && origins.count == 1)
        add_fact(reading->facts, origins.items[0].value, fact);
}

/* clang splits a struct into variables of their own, and instruments those that stay in memory. Each keeps
 * its place in the frame throughout the scope. */
static void note_piece(struct reading *reading, const struct location *location, struct gh_value value) {
    bool knows_scope = location->scope_first < location->scope_end;
    value.offset -= location->piece_offset;
    add_fact(reading->facts, value,
             (struct gh_type_fact){.first = knows_scope ? location->scope_first : location->first,
                                   .end = knows_scope ? location->scope_end : location->end,
                                   .depth = location->depth,
                                   .is_variable = true,
                                   .type = location->type,
                                   .piece_offset = location->piece_offset,
                                   .piece_bytes = location->piece_bytes});
}

static void note_location(struct reading *reading, struct location *location, uint32_t step) {
    struct gh_type_facts *facts = reading->facts;
    uint8_t last = location->ops[location->length - 1].atom;
    bool is_register = location->length == 1 && register_named(location->ops) >= 0;
    bool is_value = is_register || last == DW_OP_stack_value;
    struct gh_value value;
    if (is_register)
        value = reading->registers.of[register_named(location->ops)];
    else if (!evaluate(reading, location, location->length - (is_value || last == DW_OP_deref), &value))
        return;
    if (location->is_piece && !is_value && last != DW_OP_deref && value.node == GH_NODE_FRAME &&
        step == location->first && gh_has_members(location->type))
        note_piece(reading, location, value);
    if (location->fact != 0) {
        struct gh_type_fact *latest = &facts->items[location->fact - 1];
        if (latest->node == value.node && latest->offset == value.offset)
            return;
        latest->end = step;
    }
    struct gh_type_fact fact = {
        .first = step, .end = location->end, .depth = location->depth, .is_variable = !is_value};
    fact.type = is_value || location->is_piece ? pointee_of(location) : location->type;
    if (fact.type != NULL && !is_value && (location->is_piece || last == DW_OP_deref))
        fact.type = location->is_piece && last == DW_OP_deref ? NULL : gh_pointer_to(fact.type);
    location->fact = add_fact(facts, value, fact) ? facts->count : 0;
    /* A struct keeps its place in the frame even while its value is said to be elsewhere. */
    if (!is_value && value.node == GH_NODE_FRAME && fact.type != NULL && fact.type->size_bytes > WORD_BYTES &&
        location->scope_first < location->scope_end) {
        fact.first = location->scope_first;
        fact.end = location->scope_end;
        add_fact(facts, value, fact);
    }
    if (!is_value && last != DW_OP_deref && location->is_listed && step == location->first &&
        value.node == GH_NODE_FRAME)
        note_spilled(reading, location, value.offset);
}

static int compare_locations(const void *left, const void *right) {
    const struct location *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* A location is read where it starts, and again wherever its registers may have new nodes that matter. Those
 * that hold now are kept at the start of the array. */
static void follow_locations(struct reading *reading) {
    struct gh_flow *flow = reading->flow;
    struct location *locations = reading->locations;
    size_t holding = 0, next = 0, evaluations = 0;
    if (locations == NULL)
        return;
    for (uint32_t step = 0; step < flow->steps.count && evaluations < MAX_EVALUATIONS; step++) {
        const struct gh_basic_block *block = &flow->blocks[flow->operands[step].block];
        if (step == block->first)
            reading->registers = block->at_start;
        bool reads_all = step == block->first || flow->steps.items[step].operation == GH_DO_CALL ||
                         flow->steps.items[step - 1].to == reading->frame_register;
        size_t first = reads_all ? 0 : holding;
        while (next < reading->count && locations[next].first == step)
            locations[holding++] = locations[next++];
        evaluations += holding - first;
        for (size_t i = holding; i-- > first;) {
            if (locations[i].end <= step)
                locations[i] = locations[--holding];
            else
                note_location(reading, &locations[i], step);
        }
        gh_take_step(flow, step, &reading->registers);
    }
}

static int compare_facts(const void *left, const void *right) {
    const struct gh_type_fact *a = left, *b = right;
    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
}

void gh_read_variables(struct gh_type_table *table, struct gh_flow *flow, Dwarf_Die *function,
                       struct gh_type_facts *facts) {
    struct reading reading = {.table = table, .flow = flow, .facts = facts, .frame_register = -1};
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t length;
    if (dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &attribute), &ops, &length) == 0 &&
        length == 1)
        reading.frame_register = register_named(ops);
    facts->results = xcalloc(flow->steps.count, sizeof(struct gh_type *));
    read_scope(&reading, function, function, 0, 0);
    if (reading.count > 0)
        qsort(reading.locations, reading.count, sizeof *reading.locations, compare_locations);
    follow_locations(&reading);
    free(reading.locations);

    struct gh_type *result = gh_declared_type(table, function);
    if (result != NULL && result->kind == GH_STRUCT &&
        result->size_bytes > LARGEST_RESULT_IN_REGISTERS_BYTES) {
        uint32_t node = GH_NODE_AT_ENTRY + gh_machine_of(flow->decoder)->result_address;
        size_t known = 0;
        /* An optimised copy of the function may have lost its result, and take an argument there. */
        for (size_t i = 0; i < facts->count; i++)
            known += facts->items[i].node == node && facts->items[i].depth == 0;
        if (known == 0)
            add_fact(facts, (struct gh_value){node, 1, 0},
                     (struct gh_type_fact){.end = UINT32_MAX, .is_variable = true, .type = result});
    }
    if (facts->count > 0)
        qsort(facts->items, facts->count, sizeof *facts->items, compare_facts);
}

void gh_type_facts_free(struct gh_type_facts *facts) {
    free(facts->items);
    free(facts->results);
}

static size_t facts_up_to(const struct gh_type_facts *facts, uint32_t last) {
    return GH_RANK(facts->items, facts->count, node, last);
}

const struct gh_type_fact *gh_facts_about(const struct gh_type_facts *facts, uint32_t node, size_t *count) {
    size_t first = node > 0 ? facts_up_to(facts, node - 1) : 0;
    *count = facts_up_to(facts, node) - first;
    return *count > 0 ? &facts->items[first] : NULL;
}
