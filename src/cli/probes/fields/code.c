#include "cli/probes/fields/code.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/fields/unhooked.h"

#include <dwarf.h>
#include <libiberty/splay-tree.h>

enum { MAX_NESTING = 64, MAX_FUNCTION_RANGES = 1 << 12, STUB_BYTES = 16, NONE = -1 };

struct callee {
    const char *name; /* never NULL */
    struct gh_type *result;
    enum gh_call_effect effect;
    bool is_hook;
};

struct gh_code {
    struct gh_image *image;
    struct gh_type_table *table;
    struct gh_binary binary;
    struct gh_decoder *decoder;
    struct gh_global *globals;
    size_t global_count, global_capacity;
    struct gh_address_ranges global_ranges[2]; /* to indices of `globals`; the second for thread-local ones */
    splay_tree callees;                        /* an address to its struct callee */
    splay_tree claims; /* a return address and an operand to its struct gh_type_claim */
    /* gcc's variables in frames, until their functions have been searched for unhooked ones. */
    struct local {
        Dwarf_Die function, variable;
    } *locals;
    size_t local_count, local_capacity;

    /* The function that was read last. */
    Dwarf_Die function;
    bool has_flow, has_run;
    struct gh_flow flow;
    struct gh_type_facts facts;
};

/* ---- The walk over the file's types and globals ---- */

struct walk {
    struct gh_code *code;
    struct gh_shapes *shapes;
    bool is_from_gcc;
    struct variable_found {
        Dwarf_Die die;
        uint64_t address;
        bool is_thread_local;
    } *variables;
    size_t count, capacity;
};

static void note_variable(struct walk *walk, Dwarf_Die *die, Dwarf_Die *function) {
    Dwarf_Attribute location;
    Dwarf_Op *ops;
    size_t length;
    struct variable_found found = {.die = *die};
    if (dwarf_attr(die, DW_AT_location, &location) == NULL ||
        dwarf_whatform(&location) == DW_FORM_sec_offset || dwarf_getlocation(&location, &ops, &length) != 0 ||
        length == 0 || length > 2)
        return;
    if (!gh_constant_of(&location, ops, &found.address)) {
        if (walk->is_from_gcc && function != NULL && length == 1 && ops->atom >= DW_OP_breg0 &&
            ops->atom != DW_OP_regx)
            *GH_APPEND(walk->code->locals, walk->code->local_count, walk->code->local_capacity) =
                (struct local){*function, *die};
        return;
    }
    found.is_thread_local =
        length == 2 && (ops[1].atom == DW_OP_form_tls_address || ops[1].atom == DW_OP_GNU_push_tls_address);
    if (length == 2 && ops[1].atom == DW_OP_plus_uconst)
        found.address += ops[1].number;
    else if (length == 2 && !found.is_thread_local)
        return;
    *GH_APPEND(walk->variables, walk->count, walk->capacity) = found;
}

static void walk_children(struct walk *walk, Dwarf_Die *parent, Dwarf_Die *function, const char *scope,
                          int nesting) {
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); end == 0 && nesting < MAX_NESTING;
         end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_struct = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
        if (tag == DW_TAG_variable || (tag == DW_TAG_formal_parameter && walk->is_from_gcc))
            note_variable(walk, &die, function);
        if (is_struct || tag == DW_TAG_typedef)
            gh_shapes_declare(walk->shapes, &die, scope);
        if (dwarf_haschildren(&die) <= 0)
            continue;
        if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block ||
            (tag == DW_TAG_inlined_subroutine && walk->is_from_gcc)) {
            walk_children(walk, &die, tag == DW_TAG_subprogram ? &die : function, "", nesting + 1);
        } else if (is_struct || tag == DW_TAG_union_type || tag == DW_TAG_namespace) {
            const char *name = dwarf_diename(&die);
            char *inner_scope = name != NULL ? concat(scope, name, "::", NULL) : xstrdup(scope);
            walk_children(walk, &die, NULL, inner_scope, nesting + 1);
            free(inner_scope);
        }
    }
}

/* A range cannot start at 0, as a thread-local variable does. */
static uint64_t range_start(uint64_t address, bool is_thread_local) {
    return is_thread_local ? GH_THREAD_POINTER + address : address;
}

