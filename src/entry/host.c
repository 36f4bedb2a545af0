/* The allocator's side of an instrumented program, and EfficiencySanitizer's functions, which a plain program
 * may call too. */
#define GLASSHEAP_BUILDING
#include "entry/host.h"

#include "base/sys.h"
#include "base/text.h"
#include "entry/start.h"
#include "heap/block.h"
#include "heap/pages/page_map.h"

#include <sanitizer/esan_interface.h>

static const struct gh_guest *attached;

/* The block may be gone, and its unit changing hands, so no pointer in it is followed. */
bool gh_long_block_holds(uintptr_t start, uintptr_t address, struct gh_block *block) {
    struct gh_unit *unit = gh_unit_at(start);
    uint8_t kind = GH_ACQUIRE(unit->kind);
    return (kind == GH_UNIT_RUN || kind == GH_UNIT_LARGE) &&
           gh_state_is_live(gh_describe_whole(unit, block)) && address - block->address < block->size_bytes &&
           GH_ACQUIRE(unit->kind) == kind;
}

const struct gh_host *__glassheap_attach(const struct gh_guest *guest, const char **version) {
#define OFFER(type, name, parameters, arguments) name,
    static const struct gh_host host = {&gh_root, &gh_options, GH_HOST_CALLS(OFFER, OFFER)};
    *version = GH_VERSION;
    if (!gh_text_is(gh_text_of(guest->version), GH_VERSION) || guest->stamp != GH_HOST_STAMP)
        return NULL;
    GH_PUBLISH(attached, guest);
    return &host;
}

bool gh_has_guest(void) {
    return GH_LOAD(attached) != NULL;
}

void gh_print_guest_report(void) {
    if (GH_ACQUIRE(gh_root.access))
        attached->print_report();
}

void __esan_report(void) {
    gh_start();
    gh_print_guest_report();
}

unsigned int __esan_get_sample_count(void) {
    const struct gh_access_books *books = GH_ACQUIRE(gh_root.access);
    return books ? (unsigned)GH_ACQUIRE(books->samples) : 0;
}

/* The lowest priority runs last, which matters when the library is linked statically. */
__attribute__((destructor(101))) static void report_at_exit(void) {
    gh_print_guest_report();
}
