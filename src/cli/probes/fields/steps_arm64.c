/* Translates AArch64 instructions into steps. A 32-bit result is taken for the whole number. */
#include "cli/probes/fields/decoding.h"

#include <string.h>

enum { X0 = 0, X1 = 1, X8 = 8, X29 = 29, X30 = 30, SP = 31, WORD_BYTES = 8, INSTRUCTION_BYTES = 4 };

static uint8_t number_of(unsigned name) {
    if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28)
        return (uint8_t)(name - ARM64_REG_X0);
    if (name >= ARM64_REG_W0 && name <= ARM64_REG_W30)
        return (uint8_t)(name - ARM64_REG_W0);
    if (name == ARM64_REG_INVALID || name == ARM64_REG_XZR || name == ARM64_REG_WZR)
        return GH_ZERO;
    return name == ARM64_REG_X29   ? X29
           : name == ARM64_REG_X30 ? X30
           : name == ARM64_REG_SP  ? SP
                                   : GH_NO_VALUE;
}

static uint8_t register_of(const cs_arm64_op *operand) {
    bool is_plain = operand->shift.type == ARM64_SFT_INVALID || operand->shift.type == ARM64_SFT_LSL;
    return operand->type == ARM64_OP_REG && is_plain ? number_of(operand->reg) : GH_NO_VALUE;
}

static uint64_t scale_of(const cs_arm64_op *operand) {
    return operand->shift.type == ARM64_SFT_LSL ? 1ULL << (operand->shift.value & 63) : 1;
}

static bool is_word(const cs_arm64_op *operand) {
    return operand->reg < ARM64_REG_W0 || operand->reg > ARM64_REG_W30;
}

/* Loads or stores one register or a pair, and moves the base if the instruction does. */
static void transfer(struct gh_decoder *decoder, const cs_arm64 *arm, size_t count, bool is_load) {
    const cs_arm64_op *memory = &arm->operands[count];
    uint8_t base = number_of(memory->mem.base);
    uint64_t offset = (uint64_t)memory->mem.disp;
    gh_add_sum(decoder, GH_SCRATCH, base, number_of(memory->mem.index), scale_of(memory), offset);
    for (size_t i = 0; i < count; i++) {
        uint8_t value = register_of(&arm->operands[i]);
        if (is_word(&arm->operands[i]))
            gh_add_step(decoder, is_load ? GH_DO_LOAD : GH_DO_STORE, value, GH_SCRATCH,
                        is_load ? GH_ZERO : value, i * WORD_BYTES);
        else if (is_load)
            gh_forget(decoder, value);
    }
    if (arm->writeback)
        gh_add_sum(decoder, base, base, GH_ZERO, 0,
                   arm->op_count > count + 1 ? (uint64_t)memory[1].imm : offset);
}

/* False if the instruction is none of those that compute addresses. */
static bool translate_arithmetic(struct gh_decoder *decoder, const cs_arm64 *arm) {
    const cs_arm64_op *operands = arm->operands, *last = &operands[arm->op_count - 1];
    unsigned id = decoder->instruction->id;
    uint8_t to = register_of(operands), from = register_of(&operands[1]);
    bool is_constant = last->type == ARM64_OP_IMM;
    uint64_t constant = is_constant ? (uint64_t)last->imm * scale_of(last) : 0;
    uint64_t sign = id == ARM64_INS_SUB || id == ARM64_INS_MSUB ? -1ULL : 1;
    switch (id) {
    case ARM64_INS_MOV:
    case ARM64_INS_MOVZ:
    case ARM64_INS_SXTW:
        gh_add_sum(decoder, to, is_constant ? GH_ZERO : from, GH_ZERO, 0, constant);
        return true;
    case ARM64_INS_ADR:
    case ARM64_INS_ADRP:
        gh_add_sum(decoder, to, GH_IMAGE, GH_ZERO, 0, constant);
        return true;
    case ARM64_INS_ADD:
    case ARM64_INS_SUB:
        gh_add_sum(decoder, to, from, is_constant ? GH_ZERO : register_of(last), sign * scale_of(last),
                   sign * constant);
        return true;
    case ARM64_INS_LSL:
    case ARM64_INS_SBFIZ:
    case ARM64_INS_UBFIZ:
        if (is_constant)
            gh_add_sum(decoder, to, GH_ZERO, from, 1ULL << (operands[2].imm & 63), 0);
        return is_constant;
    case ARM64_INS_MUL:
    case ARM64_INS_SMULL:
    case ARM64_INS_UMULL:
        gh_add_step(decoder, GH_DO_MULTIPLY, to, from, register_of(last), 0);
        return true;
    case ARM64_INS_MADD:
    case ARM64_INS_MSUB:
    case ARM64_INS_SMADDL:
    case ARM64_INS_UMADDL:
        gh_add_step(decoder, GH_DO_MULTIPLY, GH_SCRATCH, from, register_of(&operands[2]), 0);
        gh_add_sum(decoder, to, register_of(last), GH_SCRATCH, sign, 0);
        return true;
    case ARM64_INS_AND:
        if (is_constant)
            gh_add_mask(decoder, to, from, constant);
        return is_constant;
    case ARM64_INS_CSEL:
        gh_add_step(decoder, GH_DO_CHOOSE, to, from, register_of(last), 0);
        return true;
    case ARM64_INS_MRS:
        if (strstr(decoder->instruction->op_str, "tpidr_el0") == NULL)
            return false;
        gh_add_sum(decoder, to, GH_IMAGE, GH_ZERO, 0, GH_THREAD_POINTER);
        return true;
    default:
        return false;
    }
}

