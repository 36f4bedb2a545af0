#include "entry/misuse.h"

#include "base/print.h"
#include "base/sys.h"
#include "heap/cache/history.h"
#include "heap/pages/guarded.h"
#include "profile/depot.h"
#include "profile/profile.h"
#include "profile/readable.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DESCRIPTION_BYTES = 48, MOST_SLOTS_BACK = 256, NAP_MS = 10, MOST_NAPS = 3000 };

struct gh_misuse_record gh_misuse_record;

/* Of a misuse after the first: a handler of the program's may let it go on. */
static struct gh_misuse_record later_record;
static uint32_t reporter; /* a thread */

/* ---- The record ---- */

static struct gh_misuse_record *begin(enum gh_misuse_access how, uintptr_t address) {
    uint32_t thread = GH_MAX(gh_libc_thread_id(), 1U), other = 0;
    for (int naps = 0;
         !__atomic_compare_exchange_n(&reporter, &other, thread, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED) &&
         other != thread && naps < MOST_NAPS;
         naps++, other = 0)
        GH_SYSCALL(SYS_futex, &reporter, FUTEX_WAIT_PRIVATE, other,
                   &(struct timespec){.tv_nsec = NAP_MS * 1000000L});
    struct gh_misuse_record *record = GH_LOAD(gh_misuse_record.kind) ? &later_record : &gh_misuse_record;
    memset(record, 0, sizeof *record);
    record->how = how;
    record->address = address;
    record->access.thread = thread;
    return record;
}

GH_PRINTF(4, 0)
static void finish(struct gh_misuse_record *record, enum gh_misuse_kind kind, const char *advice,
                   const char *format, va_list arguments) {
    gh_vformat(record->summary, sizeof record->summary, format, arguments);
    gh_format(record->advice, sizeof record->advice, "%s", advice);
    GH_PUBLISH(record->kind, kind);
    gh_misuse_tell(record);
    GH_PUBLISH(reporter, 0);
}

void gh_misuse_restart_in_child(void) {
    if (reporter || gh_misuse_record.kind)
        reporter = gh_misuse_record.kind = 0;
}

static void set_stack(struct gh_misuse_stack *stack, uint32_t site) {
    stack->site = site;
    stack->depth = site ? gh_depot_get(site, stack->frames, GH_MISUSE_FRAMES) : 0;
}

/* Reading a neighbour must not fault: the program may have protected it. */
static bool is_damaged(const struct gh_block *block) {
    return block->family && block->size_bytes && gh_is_readable(block->address) &&
           gh_is_readable(block->address + block->size_bytes - 1) &&
           (!gh_block_is_slot(block) || gh_is_readable(block->address + block->room_bytes - 1)) &&
           !gh_heap_canary_is_intact(block);
}

static void set_block(struct gh_misuse_block *facts, const struct gh_block *block) {
    const struct gh_guarded *guarded = gh_guarded_record(block);
    facts->address = block->address;
    facts->is_live = block->family != 0;
    facts->is_guarded = guarded != NULL;
    /* A freed slot no longer has a requested size. */
    facts->is_slot_size = !guarded && !block->family && !block->size_bytes;
    facts->size_bytes = facts->is_slot_size ? block->room_bytes : block->size_bytes;
    facts->is_damaged = is_damaged(block);
    facts->allocated.thread = guarded ? guarded->allocated_thread : 0;
    set_stack(&facts->allocated, guarded          ? guarded->allocated_site
                                 : block->sampled ? gh_profile_site_of((void *)block->address)
                                                  : 0);
}

/* An overflow that reached the victim changed every canary on its way, and began in the first of those
 * blocks. */
static void set_neighbours(struct gh_misuse_record *record, const struct gh_block *victim) {
    struct gh_block other;
    if (gh_heap_neighbour(victim, -1, &other))
        set_block(&record->blocks[GH_BEFORE], &other);
    if (gh_heap_neighbour(victim, 1, &other))
        set_block(&record->blocks[GH_AFTER], &other);
    ptrdiff_t first = 0;
    for (ptrdiff_t back = -1; back >= -MOST_SLOTS_BACK && gh_heap_neighbour(victim, back, &other); back--) {
        if (other.family && !is_damaged(&other))
            break;
        first = other.family ? back : first;
    }
    if (first && gh_heap_neighbour(victim, first, &other))
        set_block(&record->blocks[GH_CULPRIT], &other);
}

static void set_caller(struct gh_misuse_stack *stack, struct gh_past_call call) {
    if (stack->depth || !call.caller)
        return;
    set_stack(stack, gh_profile_site_at((struct gh_registers){.pc = call.caller}, false));
    if (stack->depth == 0)
        stack->frames[stack->depth++] = call.caller;
}

