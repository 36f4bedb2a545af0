/* All that passes between libglassheap, the host, and libglassheap_access, its guest in an instrumented
 * program.
 *
 * The guest has its own copy of the helpers that keep no state. Whatever a process must have only once, it
 * gets from here. The interface is private: both sides must be of one release. Only the call and the first
 * two fields of `gh_guest` are the same in every version. */
#ifndef GH_ENTRY_HOST_H
#define GH_ENTRY_HOST_H

#include "base/options.h"
#include "entry/allocate.h"
#include "entry/helper_thread.h"
#include "inspect/root.h"
#include "profile/modules.h"
#include "profile/readable.h"
#include "profile/unwind.h"

/* Whether the live block of several units that starts at `start`, if there is one, holds `address`. */
bool gh_long_block_holds(uintptr_t start, uintptr_t address, struct gh_block *block);

/* The guest calls these by their own names: access/host.c defines each as a call through `gh_host`.
 * CALL(result type, name, parameters, arguments), and RUN for those without a result. */
#define GH_HOST_CALLS(CALL, RUN)                                                                      \
    RUN(void, gh_start_now, (void), ())                                                               \
    CALL(const char *, gh_environment, (const char *name), (name))                                    \
    CALL(void *, gh_map_books, (size_t bytes), (bytes))                                               \
    RUN(void, gh_unmap_books, (void *books, size_t bytes), (books, bytes))                            \
    CALL(int, gh_start_helper_thread, (struct gh_helper_thread * helper), (helper))                   \
    CALL(bool, gh_helper_should_end, (void), ())                                                      \
    RUN(void, gh_observe_allocations, (gh_observer observer), (observer))                             \
    RUN(void, gh_observe_departures, (gh_departure_observer observer), (observer))                    \
    CALL(enum gh_fault, gh_heap_find, (uintptr_t address, struct gh_block *block), (address, block))  \
    CALL(bool, gh_heap_block_at, (uintptr_t address, struct gh_block *block), (address, block))       \
    CALL(bool, gh_long_block_holds, (uintptr_t start, uintptr_t address, struct gh_block *block),     \
         (start, address, block))                                                                     \
    CALL(bool, gh_module_at, (uintptr_t address, struct gh_loaded_module *module), (address, module)) \
    CALL(struct gh_window, gh_window_at, (uintptr_t stack_pointer, bool is_current),                  \
         (stack_pointer, is_current))                                                                 \
    CALL(size_t, gh_unwind_innermost,                                                                 \
         (struct gh_registers * at, uintptr_t caller, uint64_t *frames, size_t capacity),             \
         (at, caller, frames, capacity))

struct gh_host {
    struct gh_root *root;
    const struct gh_options *options; /* loaded by gh_start_now */
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration
#define GH_HOST_FIELD(type, name, parameters, arguments) type(*name) parameters;
    GH_HOST_CALLS(GH_HOST_FIELD, GH_HOST_FIELD)
#undef GH_HOST_FIELD
};

struct gh_guest {
    const char *version; /* GH_VERSION */
    uint64_t stamp;      /* GH_HOST_STAMP */
    void (*print_report)(void);
};

/* Tells apart builds from between two releases. */
#define GH_HOST_STAMP                                                                           \
    GH_STAMP_STEP(GH_LAYOUT_STAMP, GH_STAMP_OF(sizeof(struct gh_host), sizeof(struct gh_guest), \
                                               sizeof(struct gh_options), sizeof(struct gh_block)))

/* Gives NULL to a guest of another version, and the host's own in `*version`. It reads no options. */
GH_EXPORT const struct gh_host *__glassheap_attach(const struct gh_guest *guest, const char **version);

/* In the host. */
bool gh_has_guest(void);
/* Prints the guest's report to the log, as __esan_report does. Nothing in a plain program. */
void gh_print_guest_report(void);

#endif