/* False if the instruction does not change the flow of control. */
static bool translate_control(struct gh_decoder *decoder, const cs_arm64 *arm) {
    const cs_arm64_op *last = &arm->operands[arm->op_count > 0 ? arm->op_count - 1 : 0];
    bool is_direct = last->type == ARM64_OP_IMM;
    enum gh_operation operation = GH_DO_BRANCH;
    switch (decoder->instruction->id) {
    case ARM64_INS_BL:
    case ARM64_INS_BLR:
        operation = GH_DO_CALL;
        break;
    case ARM64_INS_B:
        operation = arm->cc == ARM64_CC_INVALID || arm->cc == ARM64_CC_AL ? GH_DO_JUMP : GH_DO_BRANCH;
        break;
    case ARM64_INS_BR:
        operation = GH_DO_JUMP_ANY;
        break;
    case ARM64_INS_RET:
    case ARM64_INS_BRK:
        operation = GH_DO_STOP;
        break;
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        break;
    default:
        return false;
    }
    gh_add_step(decoder, operation, X0, is_direct ? GH_IMAGE : register_of(last), GH_ZERO,
                is_direct ? (uint64_t)last->imm : 0);
    return true;
}

static void translate(struct gh_decoder *decoder) {
    const cs_arm64 *arm = &decoder->instruction->detail->arm64;
    unsigned id = decoder->instruction->id;
    if (translate_control(decoder, arm) || arm->op_count < 2 || id == ARM64_INS_CMP || id == ARM64_INS_CMN ||
        id == ARM64_INS_TST || id == ARM64_INS_CCMP || id == ARM64_INS_CCMN) {
        if (id == ARM64_INS_CSET || id == ARM64_INS_CSETM)
            gh_forget(decoder, register_of(arm->operands));
        return;
    }
    size_t count = arm->operands[1].type == ARM64_OP_MEM ? 1 : 2;
    const char *name = decoder->instruction->mnemonic;
    if (count < arm->op_count && arm->operands[count].type == ARM64_OP_MEM && name[0] != 'p')
        transfer(decoder, arm, count, name[0] == 'l');
    else if (!translate_arithmetic(decoder, arm))
        gh_forget(decoder, register_of(arm->operands));
}

static size_t skip(const uint8_t *code, size_t bytes) {
    (void)code, (void)bytes;
    return INSTRUCTION_BYTES;
}

const struct gh_translator gh_arm64_translator = {
    .machine = {.stack_pointer = SP,
                .frame_pointer = X29,
                .arguments = {X0, X1, X0 + 2, X0 + 3, X0 + 4, X0 + 5},
                .result_address = X8},
    .architecture = CS_ARCH_ARM64,
    .mode = CS_MODE_ARM,
    .number_of = number_of,
    .translate = translate,
    .skip = skip,
};