static void add_global(struct gh_code *code, struct variable_found *found) {
    struct gh_type *type = gh_declared_type(code->table, &found->die);
    const char *name = dwarf_diename(&found->die);
    if (type == NULL || name == NULL)
        return;
    gh_note_if_constant(&found->die, type);
    uint64_t start = range_start(found->address, found->is_thread_local);
    gh_address_ranges_add(&code->global_ranges[found->is_thread_local], start, start + type->size_bytes,
                          code->global_count);
    *GH_APPEND(code->globals, code->global_count, code->global_capacity) =
        (struct gh_global){found->address, type->size_bytes, type, gh_safe_text(name)};
}

/* Types are made after the walk, when every name has its scopes and every declaration its definition. */
struct gh_code *gh_code_open(Elf *elf, struct gh_image *image, struct gh_shapes *shapes,
                             struct gh_type_table *table) {
    struct gh_code *code = xcalloc(1, sizeof *code);
    code->image = image;
    code->table = table;
    code->callees = splay_tree_new(splay_tree_compare_pointers, NULL, splay_tree_delete_pointers);
    code->claims = splay_tree_new(splay_tree_compare_pointers, NULL, splay_tree_delete_pointers);
    gh_binary_open(&code->binary, elf);
    code->decoder = gh_decoder_open(&code->binary);

    struct walk walk = {.code = code, .shapes = shapes};
    Dwarf_Die unit, split;
    uint8_t type;
    for (Dwarf_CU *at = NULL;
         dwarf_get_units(gh_image_dwarf(image), at, &at, NULL, &type, &unit, &split) == 0;) {
        Dwarf_Die *root = type == DW_UT_skeleton && split.addr != NULL ? &split : &unit;
        walk.is_from_gcc = gh_is_from_gcc(root);
        walk_children(&walk, root, NULL, "", 0);
    }
    for (size_t i = 0; i < walk.count; i++)
        add_global(code, &walk.variables[i]);
    for (size_t i = 0; i < GH_COUNT_OF(code->global_ranges); i++)
        gh_address_ranges_sort(&code->global_ranges[i]);
    free(walk.variables);
    return code;
}

static void forget_function(struct gh_code *code) {
    gh_flow_free(&code->flow);
    gh_type_facts_free(&code->facts);
    code->flow = (struct gh_flow){0};
    code->facts = (struct gh_type_facts){0};
}

void gh_code_close(struct gh_code *code) {
    if (code == NULL)
        return;
    forget_function(code);
    for (size_t i = 0; i < code->global_count; i++)
        free(code->globals[i].name);
    free(code->globals);
    free(code->locals);
    for (size_t i = 0; i < GH_COUNT_OF(code->global_ranges); i++)
        free(code->global_ranges[i].items);

    splay_tree_delete(code->callees);
    splay_tree_delete(code->claims);
    gh_decoder_close(code->decoder);
    gh_binary_close(&code->binary);
    free(code);
}

const struct gh_global *gh_global_of(const struct gh_code *code, uint64_t address, bool is_thread_local) {
    const struct gh_address_range *range =
        gh_address_ranges_find(&code->global_ranges[is_thread_local], range_start(address, is_thread_local));
    return range != NULL ? &code->globals[range->value] : NULL;
}

static struct gh_type *global_type_at(void *context, uint64_t address, uint64_t *offset) {
    const struct gh_code *code = context;
    bool is_thread_local = code->binary.thread_locals != 0 && address >= code->binary.thread_locals;
    if (is_thread_local)
        address -= code->binary.thread_locals;
    const struct gh_global *global = gh_global_of(code, address, is_thread_local);
    if (global == NULL)
        return NULL;
    *offset = address - global->address;
    return global->type;
}

/* ---- Callees ---- */

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* The word of the GOT through which a stub of the PLT jumps, or NULL. */
static const struct gh_relocated_word *word_of_stub(struct gh_code *code, uint64_t address) {
    struct gh_steps steps = {0};
    const struct gh_relocated_word *word = NULL;
    uint64_t constants[GH_NO_VALUE + 1] = {0};
    gh_decode(code->decoder, address, address + STUB_BYTES, &steps);
    const struct gh_code_step *step = steps.items;
    for (; step->operation == GH_DO_SET || step->operation == GH_DO_LOAD; step++) {
        constants[step->to] = constants[step->base] + step->constant;
        if (step->operation == GH_DO_LOAD)
            word = gh_relocated_word_at(&code->binary, constants[step->to]);
    }
    bool is_stub = step->operation == GH_DO_JUMP_ANY && word != NULL && word->is_in_got;
    free(steps.items);
    return is_stub ? word : NULL;
}

