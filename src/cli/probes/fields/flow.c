#include "cli/probes/fields/flow.h"

#include "base/search.h"
#include "cli/common/memory.h"
#include "cli/probes/fields/blocks.h"

enum { MAX_CODE_BYTES = 1 << 22, MAX_ROUNDS = 24, MAX_SPILL_BLOCKS = 512 };
/* A frame that is aligned further lies at an unknown distance, so it gets offsets that nothing else has. */
static const uint64_t REALIGNED_FRAME_BYTES = 1ULL << 40;

uint32_t gh_step_from(const struct gh_flow *flow, uint64_t address) {
    uint64_t before = address - 1;
    return address > 0 ? (uint32_t)GH_RANK(flow->steps.items, flow->steps.count, address, before) : 0;
}

/* ---- Values ---- */

static struct gh_value value_of_node(uint32_t node) {
    return (struct gh_value){node, node != GH_NODE_ZERO, 0};
}

static uint32_t merge_node(const struct gh_flow *flow, size_t block, size_t number) {
    return (uint32_t)(GH_NODE_OF_STEP + flow->steps.count + block * GH_REGISTERS + number);
}

static bool is_same(struct gh_value a, struct gh_value b) {
    return a.node == b.node && a.scale == b.scale && a.offset == b.offset;
}

static struct gh_value read_register(const struct gh_register_values *registers, uint8_t number) {
    return number < GH_REGISTERS ? registers->of[number]
                                 : value_of_node(number == GH_ZERO    ? GH_NODE_ZERO
                                                 : number == GH_IMAGE ? GH_NODE_IMAGE
                                                                      : GH_NODE_UNKNOWN);
}

static struct gh_value times(struct gh_value value, uint64_t factor) {
    value.scale *= factor;
    return (struct gh_value){value.scale != 0 ? value.node : GH_NODE_ZERO, value.scale,
                             value.offset * factor};
}

/* `own` serves if the sum has no simpler form. */
static struct gh_value sum(struct gh_value a, struct gh_value b, struct gh_value own) {
    if (a.node != b.node && a.node != GH_NODE_ZERO && b.node != GH_NODE_ZERO)
        return own;
    uint32_t node = a.node != GH_NODE_ZERO ? a.node : b.node;
    return times((struct gh_value){node, a.scale + b.scale, a.offset + b.offset}, 1);
}

void gh_take_step(struct gh_flow *flow, uint32_t step_index, struct gh_register_values *registers) {
    const struct gh_code_step *step = &flow->steps.items[step_index];
    struct gh_operands *operands = &flow->operands[step_index];
    struct gh_value base = read_register(registers, step->base),
                    index = read_register(registers, step->index);
    struct gh_value result = value_of_node(GH_NODE_OF_STEP + step_index);
    const struct gh_relocated_word *word;
    if (step->operation != GH_DO_ALIGN)
        base.offset += step->constant;
    switch (step->operation) {
    case GH_DO_SET:
        index = times(index, step->scale);
        result = sum(base, index, result);
        break;
    case GH_DO_MULTIPLY:
        if (base.node == GH_NODE_ZERO || index.node == GH_NODE_ZERO)
            result = base.node == GH_NODE_ZERO ? times(index, base.offset) : times(base, index.offset);
        break;
    case GH_DO_MULTIPLE:
        result = times(result, step->constant);
        break;
    case GH_DO_ALIGN:
        if (base.node == GH_NODE_FRAME)
            result = (struct gh_value){GH_NODE_FRAME, 1, base.offset - REALIGNED_FRAME_BYTES};
        break;
    case GH_DO_LOAD:
        word = base.node == GH_NODE_IMAGE ? gh_relocated_word_at(flow->binary, base.offset) : NULL;
        if (word != NULL && word->is_in_got && word->value != 0)
            result = (struct gh_value){GH_NODE_IMAGE, 1, word->value};
        break;
    case GH_DO_CALL:
        index = registers->of[gh_machine_of(flow->decoder)->arguments[0]];
        break;
    default:
        break;
    }
    operands->first = base;
    operands->second = index;
    if (step->operation <= GH_DO_LOAD ||
        (step->operation == GH_DO_CALL && operands->effect <= GH_CALL_LOADS && step->to < GH_REGISTERS))
        registers->of[step->to] = result;
}

