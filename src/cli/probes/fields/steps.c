#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/fields/decoding.h"

struct gh_capstone gh_capstone;

bool gh_load_disassembler(void) {
#define ENTRY(name) {#name, (void **)&gh_capstone.name},
    static bool has_tried, is_loaded;
    if (has_tried)
        return is_loaded;
    char *file = xasprintf("libcapstone.so.%d", CS_API_MAJOR);
    const char *problem = GH_LOAD_LIBRARY(file, GH_CAPSTONE_FUNCTIONS(ENTRY));
    if (problem != NULL)
        gh_say("cannot load the disassembler, so few accesses get a struct: %s; install libcapstone",
               problem);
    free(file);
    has_tried = true;
    is_loaded = problem == NULL;
    return is_loaded;
}

struct gh_decoder *gh_decoder_open(const struct gh_binary *binary) {
    const struct gh_translator *translator = binary->machine == EM_X86_64    ? &gh_x86_translator
                                             : binary->machine == EM_AARCH64 ? &gh_arm64_translator
                                                                             : NULL;
    csh capstone;
    if (translator == NULL || !gh_load_disassembler() ||
        gh_capstone.cs_open(translator->architecture, translator->mode, &capstone) != CS_ERR_OK)
        return NULL;
    gh_capstone.cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
    struct gh_decoder *decoder = xmalloc(sizeof *decoder);
    *decoder = (struct gh_decoder){binary, translator, capstone, gh_capstone.cs_malloc(capstone), NULL};
    if (decoder->instruction == NULL)
        xmalloc_failed(sizeof(cs_insn));
    return decoder;
}

void gh_decoder_close(struct gh_decoder *decoder) {
    if (decoder == NULL)
        return;
    gh_capstone.cs_free(decoder->instruction, 1);
    gh_capstone.cs_close(&decoder->capstone);
    free(decoder);
}

const struct gh_machine *gh_machine_of(const struct gh_decoder *decoder) {
    return &decoder->translator->machine;
}

static void add(struct gh_decoder *decoder, struct gh_code_step step) {
    if (step.operation <= GH_DO_LOAD && step.to >= GH_REGISTERS)
        return;
    if (step.operation <= GH_DO_LOAD && (step.base == GH_NO_VALUE || step.index == GH_NO_VALUE))
        step = (struct gh_code_step){.operation = GH_DO_MULTIPLE, .to = step.to, .constant = 1};
    step.address = decoder->instruction->address;
    step.length_bytes = (uint8_t)decoder->instruction->size;
    *GH_APPEND(decoder->steps->items, decoder->steps->count, decoder->steps->capacity) = step;
}

void gh_add_step(struct gh_decoder *decoder, enum gh_operation operation, uint8_t to, uint8_t base,
                 uint8_t index, uint64_t constant) {
    add(decoder,
        (struct gh_code_step){
            .operation = (uint8_t)operation, .to = to, .base = base, .index = index, .constant = constant});
}

void gh_add_sum(struct gh_decoder *decoder, uint8_t to, uint8_t base, uint8_t index, uint64_t scale,
                uint64_t constant) {
    add(decoder, (struct gh_code_step){.operation = GH_DO_SET,
                                       .to = to,
                                       .base = base,
                                       .index = index,
                                       .scale = scale,
                                       .constant = constant});
}

void gh_add_mask(struct gh_decoder *decoder, uint8_t to, uint8_t from, uint64_t mask) {
    uint64_t lowest_bit = mask & -mask;
    gh_add_step(decoder, mask == -lowest_bit ? GH_DO_ALIGN : GH_DO_MULTIPLE, to, from, GH_ZERO, lowest_bit);
}

void gh_forget(struct gh_decoder *decoder, uint8_t to) {
    gh_add_step(decoder, GH_DO_MULTIPLE, to, GH_ZERO, GH_ZERO, 1);
}

void gh_forget_results(struct gh_decoder *decoder) {
    cs_regs read, written;
    uint8_t read_count = 0, written_count = 0;
    if (gh_capstone.cs_regs_access(decoder->capstone, decoder->instruction, read, &read_count, written,
                                   &written_count) == CS_ERR_OK)
        for (size_t i = 0; i < written_count; i++)
            gh_forget(decoder, decoder->translator->number_of(written[i]));
}

void gh_decode(struct gh_decoder *decoder, uint64_t start, uint64_t end, struct gh_steps *steps) {
    size_t bytes = end - start;
    const uint8_t *code = gh_bytes_at(decoder->binary, start, bytes);
    decoder->steps = steps;
    while (code != NULL && bytes > 0) {
        if (gh_capstone.cs_disasm_iter(decoder->capstone, &code, &bytes, &start, decoder->instruction)) {
            decoder->translator->translate(decoder);
            continue;
        }
        size_t skipped = decoder->translator->skip(code, bytes);
        if (skipped == 0 || skipped > bytes)
            break;
        code += skipped;
        start += skipped;
        bytes -= skipped;
    }
    /* At the last byte, so that no jump to the code after it is taken for one to this step. */
    *GH_APPEND(steps->items, steps->count, steps->capacity) =
        (struct gh_code_step){.operation = GH_DO_STOP, .address = end - 1};
}
