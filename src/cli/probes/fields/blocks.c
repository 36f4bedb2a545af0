#include "cli/probes/fields/blocks.h"

#include "cli/common/memory.h"

enum {
    MAX_BLOCKS = 1 << 16,
    MAX_WAYS = 1 << 20,
    MAX_TABLE_ENTRIES = 1 << 12,
    TABLE_NEAR_STEPS = 12,
    NOWHERE = -1,
};

struct table {
    uint64_t address;
    uint32_t *targets; /* steps */
    size_t count, capacity;
    uint32_t block;
};

struct cutting {
    struct gh_flow *flow;
    const struct gh_address_ranges *code;
    bool *starts_block;
    struct table *tables; /* by address */
    size_t table_count, table_capacity, ways;
};

static int64_t step_at(const struct cutting *cutting, uint64_t address) {
    uint32_t step = gh_step_from(cutting->flow, address);
    return gh_address_ranges_find(cutting->code, address) != NULL && step < cutting->flow->steps.count
               ? (int64_t)step
               : NOWHERE;
}

/* ---- Tables of jumps ---- */

static bool names_data(const struct cutting *cutting, const struct gh_code_step *step) {
    return step->operation == GH_DO_SET && step->base == GH_IMAGE &&
           gh_address_ranges_find(cutting->code, step->constant) == NULL;
}

/* An entry is an address, or in 4 bytes its distance from the table. */
static int64_t table_entry(const struct cutting *cutting, uint64_t table, uint64_t at, size_t entry_bytes) {
    const uint8_t *bytes = gh_bytes_at(cutting->flow->binary, at, entry_bytes);
    const struct gh_relocated_word *word = gh_relocated_word_at(cutting->flow->binary, at);
    int32_t distance;
    uint64_t address;
    if (bytes == NULL)
        return NOWHERE;
    if (entry_bytes == sizeof distance) {
        memcpy(&distance, bytes, sizeof distance);
        return step_at(cutting, table + (uint64_t)(int64_t)distance);
    }
    memcpy(&address, bytes, sizeof address);
    return step_at(cutting, word != NULL ? word->value : address);
}

static void read_table(struct cutting *cutting, struct table *table, uint64_t end) {
    size_t entry_bytes = table_entry(cutting, table->address, table->address, 8) != NOWHERE ? 8 : 4;
    for (uint64_t at = table->address; at < end && table->count < MAX_TABLE_ENTRIES; at += entry_bytes) {
        int64_t step = table_entry(cutting, table->address, at, entry_bytes);
        if (step == NOWHERE || ++cutting->ways > MAX_WAYS)
            return;
        cutting->starts_block[step] = true;
        *GH_APPEND(table->targets, table->count, table->capacity) = (uint32_t)step;
    }
}

