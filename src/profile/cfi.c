/* Runs call frame instructions (DWARF 5, section 6.4.2) for the three values that the unwinder follows.
 *
 * Offsets are unsigned and wrap, so that no table can cause an overflow. */
#include "profile/eh_frame.h"
#include "profile/machine.h"

enum {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
    CFA_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    /* These three have an operand in their low six bits. */
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND_MASK = 0x3f,
};

enum { OP_DEREF = 0x06, OP_LIT0 = 0x30, OP_BREG0 = 0x70, PLT_ENTRY_BYTES = 16, MAX_REMEMBERED = 4 };

enum base { IN_REGISTER, AT_CFA, AT_FP, FROM_SP, FROM_FP, UNKNOWN };

struct place {
    enum base base;
    int32_t offset_bytes;
};

struct row {
    struct place cfa, fp, return_address;
};

struct interpreter {
    const struct gh_frame_description *description;
    struct gh_cursor program;
    uintptr_t location, target;
    struct row row, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
};

static struct place place_at(enum base base, uint64_t offset_bytes) {
    int32_t narrow = (int32_t)offset_bytes;
    return (struct place){(uint64_t)narrow == offset_bytes ? base : UNKNOWN, narrow};
}

static enum base base_of_register(uint64_t number) {
    if (number == GH_DWARF_SP)
        return FROM_SP;
    return number == GH_DWARF_FP ? FROM_FP : UNKNOWN;
}

static void set_register(struct interpreter *state, uint64_t number, struct place place) {
    if (number == GH_DWARF_FP)
        state->row.fp = place;
    else if (number == state->description->return_register)
        state->row.return_address = place;
}

static void restore_register(struct interpreter *state, uint64_t number) {
    set_register(state, number, number == GH_DWARF_FP ? state->initial.fp : state->initial.return_address);
}

static uint64_t read_factored(struct interpreter *state, bool is_signed) {
    uint64_t count = is_signed ? (uint64_t)gh_cursor_sleb(&state->program) : gh_cursor_uleb(&state->program);
    return count * state->description->data_factor;
}

static struct gh_cursor read_expression(struct interpreter *state) {
    return gh_cursor_take(&state->program, gh_cursor_uleb(&state->program));
}

/* Recognises "fp + offset", which gcc uses in a function that realigns its stack. */
static struct place read_fp_offset(struct gh_cursor *expression) {
    bool from_fp = gh_cursor_byte(expression) == OP_BREG0 + GH_DWARF_FP;
    return place_at(from_fp ? AT_FP : UNKNOWN, (uint64_t)gh_cursor_sleb(expression));
}

/* x86-64 linkers describe a PLT entry as "sp + 8, and 8 more from its nth byte on". */
static struct place plt_cfa(struct gh_cursor expression, uintptr_t address) {
    enum { THRESHOLD_AT = 6 };
    static const uint8_t pattern[] = {0x77, 0x08, 0x80, 0x00, 0x3f, 0x1a, OP_LIT0, 0x2a, 0x33, 0x24, 0x22};
    bool matches = gh_cursor_left(&expression) == sizeof pattern;
    for (size_t i = 0; matches && i < sizeof pattern; i++)
        matches = i == THRESHOLD_AT || expression.next[i] == pattern[i];
    if (!matches)
        return place_at(UNKNOWN, 0);
    return place_at(FROM_SP, OP_LIT0 + address % PLT_ENTRY_BYTES >= expression.next[THRESHOLD_AT] ? 16 : 8);
}

static struct place cfa_from_expression(struct gh_cursor expression, uintptr_t address) {
    struct gh_cursor rest = expression;
    struct place place = read_fp_offset(&rest);
    if (gh_cursor_byte(&rest) == OP_DEREF && gh_cursor_left(&rest) == 0)
        return place;
    return plt_cfa(expression, address);
}

static void define_cfa(struct interpreter *state, unsigned opcode) {
    struct place *cfa = &state->row.cfa;
    enum base base = cfa->base;
    uint64_t offset_bytes = (uint64_t)cfa->offset_bytes;
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_SF || opcode == CFA_DEF_CFA_REGISTER)
        base = base_of_register(gh_cursor_uleb(&state->program));
    if (opcode == CFA_DEF_CFA || opcode == CFA_DEF_CFA_OFFSET)
        offset_bytes = gh_cursor_uleb(&state->program);
    if (opcode == CFA_DEF_CFA_SF || opcode == CFA_DEF_CFA_OFFSET_SF)
        offset_bytes = read_factored(state, true);
    *cfa = place_at(base, offset_bytes);
}