void gh_registers_before(struct gh_flow *flow, uint32_t step, struct gh_register_values *registers) {
    const struct gh_basic_block *block = &flow->blocks[flow->operands[step].block];
    *registers = block->at_start;
    for (uint32_t i = block->first; i < step; i++)
        gh_take_step(flow, i, registers);
}

/* ---- The rounds ---- */

/* Adds the blocks that `root` leads to and that have no mark, each before those that only it leads to. */
static size_t add_in_order(struct gh_flow *flow, uint32_t root, uint32_t *order, size_t count,
                           uint32_t *path) {
    size_t first = count, depth = 0;
    flow->blocks[path[depth++] = root].mark = 1;
    while (depth > 0) {
        struct gh_basic_block *block = &flow->blocks[path[depth - 1]];
        if (block->mark > block->target_count) {
            order[count++] = path[--depth];
            continue;
        }
        uint32_t next = block->targets[block->mark++ - 1];
        if (flow->blocks[next].mark == 0)
            flow->blocks[path[depth++] = next].mark = 1;
    }
    for (size_t low = first, high = count - 1; low < high; low++, high--) {
        uint32_t passed = order[low];
        order[low] = order[high];
        order[high] = passed;
    }
    return count;
}

/* Only an exception leads to such a block. Its frame is as at the function's calls. */
static void start_landing(const struct gh_flow *flow, uint32_t number,
                          const struct gh_register_values *at_call, struct gh_register_values *registers) {
    const struct gh_machine *machine = gh_machine_of(flow->decoder);
    for (size_t i = 0; i < GH_REGISTERS; i++) {
        bool is_frame = (i == machine->stack_pointer || i == machine->frame_pointer) &&
                        at_call->of[i].node == GH_NODE_FRAME;
        registers->of[i] = is_frame ? at_call->of[i] : value_of_node(merge_node(flow, number, i));
    }
}

/* Marks the registers in which a source that has been visited differs from the block's start. The stack
 * pointer differs only after a call that was not known never to return. */
static bool merge_sources(struct gh_flow *flow, struct gh_basic_block *block) {
    uint64_t before = block->merged;
    uint8_t stack_pointer = gh_machine_of(flow->decoder)->stack_pointer;
    for (size_t s = 0; s < block->source_count; s++) {
        const struct gh_basic_block *source = &flow->blocks[block->sources[s]];
        for (size_t i = 0; i < GH_SCRATCH && source->mark == flow->mark; i++) {
            struct gh_value mine = block->at_start.of[i], theirs = source->at_end.of[i];
            if (!is_same(mine, theirs) && (i != stack_pointer || mine.node != theirs.node))
                block->merged |= 1ULL << i;
        }
    }
    return block->merged != before;
}

static void start_block(struct gh_flow *flow, uint32_t number, const struct gh_register_values *at_call) {
    struct gh_basic_block *block = &flow->blocks[number];
    const struct gh_machine *machine = gh_machine_of(flow->decoder);
    size_t s = 0;
    while (s < block->source_count && flow->blocks[block->sources[s]].mark != flow->mark)
        s++;
    if (s < block->source_count) {
        block->at_start = flow->blocks[block->sources[s]].at_end;
        merge_sources(flow, block);
    } else if (number == flow->entry) {
        for (uint32_t i = 0; i < GH_REGISTERS; i++)
            block->at_start.of[i] = value_of_node(GH_NODE_AT_ENTRY + i);
        block->at_start.of[machine->stack_pointer] =
            (struct gh_value){GH_NODE_FRAME, 1, -(uint64_t)machine->return_address_bytes};
    } else {
        start_landing(flow, number, at_call, &block->at_start);
    }
    for (size_t i = 0; i < GH_REGISTERS; i++)
        if (block->merged >> i & 1)
            block->at_start.of[i] = value_of_node(merge_node(flow, number, i));
}