static int compare_tables(const void *left, const void *right) {
    const struct table *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* Any data that the function names may be a table, which ends where the next begins. */
static void find_tables(struct cutting *cutting) {
    const struct gh_steps *steps = &cutting->flow->steps;
    for (size_t i = 0; i < steps->count; i++)
        if (names_data(cutting, &steps->items[i]))
            GH_APPEND(cutting->tables, cutting->table_count, cutting->table_capacity)->address =
                steps->items[i].constant;
    if (cutting->table_count > 0)
        qsort(cutting->tables, cutting->table_count, sizeof *cutting->tables, compare_tables);
    size_t kept = 0;
    for (size_t i = 0; i < cutting->table_count; i++) {
        struct table table = cutting->tables[i];
        read_table(cutting, &table,
                   i + 1 < cutting->table_count ? cutting->tables[i + 1].address : UINT64_MAX);
        if (table.count > 0)
            cutting->tables[kept++] = table;
    }
    cutting->table_count = kept;
}

static const struct table *table_before(const struct cutting *cutting, uint32_t jump) {
    for (uint32_t i = jump; i-- > 0 && jump - i <= TABLE_NEAR_STEPS && cutting->table_count > 0;) {
        const struct gh_code_step *step = &cutting->flow->steps.items[i];
        struct table key = {.address = step->constant};
        if (step->operation >= GH_DO_JUMP)
            break;
        if (names_data(cutting, step))
            return bsearch(&key, cutting->tables, cutting->table_count, sizeof key, compare_tables);
    }
    return NULL;
}

/* ---- Blocks ---- */

static bool goes_on(const struct gh_flow *flow, uint32_t step) {
    return flow->steps.items[step].operation <= GH_DO_BRANCH &&
           flow->operands[step].effect != GH_CALL_NEVER_RETURNS;
}

static int64_t target_of(const struct cutting *cutting, const struct gh_code_step *step) {
    return step->operation == GH_DO_BRANCH || step->operation == GH_DO_JUMP ? step_at(cutting, step->constant)
                                                                            : NOWHERE;
}

static uint32_t add_block(struct gh_flow *flow, uint32_t step) {
    struct gh_basic_block *block = GH_APPEND(flow->blocks, flow->block_count, flow->block_capacity);
    block->first = block->end = step;
    return (uint32_t)flow->block_count - 1;
}

static void add_way(struct cutting *cutting, uint32_t from, uint32_t to) {
    struct gh_basic_block *source = &cutting->flow->blocks[from], *target = &cutting->flow->blocks[to];
    if ((target->source_count > 0 && target->sources[target->source_count - 1] == from) ||
        ++cutting->ways > MAX_WAYS)
        return;
    *GH_APPEND(source->targets, source->target_count, source->target_capacity) = to;
    *GH_APPEND(target->sources, target->source_count, target->source_capacity) = from;
}

/* A tail call through a pointer comes after the frame has been given up. */
static bool is_tail_call(const struct gh_flow *flow, const struct gh_basic_block *block) {
    for (uint32_t i = block->first; i < block->end; i++)
        if (flow->steps.items[i].operation == GH_DO_SET &&
            flow->steps.items[i].to == gh_machine_of(flow->decoder)->stack_pointer &&
            (int64_t)flow->steps.items[i].constant > 0 && block->end - i <= TABLE_NEAR_STEPS)
            return true;
    return false;
}

/* A jump whose table is not known may lead wherever any table does. With no tables, it may lead to any block
 * that nothing else leads to. */
static void add_ways(struct cutting *cutting) {
    struct gh_flow *flow = cutting->flow;
    uint32_t code_blocks = (uint32_t)flow->block_count, anywhere = add_block(flow, 0);
    for (size_t i = 0; i < cutting->table_count; i++) {
        struct table *table = &cutting->tables[i];
        table->block = add_block(flow, 0);
        for (size_t entry = 0; entry < table->count; entry++)
            add_way(cutting, table->block, flow->operands[table->targets[entry]].block);
    }
    for (uint32_t i = 0; i < code_blocks; i++) {
        uint32_t last = flow->blocks[i].end - 1;
        int64_t target = target_of(cutting, &flow->steps.items[last]);
        if (goes_on(flow, last) && i + 1 < code_blocks)
            add_way(cutting, i, i + 1);
        if (target != NOWHERE)
            add_way(cutting, i, flow->operands[target].block);
        if (flow->steps.items[last].operation != GH_DO_JUMP_ANY)
            continue;
        const struct table *table = table_before(cutting, last);
        if (table != NULL || !is_tail_call(flow, &flow->blocks[i]))
            add_way(cutting, i, table != NULL ? table->block : anywhere);
    }
    if (flow->blocks[anywhere].source_count == 0)
        return;
    for (size_t i = 0; i < cutting->table_count; i++)
        add_way(cutting, anywhere, cutting->tables[i].block);
    for (uint32_t i = 0; i < code_blocks && cutting->table_count == 0; i++)
        if (flow->blocks[i].source_count == 0 && i != flow->entry)
            add_way(cutting, anywhere, i);
}

bool gh_find_blocks(struct gh_flow *flow, const struct gh_address_ranges *code, uint32_t entry_step) {
    struct cutting cutting = {.flow = flow, .code = code, .starts_block = xcalloc(flow->steps.count + 1, 1)};
    bool has_tables = false;
    cutting.starts_block[0] = cutting.starts_block[entry_step] = true;
    for (uint32_t i = 0; i < flow->steps.count; i++) {
        const struct gh_code_step *step = &flow->steps.items[i];
        int64_t target = target_of(&cutting, step);
        if (target != NOWHERE)
            cutting.starts_block[target] = true;
        cutting.starts_block[i + 1] |= step->operation == GH_DO_BRANCH || !goes_on(flow, i);
        has_tables |= step->operation == GH_DO_JUMP_ANY;
    }
    if (has_tables)
        find_tables(&cutting);
    size_t count = cutting.table_count;
    for (uint32_t i = 0; i < flow->steps.count; i++)
        count += cutting.starts_block[i];
    for (uint32_t i = 0, block = 0; i < flow->steps.count && count <= MAX_BLOCKS; i++) {
        if (cutting.starts_block[i])
            block = add_block(flow, i);
        flow->blocks[block].end++;
        flow->operands[i].block = block;
    }
    if (count <= MAX_BLOCKS) {
        uint32_t first = flow->entry = flow->operands[entry_step].block;
        add_ways(&cutting);
        /* A block of no steps comes before the first, which may be the start of a loop. */
        flow->entry = add_block(flow, entry_step);
        add_way(&cutting, flow->entry, first);
    }
    for (size_t i = 0; i < cutting.table_count; i++)
        free(cutting.tables[i].targets);
    free(cutting.tables);
    free(cutting.starts_block);
    return count <= MAX_BLOCKS && cutting.ways <= MAX_WAYS;
}