/* The instructions that start with a register's number. */
static void describe_register(struct interpreter *state, unsigned opcode) {
    uint64_t number = gh_cursor_uleb(&state->program);
    struct place place = {UNKNOWN, 0};
    switch (opcode) {
    case CFA_RESTORE_EXTENDED:
        restore_register(state, number);
        return;
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_EXTENDED_SF:
        place = place_at(AT_CFA, read_factored(state, opcode == CFA_OFFSET_EXTENDED_SF));
        break;
    case CFA_SAME_VALUE:
        place.base = IN_REGISTER;
        break;
    case CFA_EXPRESSION:
    case CFA_VAL_EXPRESSION: {
        struct gh_cursor expression = read_expression(state);
        place = read_fp_offset(&expression);
        if (opcode == CFA_VAL_EXPRESSION || gh_cursor_left(&expression) != 0)
            place.base = UNKNOWN;
        break;
    }
    case CFA_UNDEFINED:
        break;
    default:
        gh_cursor_uleb(&state->program);
    }
    set_register(state, number, place);
}

static void move_state(struct interpreter *state, bool remember) {
    if (state->remembered_count == (remember ? MAX_REMEMBERED : 0))
        gh_cursor_fail(&state->program);
    else if (remember)
        state->remembered[state->remembered_count++] = state->row;
    else
        state->row = state->remembered[--state->remembered_count];
}

static void execute_extended(struct interpreter *state, unsigned opcode) {
    struct gh_cursor *program = &state->program;
    switch (opcode) {
    case CFA_NOP:
    case CFA_NEGATE_RA_STATE: /* every return address is stripped, signed or not */
    case CFA_NEGATE_RA_STATE_WITH_PC:
        break;
    case CFA_GNU_ARGS_SIZE:
        gh_cursor_uleb(program);
        break;
    case CFA_SET_LOC:
        state->location = gh_cursor_pointer(program, state->description->pointer_encoding);
        break;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        state->location +=
            gh_cursor_fixed(program, 1U << (opcode - CFA_ADVANCE_LOC1)) * state->description->code_factor;
        break;
    case CFA_REMEMBER_STATE:
    case CFA_RESTORE_STATE:
        move_state(state, opcode == CFA_REMEMBER_STATE);
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
    case CFA_DEF_CFA_REGISTER:
    case CFA_DEF_CFA_OFFSET:
    case CFA_DEF_CFA_OFFSET_SF:
        define_cfa(state, opcode);
        break;
    case CFA_DEF_CFA_EXPRESSION:
        state->row.cfa = cfa_from_expression(read_expression(state), state->target);
        break;
    default:
        if (opcode > CFA_VAL_EXPRESSION)
            gh_cursor_fail(program);
        else
            describe_register(state, opcode);
    }
}

static bool run(struct interpreter *state, struct gh_cursor program) {
    state->program = program;
    while (gh_cursor_left(&state->program) > 0 && state->location <= state->target) {
        unsigned opcode = gh_cursor_byte(&state->program);
        unsigned operand = opcode & CFA_OPERAND_MASK;
        if (opcode >= CFA_RESTORE)
            restore_register(state, operand);
        else if (opcode >= CFA_OFFSET)
            set_register(state, operand, place_at(AT_CFA, read_factored(state, false)));
        else if (opcode >= CFA_ADVANCE_LOC)
            state->location += operand * state->description->code_factor;
        else
            execute_extended(state, opcode);
    }
    return !state->program.failed;
}

static bool fits_rule(struct place place) {
    int32_t limit_bytes = 8 << (GH_RULE_FIELD_BITS - 1);
    return place.offset_bytes % 8 == 0 && place.offset_bytes >= -limit_bytes &&
           place.offset_bytes < limit_bytes;
}

/* On x86-64, a call leaves its return address just below the CFA. */
static bool is_usual_return(struct place place) {
    if (GH_HAS_LINK_REGISTER)
        return (place.base == AT_CFA && fits_rule(place)) || place.base == IN_REGISTER;
    return place.base == AT_CFA && place.offset_bytes == -8;
}

static enum gh_rule_kind kind_of(const struct row *row) {
    if (!fits_rule(row->cfa) || !fits_rule(row->fp) || !is_usual_return(row->return_address))
        return GH_RULE_END;
    if (row->cfa.base == AT_FP)
        return row->fp.base == AT_FP ? GH_RULE_REALIGNED : GH_RULE_END;
    if (row->cfa.base == FROM_FP)
        return GH_RULE_FROM_FP;
    return row->cfa.base == FROM_SP ? GH_RULE_FROM_SP : GH_RULE_END;
}

union gh_rule gh_cfi_rule(const struct gh_frame_description *description, uintptr_t address) {
    struct interpreter state = {
        .description = description, .location = description->start, .target = address};
    bool understood = run(&state, description->common_program);
    state.initial = state.row;
    if (!understood || !run(&state, description->program))
        return (union gh_rule){.kind = GH_RULE_END};
    const struct row *row = &state.row;
    enum gh_rule_kind kind = kind_of(row);
    bool fp_is_stored = row->fp.base == AT_CFA || kind == GH_RULE_REALIGNED;
    return (union gh_rule){.kind = kind,
                           .cfa_words = row->cfa.offset_bytes / 8,
                           .fp_words = fp_is_stored ? row->fp.offset_bytes / 8 : 0,
                           .return_words = row->return_address.offset_bytes / 8};
}
