#include "access/field_modules.h"

#include "access/blocks.h"
#include "access/host.h"
#include "access/system.h"
#include "base/text.h"

#include <link.h>

enum { MOVED_SHIFT = 48 };
_Static_assert((uint64_t)GH_MAX_ACCESS_MODULES << MOVED_SHIFT < (uint64_t)1 << GH_KEY_ROLE_SHIFT,
               "a moved address fits in a key");

static const struct gh_access_module *main_program;

static bool holds(const struct gh_access_module *module, uintptr_t address) {
    return address >= module->start && address < module->end;
}

const struct gh_access_module *gh_module_of_global(uintptr_t address, uintptr_t pc) {
    for (uint64_t i = GH_ACQUIRE(gh_access_books.fields.modules.count); i-- > 0;) {
        const struct gh_access_module *module = &gh_field_places->modules[i];
        if (!holds(module, address))
            continue;
        /* After a dlclose, anything may be mapped there. */
        struct gh_loaded_module loaded;
        bool is_loaded =
            module == main_program || holds(module, pc) ||
            (gh_module_at(address, &loaded) && loaded.start == module->start && loaded.end == module->end);
        return is_loaded ? module : NULL;
    }
    return NULL;
}

static uintptr_t thread_pointer(void) {
    uintptr_t pointer;
#ifdef __x86_64__
    __asm__("mov %%fs:0, %0" : "=r"(pointer));
#else
    __asm__("mrs %0, tpidr_el0" : "=r"(pointer));
#endif
    return pointer;
}

const struct gh_access_module *gh_module_of_thread_local(uintptr_t address, uintptr_t *offset) {
    for (uint64_t i = GH_ACQUIRE(gh_access_books.fields.modules.count); i-- > 0;) {
        const struct gh_access_module *module = &gh_field_places->modules[i];
        *offset = address - thread_pointer() - module->tls_start;
        if (*offset < module->tls_bytes)
            return module;
    }
    return NULL;
}

/* ---- A module that is gone ---- */

// NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes through it
static void move_address(uint64_t *word, const struct gh_access_module *module, uint64_t distance) {
    if (holds(module, gh_key_address(GH_LOAD(*word))))
        GH_ADD(*word, distance);
}

/* No thread runs its code, and the code that takes its place has not started. The entries keep their counts,
 * and no longer match what that code will look for. */
static void move_away(struct gh_access_module *module, uint64_t distance) {
    const struct gh_field_books *books = &gh_access_books.fields;
    struct gh_field_tallies *tallies = gh_field_tallies;
    for (size_t i = gh_entries_of(&books->groups, GH_MAX_GROUPS); i-- > 0;) {
        struct gh_group *group = &gh_field_places->groups[i];
        move_address(&group->global_start, module, distance);
        for (size_t frame = 0; frame < GH_GROUP_FRAMES; frame++)
            move_address(&group->frames[frame], module, distance);
    }
    for (size_t i = gh_entries_of(&books->instructions, GH_MAX_INSTRUCTIONS); i-- > 0;)
        move_address(&tallies->instructions[i].key, module, distance);
    for (size_t i = gh_entries_of(&books->counters, GH_MAX_COUNTERS); i-- > 0;) {
        move_address(&tallies->counters[i].key, module, distance);
        move_address(&tallies->counters[i].pc, module, distance);
    }
    for (size_t thread = gh_entries_of(&books->threads, GH_MAX_COUNTING_THREADS); thread-- > 0;) {
        struct gh_slot *slots = tallies->slots[thread].slots;
        for (size_t i = 0; i < GH_SLOT_COUNT; i++)
            if (GH_LOAD(tallies->threads[thread].used_pages[i / GH_SLOTS_PER_PAGE]) &&
                !gh_key_is_group(GH_LOAD(slots[i].key)))
                move_address(&slots[i].key, module, distance);
    }
    module->tls_bytes = 0;
    module->start += distance;
    module->end += distance;
    module->bias += distance;
}

/* ---- A new module ---- */

/* Variables that are not in a block, and exist already, lie at one distance from every thread's pointer. */
static int note_thread_locals(struct dl_phdr_info *file, size_t info_bytes, void *argument) {
    struct gh_access_module *module = argument;
    (void)info_bytes;
    if (!holds(module, (uintptr_t)file->dlpi_phdr))
        return 0;
    struct gh_block block;
    uintptr_t start = (uintptr_t)file->dlpi_tls_data;
    for (size_t i = 0; i < file->dlpi_phnum; i++) {
        if (file->dlpi_phdr[i].p_type == PT_TLS && start != 0 && !gh_block_holding(start, &block)) {
            module->tls_start = start - thread_pointer();
            module->tls_bytes = file->dlpi_phdr[i].p_memsz;
        }
    }
    return 1;
}

static bool is_same_file(const struct gh_access_module *a, const struct gh_access_module *b) {
    for (size_t i = 0; i < GH_MAX_BUILD_ID_BYTES; i++)
        if (a->build_id[i] != b->build_id[i])
            return false;
    return a->start == b->start && gh_text_is(gh_text_of(a->path), b->path);
}

void gh_fields_add_module(const void *inside) {
    struct gh_access_module *modules = gh_field_places->modules;
    struct gh_loaded_module loaded;
    uint64_t count = gh_access_books.fields.modules.count;
    if (!gh_module_at((uintptr_t)inside, &loaded))
        return;
    struct gh_access_module module = {.start = loaded.start, .end = loaded.end, .bias = loaded.bias};
    module.build_id_bytes = GH_MIN(loaded.build_id_bytes, (uint32_t)GH_MAX_BUILD_ID_BYTES);
    for (size_t i = 0; i < module.build_id_bytes; i++)
        module.build_id[i] = loaded.build_id[i];
    gh_store_module_path(module.path, sizeof module.path, loaded.path);
    dl_iterate_phdr(note_thread_locals, &module);
    for (uint64_t i = 0; i < count; i++) {
        if (is_same_file(&modules[i], &module)) {
            modules[i].tls_start = module.tls_start;
            modules[i].tls_bytes = module.tls_bytes;
            return;
        }
        if (modules[i].start < module.end && module.start < modules[i].end)
            move_away(&modules[i], (i + 1) << MOVED_SHIFT);
    }
    if (count == GH_MAX_ACCESS_MODULES)
        return;
    modules[count] = module;
    if (!loaded.path || !loaded.path[0])
        main_program = &modules[count];
    GH_PUBLISH(gh_access_books.fields.modules.count, count + 1);
}
