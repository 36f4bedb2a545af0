/* Walks a stack by its call frame information, to name its variables and to see that it has no other stack
 * within it. It stops at the first frame that needs more than the stack and frame pointers. */
#include "cli/probes/graph/variables.h"

#include "cli/common/memory.h"
#include "cli/symbols/missing.h"

#if defined(__x86_64__)
#include <dwarf.h>
#include <sys/user.h>

enum { MOST_NAMED_FRAMES = 256, ENTRY_BYTES = 64, FRAME_POINTER = 6, STACK_POINTER = 7, RETURN_ADDRESS = 16 };

static uint64_t canonical_address(Dwarf_Frame *frame, struct gh_frame_bases bases) {
    Dwarf_Op *rule;
    size_t count;
    if (dwarf_frame_cfa(frame, &rule, &count) != 0 || count != 1 || rule->atom != DW_OP_bregx)
        return 0;
    if (rule->number != STACK_POINTER && rule->number != FRAME_POINTER)
        return 0;
    return (rule->number == STACK_POINTER ? bases.stack_pointer : bases.frame_pointer) + rule->number2;
}

/* Leaves the value alone unless the frame has saved the register. */
static void restore(Dwarf_Frame *frame, int number, const struct gh_thread_stack *stack, uint64_t canonical,
                    uint64_t *value) {
    Dwarf_Op room[3], *rule;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &rule, &count) != 0 || count != 2 ||
        rule[0].atom != DW_OP_call_frame_cfa || rule[1].atom != DW_OP_plus_uconst)
        return;
    uint64_t index = (canonical + rule[1].number - stack->thread->stack_pointer) / sizeof *value;
    if (index < stack->word_count)
        *value = stack->words[index];
}

static bool is_outermost(Dwarf_Frame *frame) {
    Dwarf_Op room[3], *rule;
    size_t count;
    return dwarf_frame_register(frame, RETURN_ADDRESS, room, &rule, &count) == 0 && count == 0 && rule;
}

/* The first frame of a coroutine may say that it is the outermost too. A thread's is the program's entry, or
 * libc's clone, which calls libc. */
static bool starts_thread(const struct gh_loaded_module *module, uint64_t pc,
                          const struct gh_loaded_module *callee) {
    return gh_is_libc(module->path) ? callee == module : pc - module->entry < ENTRY_BYTES;
}

/* Gives whether it came to the thread's start. `variables` may be NULL. */
static bool walk(struct gh_variables *variables, struct gh_modules *modules,
                 const struct gh_thread_stack *stack) {
    const size_t frame_pointer = offsetof(struct user_regs_struct, rbp) / sizeof(uint64_t);
    if (!stack->words || stack->thread->word_count <= frame_pointer)
        return false;
    struct gh_frame_bases bases = {0, stack->thread->stack_pointer, stack->thread->words[frame_pointer]};
    uint64_t pc = stack->thread->program_counter;
    /* One that waits for a recorder may be anywhere below, as in the kernel's clock, which has no file. */
    uint64_t at = (stack->thread->call_frame - bases.stack_pointer) / sizeof pc;
    if (stack->thread->call_frame != 0 && at + 1 < stack->word_count) {
        bases = (struct gh_frame_bases){0, stack->thread->call_frame + 2 * sizeof pc, stack->words[at]};
        pc = stack->words[at + 1] - 1;
    }
    const struct gh_loaded_module *callee = NULL;
    for (int depth = 0; !variables || depth < MOST_NAMED_FRAMES; depth++) {
        struct gh_loaded_module *module = gh_modules_at(modules, pc);
        Dwarf_CFI *table = module ? gh_module_frames(module) : NULL;
        Dwarf_Frame *frame;
        if (!table || dwarf_cfi_addrframe(table, pc - module->bias, &frame) != 0)
            return false;
        bases.canonical = canonical_address(frame, bases);
        uint64_t return_address = 0;
        if (bases.canonical > bases.stack_pointer && bases.canonical <= stack->range.end) {
            if (variables)
                gh_variables_add_frame(variables, gh_module_image(module), pc - module->bias, bases);
            restore(frame, RETURN_ADDRESS, stack, bases.canonical, &return_address);
            restore(frame, FRAME_POINTER, stack, bases.canonical, &bases.frame_pointer);
        }
        bool is_last = is_outermost(frame);
        free(frame);
        if (is_last)
            return starts_thread(module, pc, callee);
        bases.stack_pointer = bases.canonical;
        pc = return_address - 1;
        callee = module;
    }
    return false;
}

#else

static bool walk(struct gh_variables *variables, struct gh_modules *modules,
                 const struct gh_thread_stack *stack) {
    (void)variables, (void)modules, (void)stack;
    return false;
}

#endif

void gh_variables_of_stack(struct gh_variables *variables, struct gh_modules *modules,
                           const struct gh_thread_stack *stack) {
    gh_variables_free(variables);
    walk(variables, modules, stack);
}

bool gh_stack_unwinds_to_start(struct gh_modules *modules, const struct gh_thread_stack *stack) {
    return walk(NULL, modules, stack);
}
