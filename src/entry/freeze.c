#include "entry/freeze.h"

#include "entry/start.h"
#include "heap/common/mode.h"
#include "heap/heap.h"
#include "profile/profile.h"

/* These belong to the thread whose turn it is. Each malloc_disable is also a freeze. */
static unsigned freezes;
static unsigned disables;

void gh_freeze(void) {
    if (!gh_holds_all_locks || !gh_begin_turn_as_holder()) {
        gh_profile_lock_all();
        gh_heap_lock_all();
        gh_begin_turn();
        gh_set_holder(true);
    }
    freezes++;
}

void gh_thaw(void) {
    bool is_last = --freezes == 0;
    if (is_last)
        gh_set_holder(false);
    gh_end_turn();
    if (is_last) {
        gh_heap_unlock_all();
        gh_profile_unlock_all();
    }
}

GH_EXPORT void malloc_disable(void) {
    gh_start();
    gh_freeze();
    if (disables++ == 0)
        gh_mode_set_paused(true);
    gh_end_turn();
}

/* Begins a turn if some thread has called malloc_disable. */
static bool join_disabled_heap(void) {
    gh_begin_turn();
    if (disables > 0)
        return true;
    gh_end_turn();
    return false;
}

GH_EXPORT void malloc_enable(void) {
    if (!join_disabled_heap())
        return;
    if (--disables == 0)
        gh_mode_set_paused(false);
    gh_thaw();
}

struct callback {
    void (*function)(uintptr_t address, size_t size_bytes, void *argument);
    void *argument;
};

static void call_back(const struct gh_block *block, void *context) {
    const struct callback *callback = context;
    callback->function(block->address, block->size_bytes, callback->argument);
}

GH_EXPORT int malloc_iterate(uintptr_t start, size_t bytes, void (*function)(uintptr_t, size_t, void *),
                             void *argument) {
    struct callback callback = {function, argument};
    gh_start();
    if (join_disabled_heap())
        freezes++;
    else
        gh_freeze();
    gh_heap_iterate(start, bytes > UINTPTR_MAX - start ? UINTPTR_MAX : start + bytes, call_back, &callback);
    gh_thaw();
    return 0;
}
