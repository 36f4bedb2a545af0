#include "entry/freeze.h"

#include "entry/start.h"
#include "heap/common/mode.h"
#include "heap/heap.h"
#include "profile/profile.h"

/* These belong to the thread that holds the locks. */
static unsigned freezes;
static unsigned disables;

void gh_freeze(void) {
    if (!gh_holds_all_locks) {
        gh_profile_lock_all();
        gh_heap_lock_all();
        gh_holds_all_locks = true;
    }
    freezes++;
}

void gh_thaw(void) {
    if (--freezes > 0)
        return;
    gh_holds_all_locks = false;
    gh_heap_unlock_all();
    gh_profile_unlock_all();
}

GH_EXPORT void malloc_disable(void) {
    gh_start();
    gh_freeze();
    if (disables++ == 0)
        gh_mode_set_paused(true);
}

GH_EXPORT void malloc_enable(void) {
    if (!gh_holds_all_locks || disables == 0)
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
    gh_freeze();
    gh_heap_iterate(start, bytes > UINTPTR_MAX - start ? UINTPTR_MAX : start + bytes, call_back, &callback);
    gh_thaw();
    return 0;
}