static bool never_returns(const char *name) {
    static const char *const starts[] = {"__assert_fail",  "__stack_chk_fail", "_Unwind_Resume",
                                         "__cxa_throw",    "__cxa_rethrow",    "__cxa_bad_",
                                         "_ZSt9terminate", "__longjmp_chk"};
    static const char *const names[] = {"abort", "exit", "_exit", "longjmp", "_longjmp", "siglongjmp"};
    for (size_t i = 0; i < GH_COUNT_OF(starts); i++)
        if (starts_with(name, starts[i]))
            return true;
    for (size_t i = 0; i < GH_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return starts_with(name, "_ZSt") && strstr(name, "__throw_") != NULL;
}

static const struct callee *callee_at(struct gh_code *code, uint64_t address) {
    splay_tree_node known = splay_tree_lookup(code->callees, address);
    if (known != NULL)
        return (const struct callee *)known->value;
    struct callee *callee = xcalloc(1, sizeof *callee);
    splay_tree_insert(code->callees, address, (splay_tree_value)callee);
    const char *name = gh_image_symbol_at(code->image, address);
    const struct gh_relocated_word *word = name == NULL ? word_of_stub(code, address) : NULL;
    if (word != NULL) {
        name = word->name;
        address = word->value;
    }
    callee->name = name != NULL ? name : "";
    callee->is_hook = starts_with(callee->name, "__tsan_") || starts_with(callee->name, "__asan_") ||
                      starts_with(callee->name, "__wrap_");
    Dwarf_Die function;
    bool is_described = !callee->is_hook && gh_image_function_at(code->image, address, &function);
    if (is_described)
        callee->result = gh_declared_type(code->table, &function);
    if (never_returns(callee->name) || (is_described && dwarf_hasattr_integrate(&function, DW_AT_noreturn)))
        callee->effect = GH_CALL_NEVER_RETURNS;
    else if (callee->is_hook && strstr(callee->name, "_atomic") == NULL &&
             strstr(callee->name, "_mem") == NULL && !starts_with(callee->name, "__wrap_"))
        callee->effect = GH_CALL_HAS_NO_RESULT;
    else if (callee->is_hook && strstr(callee->name, "_atomic64_") != NULL)
        callee->effect = GH_CALL_LOADS;
    return callee;
}

static enum gh_call_effect effect_of(void *context, uint64_t address) {
    return callee_at(context, address)->effect;
}

static struct gh_type *result_of(void *context, uint64_t address) {
    return callee_at(context, address)->result;
}

/* Which argument of a hook or wrapper points to the operand. */
static int argument_for(const char *name, struct gh_operand operand) {
    /* The first whose text is in the name applies. */
    static const struct {
        const char *text;
        int8_t written, read, read_later;
    } rules[] = {{"__tsan_", 0, 0, NONE},      {"_noabort", 0, 0, NONE},  {"cpy", 0, 1, NONE},
                 {"move", 0, 1, NONE},         {"cat", 0, 1, NONE},       {"bcopy", 1, 0, NONE},
                 {"cmp", NONE, 0, 1},          {"coll", NONE, 0, 1},      {"set", 0, NONE, NONE},
                 {"zero", 0, NONE, NONE},      {"len", NONE, 0, NONE},    {"chr", NONE, 0, NONE},
                 {"printf", 0, NONE, NONE},    {"fread", 0, NONE, NONE},  {"fwrite", NONE, 0, NONE},
                 {"gets", 0, NONE, NONE},      {"puts", NONE, 0, NONE},   {"readv", NONE, NONE, NONE},
                 {"writev", NONE, NONE, NONE}, {"msg", NONE, NONE, NONE}, {"read", 1, NONE, NONE},
                 {"recv", 1, NONE, NONE},      {"write", NONE, 1, NONE},  {"send", NONE, 1, NONE}};
    for (size_t i = 0; i < GH_COUNT_OF(rules); i++)
        if (strstr(name, rules[i].text) != NULL)
            return operand.is_write        ? rules[i].written
                   : operand.is_later_read ? rules[i].read_later
                                           : rules[i].read;
    return NONE;
}

/* ---- Functions ---- */

static const struct callee *hook_called_at(struct gh_code *code, uint32_t step) {
    struct gh_value target = code->flow.operands[step].first;
    if (code->flow.steps.items[step].operation != GH_DO_CALL || target.node != GH_NODE_IMAGE)
        return NULL;
    const struct callee *callee = callee_at(code, target.offset);
    return callee->is_hook ? callee : NULL;
}

static void read_function(struct gh_code *code, Dwarf_Die *function) {
    forget_function(code);
    code->function = *function;
    code->flow = (struct gh_flow){
        .binary = &code->binary, .decoder = code->decoder, .effect_of = effect_of, .context = code};
    struct gh_address_ranges ranges = {0};
    Dwarf_Addr base, start, end, entry = 0;
    for (ptrdiff_t at = 0;
         ranges.count < MAX_FUNCTION_RANGES && (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;)
        gh_address_ranges_add(&ranges, start, end, 0);
    /* gcc lists the cold part of a function after the one that is entered. */
    if (dwarf_entrypc(function, &entry) != 0 && ranges.count > 0)
        entry = ranges.items[0].start;
    gh_address_ranges_sort(&ranges);
    code->has_flow = gh_follow_flow(&code->flow, &ranges, entry);
    if (code->has_flow)
        gh_read_variables(code->table, &code->flow, function, &code->facts);
    free(ranges.items);
}

struct interest {
    gh_shape_test *matters;
    const void *context;
    bool is_found;
};

static void note_interest(void *context, struct gh_shape *shape) {
    struct interest *interest = context;
    interest->is_found |= !shape->has_unhooked_instance && interest->matters(interest->context, shape);
}

void gh_code_find_unhooked(struct gh_code *code, gh_shape_test *matters, const void *context) {
    size_t kept = 0;
    for (size_t i = 0; i < code->local_count && code->decoder != NULL; i++) {
        struct local local = code->locals[i];
        struct interest interest = {matters, context, false};
        struct gh_type *type = gh_declared_type(code->table, &local.variable);
        if (!gh_has_members(type) || local.function.addr == code->function.addr)
            continue;
        gh_visit_structs(type, 0, type->size_bytes, note_interest, &interest);
        if (!interest.is_found) {
            code->locals[kept++] = local;
            continue;
        }
        read_function(code, &local.function);
        code->has_run = false;
        if (code->has_flow && gh_may_run_unseen(&code->flow))
            gh_note_unhooked_locals(&code->flow, &code->facts);
    }
    code->local_count = kept;
}

static struct gh_type_claim find_claim(struct gh_code *code, struct gh_operand operand) {
    Dwarf_Die function;
    if (code->decoder == NULL || !gh_image_function_at(code->image, operand.return_address - 1, &function))
        return (struct gh_type_claim){0};
    if (function.addr != code->function.addr || !code->has_run) {
        read_function(code, &function);
        code->has_run = true;
        if (code->has_flow && gh_is_from_gcc(&function))
            gh_note_unhooked_locals(&code->flow, &code->facts);
    }
    uint32_t after = code->has_flow ? gh_step_from(&code->flow, operand.return_address) : 0;
    /* The last step is not an instruction's. */
    while (after > 0 && code->flow.steps.items[after - 1].length_bytes == 0)
        after--;
    const struct gh_code_step *call = after > 0 ? &code->flow.steps.items[after - 1] : NULL;
    const struct callee *hook = call != NULL && call->address + call->length_bytes == operand.return_address
                                    ? hook_called_at(code, after - 1)
                                    : NULL;
    int argument = hook != NULL ? argument_for(hook->name, operand) : NONE;
    if (argument == NONE)
        return (struct gh_type_claim){0};
    struct gh_register_values registers;
    gh_registers_before(&code->flow, after - 1, &registers);
    struct gh_value_at address = {registers.of[gh_machine_of(code->decoder)->arguments[argument]], after - 1};
    struct gh_surroundings surroundings = {code, global_type_at, result_of};
    return gh_claim_for(&code->flow, &code->facts, &surroundings, address, operand.width_bytes);
}

struct gh_type_claim gh_claim_at(struct gh_code *code, struct gh_operand operand) {
    splay_tree_key key =
        operand.return_address << 2 | (uint64_t)operand.is_write << 1 | operand.is_later_read;
    splay_tree_node known = splay_tree_lookup(code->claims, key);
    if (known != NULL)
        return *(const struct gh_type_claim *)known->value;
    struct gh_type_claim claim = find_claim(code, operand);
    splay_tree_insert(code->claims, key, (splay_tree_value)xmemdup(&claim, sizeof claim, sizeof claim));
    return claim;
}
