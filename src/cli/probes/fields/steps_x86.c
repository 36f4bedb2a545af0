/* Translates x86-64 instructions into steps. A 32-bit result is taken for the whole number. */
#include "cli/probes/fields/decoding.h"

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8 };
enum { WORD_BYTES = 8 };

static uint8_t number_of(unsigned name) {
    static const uint16_t first_eight[][5] = {
        [RAX] = {X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
        [RDX] = {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
        [RCX] = {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
        [RBX] = {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
        [RSI] = {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
        [RDI] = {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
        [RBP] = {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
        [RSP] = {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL}};
    static const uint16_t eighth[] = {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B};
    if (name == X86_REG_INVALID)
        return GH_ZERO;
    for (size_t i = 0; i < GH_COUNT_OF(eighth); i++)
        if (name - eighth[i] < 8)
            return (uint8_t)(R8 + name - eighth[i]);
    for (size_t width = 0; width < GH_COUNT_OF(first_eight[0]); width++)
        for (size_t i = 0; i < GH_COUNT_OF(first_eight); i++)
            if (first_eight[i][width] == name)
                return (uint8_t)i;
    return GH_NO_VALUE;
}

/* A register plus a constant. */
struct term {
    uint8_t base;
    uint64_t constant;
};

static struct term constant_term(const struct gh_decoder *decoder, uint64_t constant) {
    bool is_address = constant >= decoder->binary->fixed_start && constant < decoder->binary->fixed_end;
    return (struct term){is_address ? GH_IMAGE : GH_ZERO, constant};
}

static struct term address_of(struct gh_decoder *decoder, const x86_op_mem *memory) {
    const cs_insn *instruction = decoder->instruction;
    if (memory->base == X86_REG_RIP)
        return (struct term){GH_IMAGE, instruction->address + instruction->size + (uint64_t)memory->disp};
    struct term start = constant_term(decoder, (uint64_t)memory->disp);
    if (memory->segment == X86_REG_FS)
        start = (struct term){GH_IMAGE, GH_THREAD_POINTER + (uint64_t)memory->disp};
    uint8_t base = number_of(memory->base), index = number_of(memory->index);
    if (index != GH_ZERO) {
        gh_add_sum(decoder, GH_SCRATCH, base, index, (uint64_t)memory->scale, 0);
        base = GH_SCRATCH;
    }
    if (start.base == GH_ZERO || base == GH_ZERO)
        return (struct term){base == GH_ZERO ? start.base : base, start.constant};
    gh_add_sum(decoder, GH_SCRATCH, GH_IMAGE, base, 1, start.constant);
    return (struct term){GH_SCRATCH, 0};
}

static struct term value_of(struct gh_decoder *decoder, const cs_x86_op *operand) {
    if (operand->type == X86_OP_IMM)
        return constant_term(decoder, (uint64_t)operand->imm);
    if (operand->type == X86_OP_REG)
        return (struct term){operand->size >= 4 ? number_of(operand->reg) : GH_NO_VALUE, 0};
    if (operand->size != WORD_BYTES) {
        gh_forget(decoder, GH_SCRATCH);
        return (struct term){GH_SCRATCH, 0};
    }
    struct term address = address_of(decoder, &operand->mem);
    if (address.base == GH_IMAGE && address.constant == GH_THREAD_POINTER)
        return address;
    gh_add_step(decoder, GH_DO_LOAD, GH_SCRATCH, address.base, GH_ZERO, address.constant);
    return (struct term){GH_SCRATCH, 0};
}

static void set(struct gh_decoder *decoder, uint8_t to, struct term term) {
    gh_add_sum(decoder, to, term.base, GH_ZERO, 0, term.constant);
}

/* False if the instruction is none of those that compute addresses. */
static bool translate_arithmetic(struct gh_decoder *decoder, const cs_x86 *x86) {
    const cs_x86_op *source = &x86->operands[x86->op_count > 1];
    uint8_t to = number_of(x86->operands[0].reg);
    unsigned id = decoder->instruction->id;
    bool is_constant = source->type == X86_OP_IMM;
    struct term term;
    switch (id) {
    case X86_INS_MOV:
    case X86_INS_MOVABS:
    case X86_INS_MOVSXD:
        set(decoder, to, value_of(decoder, source));
        return true;
    case X86_INS_LEA:
        set(decoder, to, address_of(decoder, &source->mem));
        return true;
    case X86_INS_ADD:
        term = value_of(decoder, source);
        gh_add_sum(decoder, to, term.base, to, 1, term.constant);
        return true;
    case X86_INS_SUB:
        term = value_of(decoder, source);
        gh_add_sum(decoder, to, to, term.base, -1ULL, -term.constant);
        return true;
    case X86_INS_INC:
    case X86_INS_DEC:
        set(decoder, to, (struct term){to, id == X86_INS_INC ? 1 : -1ULL});
        return true;
    case X86_INS_NEG:
    case X86_INS_NOT:
        gh_add_sum(decoder, to, GH_ZERO, to, -1ULL, id == X86_INS_NOT ? -1ULL : 0);
        return true;
    case X86_INS_SHL:
    case X86_INS_SAL:
        if (is_constant)
            gh_add_sum(decoder, to, GH_ZERO, to, 1ULL << (source->imm & 63), 0);
        return is_constant;
    case X86_INS_IMUL:
        if (x86->op_count == 3)
            gh_add_sum(decoder, to, GH_ZERO, value_of(decoder, source).base, (uint64_t)x86->operands[2].imm,
                       0);
        return x86->op_count == 3;
    case X86_INS_AND:
        if (is_constant)
            gh_add_mask(decoder, to, to, (uint64_t)source->imm);
        return is_constant;
    case X86_INS_XOR:
        if (source->type != X86_OP_REG || source->reg != x86->operands[0].reg)
            return false;
        set(decoder, to, (struct term){GH_ZERO, 0});
        return true;
    default:
        if (!gh_capstone.cs_insn_group(decoder->capstone, decoder->instruction, X86_GRP_CMOV))
            return false;
        gh_add_step(decoder, GH_DO_CHOOSE, to, to, value_of(decoder, source).base, 0);
        return true;
    }
}

static void store(struct gh_decoder *decoder, const cs_x86 *x86) {
    const cs_x86_op *source = &x86->operands[1];
    unsigned id = decoder->instruction->id;
    struct term address = address_of(decoder, &x86->operands[0].mem);
    uint8_t value = GH_NO_VALUE;
    if (id == X86_INS_MOV && source->type == X86_OP_REG) {
        value = number_of(source->reg);
    } else if (source->type == X86_OP_IMM && address.base != GH_SCRATCH &&
               (id == X86_INS_MOV || id == X86_INS_ADD || id == X86_INS_SUB)) {
        struct term term = constant_term(decoder, (uint64_t)source->imm);
        if (id != X86_INS_MOV) {
            gh_add_step(decoder, GH_DO_LOAD, GH_SCRATCH, address.base, GH_ZERO, address.constant);
            term = (struct term){GH_SCRATCH, id == X86_INS_ADD ? term.constant : -term.constant};
        }
        set(decoder, value = GH_SCRATCH, term);
    }
    gh_add_step(decoder, GH_DO_STORE, GH_NO_VALUE, address.base, value, address.constant);
}

/* False if the instruction neither changes the flow of control nor uses the stack. */
static bool translate_control(struct gh_decoder *decoder, const cs_x86 *x86) {
    const cs_x86_op *operand = x86->operands;
    bool is_direct = x86->op_count > 0 && operand->type == X86_OP_IMM;
    switch (decoder->instruction->id) {
    case X86_INS_CALL:
        gh_forget(decoder, operand->type == X86_OP_IMM ? RDX : GH_NO_VALUE); /* a second result */
        gh_add_step(decoder, GH_DO_CALL, RAX, is_direct ? GH_IMAGE : value_of(decoder, operand).base, GH_ZERO,
                    is_direct ? (uint64_t)operand->imm : 0);
        return true;
    case X86_INS_JMP:
        gh_add_step(decoder, is_direct ? GH_DO_JUMP : GH_DO_JUMP_ANY, GH_NO_VALUE,
                    is_direct ? GH_IMAGE : value_of(decoder, operand).base, GH_ZERO,
                    is_direct ? (uint64_t)operand->imm : 0);
        return true;
    case X86_INS_RET:
    case X86_INS_UD2:
    case X86_INS_HLT:
        gh_add_step(decoder, GH_DO_STOP, GH_NO_VALUE, GH_ZERO, GH_ZERO, 0);
        return true;
    case X86_INS_PUSH:
        set(decoder, RSP, (struct term){RSP, -(uint64_t)WORD_BYTES});
        return true;
    case X86_INS_POP:
        gh_forget(decoder, operand->type == X86_OP_REG ? number_of(operand->reg) : GH_NO_VALUE);
        set(decoder, RSP, (struct term){RSP, WORD_BYTES});
        return true;
    case X86_INS_LEAVE:
        set(decoder, RSP, (struct term){RBP, WORD_BYTES});
        gh_forget(decoder, RBP);
        return true;
    default:
        if (!is_direct || !gh_capstone.cs_insn_group(decoder->capstone, decoder->instruction, X86_GRP_JUMP))
            return false;
        gh_add_step(decoder, GH_DO_BRANCH, GH_NO_VALUE, GH_IMAGE, GH_ZERO, (uint64_t)operand->imm);
        return true;
    }
}

static void translate(struct gh_decoder *decoder) {
    const cs_x86 *x86 = &decoder->instruction->detail->x86;
    const cs_x86_op *first = x86->operands;
    unsigned id = decoder->instruction->id;
    if (id == X86_INS_NOP || id == X86_INS_CMP || id == X86_INS_TEST || id == X86_INS_BT ||
        id == X86_INS_CDQE || translate_control(decoder, x86))
        return;
    bool has_register = x86->op_count > 0 && first->type == X86_OP_REG;
    if (has_register && first->size >= 4 && translate_arithmetic(decoder, x86))
        return;
    if (x86->op_count == 2 && first->type == X86_OP_MEM && first->size >= WORD_BYTES)
        store(decoder, x86);
    gh_forget_results(decoder);
    /* Capstone does not list every result. */
    if (has_register && x86->op_count > 1)
        gh_forget(decoder, number_of(first->reg));
    if (id == X86_INS_CMPXCHG)
        gh_forget(decoder, RAX);
}

/* Capstone 4 lacks many of AVX-512's instructions, which all have a VEX or EVEX prefix and a ModRM byte. */
static size_t skip(const uint8_t *code, size_t bytes) {
    size_t prefix = code[0] == 0x62 ? 4 : code[0] == 0xc4 ? 3 : code[0] == 0xc5 ? 2 : 0;
    if (prefix == 0 || bytes < prefix + 3)
        return 0;
    unsigned map = prefix == 2 ? 1 : code[1] & 7, opcode = code[prefix];
    unsigned mode = code[prefix + 1] >> 6, base = code[prefix + 1] & 7;
    bool has_index = mode != 3 && base == 4;
    if (has_index)
        base = code[prefix + 2] & 7;
    size_t displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    bool has_immediate =
        map == 3 ||
        (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6)));
    return prefix + 2 + has_index + displacement + has_immediate;
}

const struct gh_translator gh_x86_translator = {
    .machine = {.stack_pointer = RSP,
                .frame_pointer = RBP,
                .arguments = {RDI, RSI, RDX, RCX, R8, R8 + 1},
                .result_address = RDI,
                .return_address_bytes = WORD_BYTES},
    .architecture = CS_ARCH_X86,
    .mode = CS_MODE_64,
    .number_of = number_of,
    .translate = translate,
    .skip = skip,
};