/* Each round takes a loop to change no more than the rounds before have shown. True if that held. */
static bool run_round(struct gh_flow *flow, const uint32_t *order) {
    struct gh_register_values at_call = {0};
    bool has_called = false, is_settled = true;
    flow->mark++;
    for (size_t i = 0; i < flow->block_count; i++) {
        struct gh_basic_block *block = &flow->blocks[order[i]];
        start_block(flow, order[i], &at_call);
        block->at_end = block->at_start;
        for (uint32_t step = block->first; step < block->end; step++) {
            if (!has_called && flow->steps.items[step].operation == GH_DO_CALL) {
                at_call = block->at_end;
                has_called = true;
            }
            gh_take_step(flow, step, &block->at_end);
        }
        block->mark = flow->mark;
    }
    for (size_t i = 0; i < flow->block_count; i++)
        is_settled &= !merge_sources(flow, &flow->blocks[i]);
    return is_settled;
}

static bool settle(struct gh_flow *flow) {
    uint32_t *order = xcalloc(flow->block_count, 2 * sizeof *order), *path = order + flow->block_count;
    size_t count = add_in_order(flow, flow->entry, order, 0, path);
    for (int any_will_do = 0; any_will_do <= 1; any_will_do++)
        for (uint32_t i = 0; i < flow->block_count; i++)
            if (flow->blocks[i].mark == 0 && (any_will_do || flow->blocks[i].source_count == 0))
                count = add_in_order(flow, i, order, count, path);
    for (size_t i = 0; i < flow->block_count; i++)
        flow->blocks[i].mark = 0;
    int rounds = 0;
    while (rounds < MAX_ROUNDS && !run_round(flow, order))
        rounds++;
    free(order);
    return rounds < MAX_ROUNDS;
}

static int compare_spills(const void *left, const void *right) {
    const struct gh_spill *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->step > b->step) - (a->step < b->step);
}

static bool is_in_frame(struct gh_value value) {
    return value.node == GH_NODE_FRAME && value.scale == 1;
}

bool gh_follow_flow(struct gh_flow *flow, const struct gh_address_ranges *code, uint64_t entry) {
    uint64_t bytes = 0, end = 0;
    for (size_t i = 0; i < code->count; i++) {
        const struct gh_address_range *range = &code->items[i];
        if (range->start < end || range->end <= range->start ||
            range->end - range->start > MAX_CODE_BYTES - bytes)
            return false;
        bytes += range->end - range->start;
        gh_decode(flow->decoder, range->start, end = range->end, &flow->steps);
    }
    uint32_t entry_step = gh_step_from(flow, entry);
    if (entry_step == flow->steps.count)
        return false;
    flow->operands = xcalloc(flow->steps.count, sizeof *flow->operands);
    for (size_t i = 0; i < flow->steps.count; i++)
        if (flow->steps.items[i].operation == GH_DO_CALL && flow->steps.items[i].base == GH_IMAGE)
            flow->operands[i].effect = (uint8_t)flow->effect_of(flow->context, flow->steps.items[i].constant);
    if (!gh_find_blocks(flow, code, entry_step) || !settle(flow))
        return false;
    for (uint32_t i = 0; i < flow->steps.count; i++)
        if (flow->steps.items[i].operation == GH_DO_STORE && is_in_frame(flow->operands[i].first))
            *GH_APPEND(flow->spills, flow->spill_count, flow->spill_capacity) =
                (struct gh_spill){flow->operands[i].first.offset, i};
    if (flow->spill_count > 0)
        qsort(flow->spills, flow->spill_count, sizeof *flow->spills, compare_spills);
    return true;
}

void gh_flow_free(struct gh_flow *flow) {
    for (size_t i = 0; i < flow->block_count; i++) {
        free(flow->blocks[i].sources);
        free(flow->blocks[i].targets);
    }
    free(flow->blocks);
    free(flow->steps.items);
    free(flow->operands);
    free(flow->spills);
}

