/* Machine code as steps that say only how addresses are computed and where control goes.
 *
 * An instruction becomes any number of steps, which all have its address. Registers have their DWARF numbers.
 */
#ifndef GH_CLI_PROBES_FIELDS_STEPS_H
#define GH_CLI_PROBES_FIELDS_STEPS_H

#include "cli/probes/fields/binary.h"

enum gh_register {
    GH_SCRATCH = 32, /* holds a value between the steps of one instruction */
    GH_ZERO,
    GH_IMAGE, /* address 0 of the file */
    GH_NO_VALUE,
};
enum { GH_REGISTERS = GH_SCRATCH + 1 };

enum gh_operation {
    GH_DO_SET,      /* to = base + index * scale + constant */
    GH_DO_MULTIPLY, /* to = base * index */
    GH_DO_MULTIPLE, /* to = an unknown multiple of constant */
    GH_DO_ALIGN,    /* to = base, rounded down to a multiple of constant */
    GH_DO_CHOOSE,   /* to = base or index */
    GH_DO_LOAD,     /* to = the word at base + constant */
    GH_DO_STORE,    /* the word at base + constant = index */
    GH_DO_CALL,     /* of base + constant */
    GH_DO_BRANCH,   /* to constant, or on */
    GH_DO_JUMP,     /* to constant */
    GH_DO_JUMP_ANY, /* to base */
    GH_DO_STOP,
};

struct gh_code_step {
    uint64_t address, constant, scale;
    uint8_t operation, to, base, index;
    uint8_t length_bytes; /* of the instruction */
};

struct gh_steps {
    struct gh_code_step *items;
    size_t count, capacity;
};

enum { GH_ARGUMENTS = 6 };

struct gh_machine {
    uint8_t stack_pointer, frame_pointer, arguments[GH_ARGUMENTS];
    uint8_t result_address;       /* where a function is told to put a large result */
    uint8_t return_address_bytes; /* that a call pushes */
};

/* Says once why it cannot. */
bool gh_load_disassembler(void);

struct gh_decoder;
/* NULL for a processor that is not known, and without libcapstone. `binary` must outlive it. */
struct gh_decoder *gh_decoder_open(const struct gh_binary *binary);
void gh_decoder_close(struct gh_decoder *decoder);
const struct gh_machine *gh_machine_of(const struct gh_decoder *decoder);

/* Adds the steps of that code. They end with GH_DO_STOP at the first instruction that cannot be read. */
void gh_decode(struct gh_decoder *decoder, uint64_t start, uint64_t end, struct gh_steps *steps);

#endif
