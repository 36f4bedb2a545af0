/* Divides the words of the roots into named parts. */
#include "cli/probes/graph/roots.h"

#include "cli/common/memory.h"
#include "cli/probes/graph/variables.h"
#include "cli/symbols/names.h"

#include <inttypes.h>

struct naming {
    struct gh_roots *roots;
    const struct gh_still *still;
    struct gh_modules *modules;
    int pid;
    struct gh_number_map known; /* a hash of a root's identity, to 1 + its index */
    const struct gh_thread_stack *unwound;
    struct gh_variables variables; /* of that stack */
};

/* The words from one address up to `end`. */
struct place {
    uint64_t end;
    struct gh_root_part part;
};

/* Takes the name over. Two globals of one name differ in `address`. */
static uint32_t root_named(struct naming *naming, enum gh_holder_kind kind, char *name, uint64_t address) {
    uint64_t hash = gh_spread(address) + kind;
    for (const char *letter = name; *letter; letter++)
        hash = (hash ^ (uint8_t)*letter) * 0x100000001b3U;
    struct gh_roots *roots = naming->roots;
    uint64_t *known = gh_number_at(&naming->known, hash ? hash : 1);
    if (*known) {
        free(name);
    } else {
        *GH_APPEND(roots->roots, roots->root_count, roots->root_capacity) =
            (struct gh_named_root){kind, name};
        *known = roots->root_count;
    }
    return (uint32_t)(*known - 1);
}

static uint32_t root_of_thread(struct naming *naming, enum gh_holder_kind kind,
                               const struct gh_core_thread *thread) {
    const char *what = kind == GH_HOLDER_STACK ? "stack" : "thread-local storage";
    char *name = !thread                     ? xasprintf("%s of threads that have ended", what)
                 : thread->id == naming->pid ? xasprintf("%s of the main thread", what)
                                             : xasprintf("%s of thread %d", what, thread->id);
    return root_named(naming, kind, name, 0);
}

/* Otherwise it ends the place where the next thread's storage starts. */
static bool name_storage(struct naming *naming, uint64_t address, struct place *place) {
    for (size_t i = 0; i < naming->still->thread_count; i++) {
        const struct gh_core_thread *thread = &naming->still->threads[i];
        struct gh_range storage = gh_modules_storage(naming->modules, thread->thread_pointer);
        if (address < storage.start)
            place->end = GH_MIN(place->end, storage.start);
        if (address < storage.start || address >= storage.end ||
            (address >= thread->stack_pointer && address < thread->thread_pointer &&
             thread->stack_pointer >= storage.start))
            continue;
        struct gh_data_symbol symbol = gh_modules_local_at(naming->modules, thread->thread_pointer, address);
        place->end = symbol.name ? symbol.range.end : address + 1;
        place->part.root = root_of_thread(naming, GH_HOLDER_TLS, thread);
        place->part.name = symbol.name ? gh_name_of_symbol(symbol.name) : NULL;
        return true;
    }
    return false;
}

static void name_stack(struct naming *naming, const struct gh_thread_stack *stack, uint64_t address,
                       struct place *place) {
    place->part.root = root_of_thread(naming, GH_HOLDER_STACK, stack->thread);
    place->part.rank = address < stack->live_start ? GH_RANK_DOUBTFUL : GH_RANK_TEMPORARY;
    place->end = GH_MIN(place->end, address < stack->live_start ? stack->live_start : stack->range.end);
    if (address < stack->live_start) {
        place->part.name = xstrdup("beyond the stack pointer");
        return;
    }
    if (naming->unwound != stack)
        gh_variables_of_stack(&naming->variables, naming->modules, stack);
    naming->unwound = stack;
    bool is_variable = false;
    place->part.name = gh_variables_name(&naming->variables, address, &place->end, &is_variable);
    place->part.rank = is_variable ? GH_RANK_VARIABLE : GH_RANK_TEMPORARY;
}

static void name_global(struct naming *naming, struct gh_loaded_module *module, uint64_t address,
                        struct place *place) {
    struct gh_data_symbol symbol = gh_module_data_at(module, address);
    place->end = GH_MIN(place->end, symbol.range.end);
    char *name =
        symbol.name ? gh_name_of_symbol(symbol.name) : xasprintf("data of %s", lbasename(module->path));
    if (symbol.name && symbol.range.end - symbol.range.start > sizeof address)
        place->part.name = gh_global_field(module, name, symbol.range.start, address, &place->end);
    place->part.root = root_named(naming, GH_HOLDER_GLOBAL, name, symbol.name ? symbol.range.start : 0);
}

