/* What steps.c shares with the translator of each processor. */
#ifndef GH_CLI_PROBES_FIELDS_DECODING_H
#define GH_CLI_PROBES_FIELDS_DECODING_H

#include "cli/common/libraries.h"
#include "cli/probes/fields/steps.h"

#include <capstone.h>

#define GH_CAPSTONE_FUNCTIONS(each)                                                                 \
    each(cs_open) each(cs_option) each(cs_malloc) each(cs_free) each(cs_close) each(cs_regs_access) \
        each(cs_disasm_iter) each(cs_insn_group)

/* Loaded with the first decoder. The loader takes over a millisecond for its tables. */
extern struct gh_capstone {
    GH_CAPSTONE_FUNCTIONS(GH_LIBRARY_POINTER)
} gh_capstone;

struct gh_decoder {
    const struct gh_binary *binary;
    const struct gh_translator *translator;
    csh capstone;
    cs_insn *instruction;
    struct gh_steps *steps;
};

struct gh_translator {
    struct gh_machine machine;
    cs_arch architecture;
    cs_mode mode;
    /* GH_NO_VALUE for a register that holds no addresses. */
    uint8_t (*number_of)(unsigned capstone_register);
    /* Adds the steps of the decoder's instruction. */
    void (*translate)(struct gh_decoder *decoder);
    /* The length of an instruction that capstone does not know and that moves no address, or 0. */
    size_t (*skip)(const uint8_t *code, size_t bytes);
};

extern const struct gh_translator gh_x86_translator, gh_arm64_translator;

/* These add nothing if `to` is GH_NO_VALUE, and make it unknown if an operand is. */
void gh_add_step(struct gh_decoder *decoder, enum gh_operation operation, uint8_t to, uint8_t base,
                 uint8_t index, uint64_t constant);
void gh_add_sum(struct gh_decoder *decoder, uint8_t to, uint8_t base, uint8_t index, uint64_t scale,
                uint64_t constant);
void gh_add_mask(struct gh_decoder *decoder, uint8_t to, uint8_t from, uint64_t mask);
void gh_forget(struct gh_decoder *decoder, uint8_t to);
/* Makes every register unknown that the instruction writes. */
void gh_forget_results(struct gh_decoder *decoder);

#endif
