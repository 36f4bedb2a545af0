#include "cli/probes/fields/scope.h"

#include "cli/common/memory.h"

#include <dwarf.h>

#ifdef __x86_64__
enum { FRAME_POINTER = 6, STACK_POINTER = 7 };
#else
enum { FRAME_POINTER = 29, STACK_POINTER = 31 };
#endif
enum { NO_REGISTER = -1, MAX_NESTING = 256 };

/* A register's value plus a constant. */
struct sum {
    int64_t register_number, constant;
};

struct search {
    struct gh_shapes *shapes;
    uint64_t address;
    struct sum frame_base;
    struct gh_scope *scope;
};

static int64_t register_named(const Dwarf_Op *op) {
    if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
        return op->atom - DW_OP_reg0;
    return op->atom == DW_OP_regx ? (int64_t)op->number : NO_REGISTER;
}

static struct sum sum_of(const Dwarf_Op *op, struct sum frame_base) {
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return (struct sum){op->atom - DW_OP_breg0, (int64_t)op->number};
    if (op->atom == DW_OP_bregx)
        return (struct sum){(int64_t)op->number, (int64_t)op->number2};
    if (op->atom == DW_OP_fbreg)
        return (struct sum){frame_base.register_number,
                            (int64_t)((uint64_t)frame_base.constant + op->number)};
    return (struct sum){NO_REGISTER, 0};
}

/* The number of operations, or 0 if it is nowhere at that address. */
static size_t location_of(Dwarf_Die *die, unsigned name, uint64_t address, Dwarf_Op **ops) {
    Dwarf_Attribute attribute;
    size_t length = 0;
    return dwarf_getlocation_addr(dwarf_attr(die, name, &attribute), address, ops, &length, 1) == 1 ? length
                                                                                                    : 0;
}

static struct sum frame_base_of(Dwarf_Die *function, Dwarf_CFI *frames, uint64_t address) {
    struct sum base = {NO_REGISTER, 0};
    Dwarf_Op *ops;
    size_t length = location_of(function, DW_AT_frame_base, address, &ops);
    if (length != 1)
        return base;
    if (ops->atom != DW_OP_call_frame_cfa)
        return (struct sum){register_named(ops), 0};
    Dwarf_Frame *frame = NULL;
    if (dwarf_cfi_addrframe(frames, address, &frame) == 0 && dwarf_frame_cfa(frame, &ops, &length) == 0 &&
        length == 1)
        base = sum_of(ops, base);
    free(frame);
    return base;
}

/* Only the simple forms, which are nearly all: in a register, a register plus a constant, or on the stack. */
static bool locate(const struct search *search, Dwarf_Die *die, struct gh_variable *variable) {
    Dwarf_Op *ops;
    size_t length = location_of(die, DW_AT_location, search->address, &ops);
    if (length > 1 && ops[length - 1].atom == DW_OP_piece && ops[length - 1].number == sizeof(void *))
        length--;
    if (length == 0)
        return false;
    struct sum sum = sum_of(ops, search->frame_base);
    if (length == 1 && register_named(ops) != NO_REGISTER) {
        variable->place = register_named(ops);
        return true;
    }
    if (length == 2 && ops[1].atom == DW_OP_stack_value) {
        variable->place = sum.register_number;
        variable->addend = sum.constant;
        return sum.register_number != NO_REGISTER;
    }
    variable->whereabouts =
        sum.register_number == STACK_POINTER ? GH_ABOVE_STACK_POINTER : GH_ABOVE_FRAME_POINTER;
    variable->place = sum.constant;
    return length == 1 && (sum.register_number == STACK_POINTER || sum.register_number == FRAME_POINTER);
}

static void read_variable(const struct search *search, Dwarf_Die *die, Dwarf_Die *type) {
    struct gh_scope *scope = search->scope;
    struct gh_variable variable = {.whereabouts = GH_IN_REGISTER};
    if (gh_target_of(search->shapes, type, &variable.shape) != GH_TARGET_UNKNOWN &&
        locate(search, die, &variable))
        *GH_APPEND(scope->variables, scope->variable_count, scope->variable_capacity) = variable;
}

static void read_block(const struct search *search, Dwarf_Die *block, int nesting) {
    Dwarf_Die die, type;
    if (gh_type_of(block, &type)) /* what a function returns */
        gh_add_pointees(search->shapes, &type, &search->scope->pointees);
    for (int end = dwarf_child(block, &die); end == 0; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) && gh_type_of(&die, &type)) {
            gh_add_pointees(search->shapes, &type, &search->scope->pointees);
            read_variable(search, &die, &type);
        } else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                   nesting < MAX_NESTING && dwarf_haspc(&die, search->address) > 0) {
            read_block(search, &die, nesting + 1);
        }
    }
}

void gh_read_scope(struct gh_shapes *shapes, Dwarf_Die *function, Dwarf_CFI *frames, uint64_t address,
                   struct gh_scope *scope) {
    struct search search = {shapes, address, frame_base_of(function, frames, address), scope};
    read_block(&search, function, 0);
}
