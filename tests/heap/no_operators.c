/* These tests leave C++'s operators out, and their heap stands beside libc's. */
#include "entry/allocate.h"
#include "entry/neighbours.h"
#include "entry/recorder.h"
#include "entry/watchpoints.h"

struct gh_allocator_ahead gh_ahead;
struct gh_displaced_allocator gh_displaced;

void gh_meet_neighbours(void) {}

bool gh_operators_are_bypassed(void) {
    return false;
}

bool gh_operators_are_replaced(void) {
    return false;
}

bool gh_tell_recorders_of_misuse(void) {
    return false;
}

void gh_watchpoints_offer(const struct gh_guarded *record, const void *caller) {
    (void)record;
    (void)caller;
}

void gh_watchpoints_leave(uintptr_t address) {
    (void)address;
}