/* ---- Where a node comes from ---- */

const struct gh_code_step *gh_step_of_node(const struct gh_flow *flow, uint32_t node) {
    return node >= GH_NODE_OF_STEP && node - GH_NODE_OF_STEP < flow->steps.count
               ? &flow->steps.items[node - GH_NODE_OF_STEP]
               : NULL;
}

uint32_t gh_block_of_node(const struct gh_flow *flow, uint32_t node) {
    if (node < GH_NODE_OF_STEP)
        return flow->blocks[flow->entry].targets[0];
    if (gh_step_of_node(flow, node) != NULL)
        return flow->operands[node - GH_NODE_OF_STEP].block;
    return (node - merge_node(flow, 0, 0)) / GH_REGISTERS;
}

static bool add_origin(struct gh_origins *origins, struct gh_value value, uint32_t step) {
    for (size_t i = 0; i < origins->count; i++)
        if (is_same(origins->items[i].value, value))
            return true;
    if (origins->count == GH_MAX_ORIGINS)
        return false;
    origins->items[origins->count++] = (struct gh_value_at){value, step};
    return true;
}

/* The number of spills that sort before one at that offset and step. */
static size_t spills_before(const struct gh_flow *flow, uint64_t offset, uint32_t step) {
    struct gh_spill key = {offset, step};
    size_t low = 0, high = flow->spill_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (compare_spills(&flow->spills[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool gh_spilled_at(struct gh_flow *flow, uint64_t offset, uint32_t step, struct gh_origins *origins) {
    size_t first = spills_before(flow, offset, 0), end = spills_before(flow, offset, UINT32_MAX);
    origins->count = 0;
    if (end - first <= 1)
        return end > first &&
               add_origin(origins, flow->operands[flow->spills[first].step].second, flow->spills[first].step);
    uint32_t queue[MAX_SPILL_BLOCKS] = {flow->operands[step].block};
    flow->mark++;
    for (size_t next = 0, count = 1; next < count; next++) {
        const struct gh_basic_block *block = &flow->blocks[queue[next]];
        size_t after = spills_before(flow, offset, next == 0 ? step : block->end);
        uint32_t store = after > first ? flow->spills[after - 1].step : 0;
        if (after > first && store >= block->first && block->end > block->first) {
            if (!add_origin(origins, flow->operands[store].second, store))
                return false;
            continue;
        }
        for (size_t s = 0; s < block->source_count; s++) {
            if (flow->blocks[block->sources[s]].mark == flow->mark)
                continue;
            if (count == MAX_SPILL_BLOCKS)
                return false;
            flow->blocks[queue[count++] = block->sources[s]].mark = flow->mark;
        }
    }
    return origins->count > 0;
}

bool gh_origins_of(struct gh_flow *flow, uint32_t node, struct gh_origins *origins) {
    const struct gh_code_step *step = gh_step_of_node(flow, node);
    origins->count = 0;
    if (step != NULL) {
        uint32_t at = node - GH_NODE_OF_STEP;
        const struct gh_operands *operands = &flow->operands[at];
        if (step->operation == GH_DO_LOAD)
            return is_in_frame(operands->first) && gh_spilled_at(flow, operands->first.offset, at, origins);
        return step->operation == GH_DO_CHOOSE && add_origin(origins, operands->first, at) &&
               add_origin(origins, operands->second, at);
    }
    if (node < GH_NODE_OF_STEP)
        return false;
    const struct gh_basic_block *block = &flow->blocks[gh_block_of_node(flow, node)];
    for (size_t s = 0; s < block->source_count; s++) {
        const struct gh_basic_block *source = &flow->blocks[block->sources[s]];
        if (!add_origin(origins, source->at_end.of[(node - merge_node(flow, 0, 0)) % GH_REGISTERS],
                        source->end > source->first ? source->end - 1 : source->first))
            return false;
    }
    return true;
}
