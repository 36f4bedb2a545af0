#include "cli/probes/fields/unhooked.h"

#include "base/search.h"
#include "cli/common/memory.h"

#include <dwarf.h>

enum { MAX_NESTING = 24, NODES_FOR_VALUE = 32 };

bool gh_is_from_gcc(Dwarf_Die *die) {
    Dwarf_Die unit;
    Dwarf_Attribute attribute;
    /* libdw gives an empty entry for a unit of a type that it does not know. */
    const char *producer = die->cu != NULL && dwarf_diecu(die, &unit, NULL, NULL) != NULL
                               ? dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute))
                               : NULL;
    return producer != NULL && strncmp(producer, "GNU", strlen("GNU")) == 0;
}

static void mark(void *context, struct gh_shape *shape) {
    (void)context;
    shape->has_unhooked_instance = true;
}

void gh_note_if_constant(Dwarf_Die *variable, struct gh_type *type) {
    Dwarf_Die die = *variable;
    for (int i = 0; gh_has_members(type) && i < MAX_NESTING && gh_type_of(&die, &die); i++) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_const_type && gh_is_from_gcc(variable))
            gh_visit_structs(type, 0, type->size_bytes, mark, NULL);
        if (tag != DW_TAG_typedef && tag != DW_TAG_array_type && tag != DW_TAG_volatile_type)
            return;
    }
}

/* Adds the places in the frame from which a value is computed. Ranges cannot hold negative offsets. */
static void add_roots(struct gh_flow *flow, struct gh_value value, int *fuel,
                      struct gh_address_ranges *roots) {
    const struct gh_code_step *step = gh_step_of_node(flow, value.node);
    struct gh_origins origins = {0};
    if (value.scale != 1 || --*fuel < 0)
        return;
    if (value.node == GH_NODE_FRAME) {
        gh_address_ranges_add(roots, GH_THREAD_POINTER + value.offset, GH_THREAD_POINTER + value.offset + 1,
                              0);
    } else if (step != NULL && step->operation == GH_DO_SET) {
        const struct gh_operands *sum = &flow->operands[value.node - GH_NODE_OF_STEP];
        origins = (struct gh_origins){2, {{sum->first, 0}, {sum->second, 0}}};
        origins.items[0].value.offset += sum->second.offset;
        origins.items[1].value.offset += sum->first.offset;
    } else if (!gh_origins_of(flow, value.node, &origins)) {
        return;
    }
    for (size_t i = 0; i < origins.count; i++) {
        origins.items[i].value.offset += value.offset;
        if (origins.items[i].value.node != value.node)
            add_roots(flow, origins.items[i].value, fuel, roots);
    }
}

/* An address counts as taken if it reaches a call or memory. One that is only computed may be a loop's. */
static void find_taken(struct gh_flow *flow, struct gh_address_ranges *taken) {
    const struct gh_machine *machine = gh_machine_of(flow->decoder);
    struct gh_register_values registers;
    for (uint32_t i = 0; i < flow->steps.count; i++) {
        const struct gh_operands *operands = &flow->operands[i];
        uint8_t operation = flow->steps.items[i].operation;
        size_t arguments = operation != GH_DO_CALL                     ? 0
                           : operands->effect == GH_CALL_HAS_NO_RESULT ? 1
                                                                       : GH_ARGUMENTS;
        if (i == 0 || i == flow->blocks[operands->block].first)
            registers = flow->blocks[operands->block].at_start;
        if (operation == GH_DO_STORE)
            add_roots(flow, operands->second, &(int){NODES_FOR_VALUE}, taken);
        for (size_t k = 0; k < arguments; k++)
            add_roots(flow, registers.of[machine->arguments[k]], &(int){NODES_FOR_VALUE}, taken);
        gh_take_step(flow, i, &registers);
    }
    gh_address_ranges_sort(taken);
}

void gh_note_unhooked_locals(struct gh_flow *flow, const struct gh_type_facts *facts) {
    struct gh_address_ranges taken = {0};
    size_t count;
    const struct gh_type_fact *locals = gh_facts_about(facts, GH_NODE_FRAME, &count);
    if (count > 0)
        find_taken(flow, &taken);
    for (size_t i = 0; i < count; i++) {
        uint64_t start = GH_THREAD_POINTER + locals[i].offset, size_bytes = locals[i].type->size_bytes;
        size_t rank = GH_RANK(taken.items, taken.count, start, start + size_bytes - 1);
        if (locals[i].is_variable && locals[i].piece_bytes == 0 &&
            (rank == 0 || taken.items[rank - 1].start < start))
            gh_visit_structs(locals[i].type, 0, size_bytes, mark, NULL);
    }
    free(taken.items);
}

static bool has_hook(const struct gh_flow *flow, const struct gh_basic_block *block) {
    for (uint32_t i = block->first; i < block->end; i++)
        if (flow->steps.items[i].operation == GH_DO_CALL && flow->operands[i].effect == GH_CALL_HAS_NO_RESULT)
            return true;
    return false;
}

bool gh_may_run_unseen(struct gh_flow *flow) {
    uint32_t *queue = xcalloc(flow->block_count, sizeof *queue);
    bool may_end = false;
    flow->blocks[queue[0] = flow->entry].mark = ++flow->mark;
    for (size_t next = 0, count = 1; next < count && !may_end; next++) {
        const struct gh_basic_block *block = &flow->blocks[queue[next]];
        if (has_hook(flow, block))
            continue;
        may_end = block->target_count == 0;
        for (size_t i = 0; i < block->target_count; i++)
            if (flow->blocks[block->targets[i]].mark != flow->mark)
                flow->blocks[queue[count++] = block->targets[i]].mark = flow->mark;
    }
    free(queue);
    return may_end;
}