static void name_mapping(struct naming *naming, const struct gh_mapping *mapping, struct place *place) {
    const char *name = mapping ? gh_mapping_name(naming->still->mappings, mapping) : "";
    if (mapping && mapping->kind == GH_MAPPING_SHARED_MEMORY && (!*name || strcmp(name, "/dev/zero") == 0))
        name = "shared anonymous memory";
    place->part.root =
        root_named(naming, GH_HOLDER_MAPPING,
                   *name ? xasprintf("mapping of %s", name) : xstrdup("anonymous mappings"), 0);
    place->part.name = mapping ? xasprintf("mapping at 0x%" PRIx64, mapping->start) : NULL;
}

static struct place place_at(struct naming *naming, uint64_t address) {
    const struct gh_mapping *mapping = gh_mapping_at(naming->still->mappings, address);
    struct place place = {.end = mapping ? mapping->end : address + 1};
    if (name_storage(naming, address, &place))
        return place;
    const struct gh_thread_stack *stack = gh_stack_from(&naming->roots->stacks, address);
    struct gh_loaded_module *module = gh_modules_at(naming->modules, address);
    if (stack && address < stack->range.start)
        place.end = GH_MIN(place.end, stack->range.start);
    if (stack && address >= stack->range.start)
        name_stack(naming, stack, address, &place);
    else if (module)
        name_global(naming, module, address, &place);
    else
        name_mapping(naming, mapping, &place);
    if (module)
        place.end = GH_MIN(place.end, module->range.end);
    return place;
}

static struct place place_outside_memory(struct naming *naming, const struct gh_core_thread *thread) {
    if (!thread)
        return (struct place){
            .part.root = root_named(naming, GH_HOLDER_MAPPING, xstrdup("epoll_data in the kernel"), 0),
            .part.rank = GH_RANK_TEMPORARY};
    return (struct place){.part = {.rank = GH_RANK_TEMPORARY,
                                   .root = root_of_thread(naming, GH_HOLDER_STACK, thread),
                                   .name = xstrdup("registers")}};
}

static void end_part(struct gh_roots *roots, struct gh_root_part part, size_t first_edge, size_t end_edge) {
    if (first_edge == end_edge)
        return;
    part.kind = roots->roots[part.root].kind;
    part.node = gh_graph_add_root(roots->graph, first_edge, end_edge);
    *GH_APPEND(roots->parts, roots->part_count, roots->part_capacity) = part;
}

static int by_rank(const void *left, const void *right) {
    const struct gh_root_part *a = left, *b = right;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    if (a->kind != b->kind)
        return a->kind < b->kind ? -1 : 1;
    return a->root != b->root ? (a->root < b->root ? -1 : 1) : (a->node > b->node) - (a->node < b->node);
}

void gh_roots_name(struct gh_roots *roots, const struct gh_still *still, struct gh_modules *modules,
                   int pid) {
    struct naming naming = {.roots = roots, .still = still, .modules = modules, .pid = pid};
    struct place place = {0};
    uint64_t last_address = 0;
    const struct gh_core_thread *last_thread = NULL;
    size_t first_edge = roots->first_edge, edge = first_edge;
    for (size_t i = 0; i < roots->hit_count; i++) {
        const struct gh_root_hits *hits = &roots->hits[i];
        for (uint64_t mask = hits->mask; mask; mask &= mask - 1, edge++) {
            uint64_t address = hits->address + (uint64_t)__builtin_ctzll(mask) * sizeof address;
            if (!hits->address ? place.end != 0 || edge == first_edge || hits->thread != last_thread
                               : address >= place.end || address < last_address) {
                end_part(roots, place.part, first_edge, edge);
                first_edge = edge;
                place =
                    hits->address ? place_at(&naming, address) : place_outside_memory(&naming, hits->thread);
            }
            last_address = address;
            last_thread = hits->thread;
        }
    }
    end_part(roots, place.part, first_edge, edge);
    if (roots->part_count > 0)
        qsort(roots->parts, roots->part_count, sizeof *roots->parts, by_rank);
    gh_variables_free(&naming.variables);
    free(naming.known.entries);
}