/* `block` is NULL if there is none. */
static void set_victim(struct gh_misuse_record *record, const struct gh_block *block) {
    if (!block || !block->address)
        return;
    set_block(&record->blocks[GH_VICTIM], block);
    const struct gh_guarded *guarded = gh_guarded_record(block);
    if (guarded && !block->family) {
        record->freed.thread = guarded->freed_thread;
        set_stack(&record->freed, guarded->freed_site);
    } else if (!guarded) {
        struct gh_past_call allocated, freed;
        gh_history_find(block->address, block->family != 0, &allocated, &freed);
        set_caller(&record->blocks[GH_VICTIM].allocated, allocated);
        set_caller(&record->freed, freed);
    }
    if (record->how != GH_ACCESS_CALL)
        set_neighbours(record, block);
}

static const char *describe(const struct gh_block *block, char text[DESCRIPTION_BYTES]) {
    if (block->family || block->size_bytes || gh_guarded_record(block))
        gh_format(text, DESCRIPTION_BYTES, "a %zu-byte block", block->size_bytes);
    else
        gh_format(text, DESCRIPTION_BYTES, "a %zu-byte slot", block->room_bytes);
    return text;
}

/* ---- In a call ---- */

struct finding {
    enum gh_misuse_kind kind;
    enum gh_misuse_access how;
    uintptr_t address;
    const struct gh_block *block;
};

static struct finding faulty_call(enum gh_misuse_kind kind, const struct gh_block *block) {
    return (struct finding){kind, GH_ACCESS_CALL, block->address, block};
}

GH_PRINTF(4, 5)
_Noreturn static void report(struct gh_call call, struct finding finding, const char *advice,
                             const char *format, ...) {
    struct gh_misuse_record *record = begin(finding.how, finding.address);
    gh_format(record->call, sizeof record->call, "%s", call.name);
    if (call.caller)
        set_stack(&record->access, gh_profile_site(call.caller));
    if (call.caller && record->access.depth == 0)
        record->access.depth = gh_unwind(record->access.frames, GH_MISUSE_FRAMES, call.caller);
    set_victim(record, finding.block);
    va_list arguments;
    va_start(arguments, format);
    finish(record, finding.kind, advice, format, arguments);
    va_end(arguments);
    abort();
}

_Noreturn static void report_damage(struct gh_call call, const struct gh_block *block, const char *what) {
    const struct gh_guarded *guarded = gh_guarded_record(block);
    uintptr_t address = guarded ? gh_guarded_damage(guarded) : block->address + block->size_bytes;
    if (address < block->address)
        report(call, (struct finding){GH_MISUSE_UNDERFLOW, GH_ACCESS_DISCOVERY, address, block},
               "Something wrote before the start of the block. With GLASSHEAP_OPTIONS=guard_start=1 the "
               "write itself "
               "stops.",
               "heap underflow before the start of %p (%s)", (void *)block->address, what);
    report(call, (struct finding){GH_MISUSE_OVERFLOW, GH_ACCESS_DISCOVERY, address, block},
           "Something wrote past the end of the block, and changed its canary.",
           "heap overflow past the end of %p (%s)", (void *)block->address, what);
}

void gh_report_fault(struct gh_call call, const char *verb, enum gh_fault fault, uintptr_t address,
                     const struct gh_block *block) {
    char text[DESCRIPTION_BYTES];
    const char *what = describe(block, text);
    void *start = (void *)block->address;
    switch (fault) {
    case GH_FAULT_FREED:
        if (verb[0] == 'f')
            report(call, faulty_call(GH_MISUSE_DOUBLE_FREE, block), "The block had been freed already.",
                   "double free of %p (%s)", start, what);
        report(call, faulty_call(GH_MISUSE_DOUBLE_FREE, block),
               "The block had been freed already, so this is a double free.",
               "invalid %s of %p (%s that is free)", verb, start, what);
    case GH_FAULT_INTERIOR:
        report(call, (struct finding){GH_MISUSE_INVALID_FREE, GH_ACCESS_CALL, address, block},
               "Only the address that an allocation gave can be passed back.",
               "invalid %s of %p (%zu bytes into %s at %p)", verb, (void *)address, address - block->address,
               what, start);
    case GH_FAULT_OVERFLOW:
        report_damage(call, block, what);
    case GH_FAULT_WRITE_AFTER_FREE:
        report(call, (struct finding){GH_MISUSE_USE_AFTER_FREE, GH_ACCESS_DISCOVERY, block->address, block},
               "Something wrote to the block after it was freed; this call only found out.",
               "write after free to %p (%s)", start, what);
    default:
        report(call, (struct finding){GH_MISUSE_INVALID_FREE, GH_ACCESS_CALL, address, NULL},
               "It is on a stack, in a global, from another allocator, or long freed.",
               "invalid %s of %p (not a block of this heap)", verb, (void *)address);
    }
}

