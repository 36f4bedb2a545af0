#include "profile/python_runtime.h"

#include "base/print.h"
#include "profile/readable.h"

#include <limits.h>
#include <pthread.h>

struct gh_log gh_pythons;
static struct gh_python *last_asked;

/* As in PY_VERSION_HEX. Structures may change until the first release candidate. */
enum { CANDIDATE = 0xc0, FINAL = 0xf0 };

/* glibc adds the bias to these entries where it can write to them, and musl never does. */
static struct gh_symbol_tables tables_of(const struct gh_loaded_module *module) {
    struct gh_symbol_tables tables = {0};
    for (const Elf64_Dyn *entry = module->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        uintptr_t table = entry->d_un.d_ptr + (entry->d_un.d_ptr < module->start ? module->bias : 0);
        if (table >= module->start && table < module->end)
            gh_note_symbol_table(&tables, entry->d_tag, (void *)table);
    }
    return tables;
}

static uintptr_t address_of(const struct gh_symbol_tables *tables, uintptr_t bias, const char *name,
                            unsigned type) {
    const Elf64_Sym *symbol = gh_find_symbol(tables, name, type);
    return symbol ? bias + symbol->st_value : 0;
}

/* Py_Version came with 3.11. An older version shows by a function that it added. */
static uintptr_t version_of(const struct gh_symbol_tables *tables, uintptr_t bias) {
    static const struct {
        char function[24];
        uint8_t major, minor;
    } additions[] = {{"PyIter_Send", 3, 10},  {"PyCMethod_New", 3, 9}, {"PyConfig_Clear", 3, 8},
                     {"PyContext_New", 3, 7}, {"PyOS_FSPath", 3, 6},   {"PyString_FromString", 2, 7}};
    uintptr_t version = gh_object_word(address_of(tables, bias, "Py_Version", STT_OBJECT), 0);
    for (size_t i = 0; i < GH_COUNT_OF(additions) && version == 0; i++)
        if (gh_find_symbol(tables, additions[i].function, STT_FUNC))
            version = (uintptr_t)additions[i].major << 24 | (uintptr_t)additions[i].minor << 16 | FINAL;
    return version;
}

static bool describe(const struct gh_loaded_module *module, const struct gh_symbol_tables *tables,
                     uintptr_t version, struct gh_python *python) {
    const Elf64_Sym *loop = gh_find_symbol(tables, "_PyEval_EvalFrameDefault", STT_FUNC);
    python->runtime = address_of(tables, module->bias, "_PyRuntime", STT_OBJECT);
    python->code_type = address_of(tables, module->bias, "PyCode_Type", STT_OBJECT);
    python->get_thread_state =
        (void *(*)(void))address_of(tables, module->bias, "PyGILState_GetThisThreadState", STT_FUNC);
    if (!loop || !python->get_thread_state || version >> 24 != 3 || (version & 0xff) < CANDIDATE ||
        !gh_python_find_layout(version >> 16 & 0xff, python->runtime, python->code_type, &python->layout))
        return false;
    python->loop[0] = (struct gh_code_range){module->bias + loop->st_value, loop->st_size};
    python->loop[1] = gh_eh_frame_cold_part(&module->tables, python->loop[0].start);
    return true;
}

static void note_unread(uintptr_t version) {
    char *text = gh_profile_books.scripts.python_unread;
    if (version == 0)
        gh_format(text, GH_VERSION_TEXT, "before 3.6");
    else
        gh_format(text, GH_VERSION_TEXT, "%lu.%lu%s", version >> 24 & 0xff, version >> 16 & 0xff,
                  (version & 0xff) < CANDIDATE ? " preview" : "");
}

uint32_t gh_python_meet(const struct gh_loaded_module *module, uint32_t module_number, bool is_permanent) {
    struct gh_symbol_tables tables = tables_of(module);
    if (!gh_find_symbol(&tables, "PyEval_EvalFrameEx", STT_FUNC) ||
        !gh_find_symbol(&tables, "PyCode_Type", STT_OBJECT))
        return 0;
    uintptr_t version = version_of(&tables, module->bias);
    uint64_t index = 0;
    struct gh_python *python = gh_log_reserve(&gh_pythons, 1, sizeof *python, &index);
    if (!python || !describe(module, &tables, version, python)) {
        note_unread(version);
        return 0;
    }
    python->module = module_number;
    python->is_permanent = is_permanent;
    GH_PUBLISH(gh_pythons.count, index + 1);
    return (uint32_t)index + 1;
}

GH_INLINE bool is_own_state(const struct gh_python *python, uintptr_t state) {
    return gh_object_word(state, python->layout.thread_id) == (uintptr_t)pthread_self();
}

/* The thread that finalizes frees the states of all others, while they may run on without the GIL. */
GH_INLINE bool may_be_freed(const struct gh_python *python, uintptr_t state) {
    uintptr_t finalizer = gh_object_word(python->runtime, python->layout.finalizing);
    return finalizer != 0 && finalizer != state;
}

GH_INLINE uintptr_t top_frame_of(const struct gh_python *python, uintptr_t state) {
    const struct gh_python_layout *layout = &python->layout;
    return gh_object_word(layout->cframe ? gh_object_word(state, layout->cframe) : state,
                          layout->current_frame);
}

GH_COLD static void find_key(struct gh_python *python, const void *state) {
    for (unsigned key = 0; key < PTHREAD_KEYS_MAX; key++) {
        if (pthread_getspecific(key) == state) {
            GH_STORE(python->key, key);
            return;
        }
    }
}

/* Some of the states that an interpreter has given. */
GH_INLINE uintptr_t *given_state(uintptr_t state) {
    enum { BITS = 5 };
    static uintptr_t states[1 << BITS];
    return &states[gh_spread(state) >> (64 - BITS)];
}

uintptr_t gh_python_top_frame(struct gh_python *python) {
    const void *state = python->get_thread_state();
    if (!state)
        return 0;
    if (pthread_getspecific(GH_LOAD(python->key)) != state)
        find_key(python, state);
    if (GH_LOAD(last_asked) != python)
        GH_PUBLISH(last_asked, python);
    GH_STORE(*given_state((uintptr_t)state), (uintptr_t)state);
    if (may_be_freed(python, (uintptr_t)state) || !is_own_state(python, (uintptr_t)state))
        return 0;
    return top_frame_of(python, (uintptr_t)state);
}

struct gh_python *gh_python_last_asked(void) {
    return GH_ACQUIRE(last_asked);
}

/* Once the interpreter has ended, the key may be another library's, and the module unloaded. */
uintptr_t gh_python_top_frame_by_key(const struct gh_python *python) {
    uintptr_t state = (uintptr_t)pthread_getspecific(GH_LOAD(python->key));
    if (state == 0 ||
        (GH_LOAD(*given_state(state)) != state && !gh_is_readable(state + python->layout.thread_id)) ||
        !is_own_state(python, state) ||
        !(python->is_permanent ||
          gh_module_still_holds(gh_logged_module(python->module), python->loop[0].start)) ||
        may_be_freed(python, state))
        return 0;
    return top_frame_of(python, state);
}
