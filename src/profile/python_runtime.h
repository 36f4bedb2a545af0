/* Finds CPython in the process, and a thread's state in it.
 *
 * Each module is looked at once, when a stack first passes through it, so one that dlopen brings later is
 * found too. Its dynamic symbols tell all, and strip leaves those. Interpreters are logged under
 * gh_profile_log_lock.
 *
 * The one function of the interpreter that is ever called is PyGILState_GetThisThreadState. In every known
 * version it tests a flag and calls pthread_getspecific, with or without the GIL. */
#ifndef GH_PROFILE_PYTHON_RUNTIME_H
#define GH_PROFILE_PYTHON_RUNTIME_H

#include "profile/modules.h"
#include "profile/python_layout.h"

struct gh_python {
    struct gh_python_layout layout;
    uint32_t module;
    bool is_permanent; /* its module */
    uintptr_t runtime, code_type;
    void *(*get_thread_state)(void);
    struct gh_code_range loop[2]; /* _PyEval_EvalFrameDefault and its cold part */
    unsigned key;                 /* under which libc keeps each thread's state, as last seen */
};

extern GH_HIDDEN struct gh_log gh_pythons;

GH_INLINE bool gh_python_is_present(void) {
    return GH_LOAD(gh_pythons.count) != 0;
}

/* For a module that is being logged. Gives its number among the interpreters, or 0 if it is none that can be
 * read. The books name one that cannot. */
uint32_t gh_python_meet(const struct gh_loaded_module *module, uint32_t module_number, bool is_permanent)
    GH_REQUIRES(gh_profile_log_lock);

/* NULL for any other module, and for 0. */
GH_INLINE struct gh_python *gh_python_in(uint32_t module) {
    uint32_t number = module == 0 ? 0 : gh_logged_module(module)->python;
    return number == 0 ? NULL : gh_log_entry(&gh_pythons, number - 1, sizeof(struct gh_python));
}

GH_INLINE bool gh_python_loop_holds(const struct gh_python *python, uintptr_t address) {
    return address - python->loop[0].start < python->loop[0].bytes ||
           address - python->loop[1].start < python->loop[1].bytes;
}

/* The calling thread's innermost frame, or 0. The interpreter's loop must be on its stack: so the module
 * stays loaded, and the call has been made before and binds no symbol. */
uintptr_t gh_python_top_frame(struct gh_python *python);

/* The interpreter that the last such call asked, or NULL. */
struct gh_python *gh_python_last_asked(void);
/* The same frame for that one, if the loop was not seen on the stack. It calls nothing of the interpreter's.
 */
uintptr_t gh_python_top_frame_by_key(const struct gh_python *python);

#endif