void gh_report_freed_use(struct gh_call call, const struct gh_block *block) {
    char text[DESCRIPTION_BYTES];
    report(call, faulty_call(GH_MISUSE_USE_AFTER_FREE, block), "The block had been freed already.",
           "use after free of %p (%s)", (void *)block->address, describe(block, text));
}

void gh_report_wrong_size(struct gh_call call, const struct gh_block *block, size_t size_bytes) {
    report(call, faulty_call(GH_MISUSE_WRONG_SIZE, block),
           "Often a base class lacks a virtual destructor. delete_size_mismatch=0 turns this check off.",
           "wrong size %zu in a sized delete of %p (a %zu-byte block)", size_bytes, (void *)block->address,
           block->size_bytes);
}

void gh_report_wrong_alignment(struct gh_call call, const struct gh_block *block, size_t alignment) {
    report(call, faulty_call(GH_MISUSE_WRONG_ALIGNMENT, block),
           "The block is not aligned like that. dealloc_align_mismatch=0 turns this check off.",
           "wrong alignment %zu in an aligned delete of %p (a %zu-byte block)", alignment,
           (void *)block->address, block->size_bytes);
}

void gh_report_wrong_family(struct gh_call call, const struct gh_block *block) {
    static const char *const allocators[] = {[GH_FAMILY_MALLOC] = "malloc",
                                             [GH_FAMILY_NEW] = "operator new",
                                             [GH_FAMILY_NEW_ARRAY] = "operator new[]"};
    report(call, faulty_call(GH_MISUSE_WRONG_FAMILY, block),
           "Pair malloc with free, new with delete, and new[] with delete[].",
           "mismatched %s of %p (a %zu-byte block from %s)", call.name, (void *)block->address,
           block->size_bytes, allocators[block->family]);
}

void gh_report_refusal(struct gh_call call, size_t size_bytes, const char *cause, const char *why_fatal) {
    report(call, (struct finding){.kind = GH_MISUSE_REFUSAL}, why_fatal, "%s: cannot allocate %zu bytes",
           cause, size_bytes);
}

/* ---- At an instruction ---- */

GH_PRINTF(4, 5)
static void conclude(struct gh_misuse_record *record, enum gh_misuse_kind kind, const char *advice,
                     const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    finish(record, kind, advice, format, arguments);
    va_end(arguments);
}

static void report_access(struct gh_misuse_record *record, struct gh_registers at, bool is_now,
                          const struct gh_block *block) {
    set_stack(&record->access, gh_profile_site_at(at, is_now));
    if (record->access.depth == 0)
        record->access.depth = gh_unwind_from(at, record->access.frames, GH_MISUSE_FRAMES);
    set_victim(record, block);
    char text[DESCRIPTION_BYTES];
    const char *what = describe(block, text);
    const char *verb = record->how == GH_ACCESS_READ    ? "read"
                       : record->how == GH_ACCESS_WRITE ? "write"
                                                        : "use";
    const char *advice =
        is_now ? "The first stack is that of the access itself."
               : "The first stack is that of the access itself; the program ran on for a while.";
    uintptr_t address = record->address, end = block->address + block->size_bytes;
    void *start = (void *)block->address;
    if (!start)
        conclude(record, GH_MISUSE_USE_AFTER_FREE,
                 "The block was freed long ago, or the pointer is far out of bounds.",
                 "%s after free at %p (a guarded block that is no longer known)", verb, (void *)address);
    else if (!block->family && !gh_block_is_slot(block))
        conclude(record, GH_MISUSE_USE_AFTER_FREE, advice, "%s after free at offset %ld of %p (%s)", verb,
                 (long)(address - block->address), start, what);
    else if (address < block->address)
        conclude(record, GH_MISUSE_UNDERFLOW, advice, "heap underflow: a %s at offset -%zu of %p (%s)", verb,
                 block->address - address, start, what);
    else
        conclude(record, GH_MISUSE_OVERFLOW, advice, "heap overflow: a %s %zu bytes past the end of %p (%s)",
                 verb, address - end, start, what);
}

void gh_report_access(struct gh_registers at, enum gh_misuse_access how, uintptr_t address,
                      const struct gh_block *block) {
    static uintptr_t last_fault;
    /* A fault in the middle of a report must not begin another. */
    if (GH_LOAD(reporter) == gh_libc_thread_id())
        return;
    uintptr_t fault = address ^ at.pc << 16 ^ gh_libc_thread_id();
    if (__atomic_exchange_n(&last_fault, fault, __ATOMIC_RELAXED) != fault)
        report_access(begin(how, address), at, true, block);
}

void gh_report_earlier_access(struct gh_registers at, uint32_t thread, enum gh_misuse_access how,
                              uintptr_t address, const struct gh_block *block) {
    struct gh_misuse_record *record = begin(how, address);
    record->access.thread = thread;
    report_access(record, at, false, block);
    abort();
}
