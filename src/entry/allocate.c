#include "entry/allocate.h"

#include "base/options.h"
#include "entry/guarding.h"
#include "entry/neighbours.h"
#include "entry/start.h"
#include "entry/watchpoints.h"
#include "heap/pages/guarded.h"
#include "profile/profile.h"
#include "profile/temporaries.h"

static gh_observer installed_observer;

void gh_observe_allocations(gh_observer observer) {
    GH_PUBLISH(installed_observer, observer);
    gh_mode_set_observed();
}

GH_INLINE void show_to_observer(struct gh_call call, uintptr_t block, size_t size_bytes) {
    gh_observer observer = GH_ACQUIRE(installed_observer);
    if (GH_UNLIKELY(observer) && block)
        observer(block, size_bytes, call.caller);
}

static gh_departure_observer departure_observer;

void gh_observe_departures(gh_departure_observer observer) {
    GH_PUBLISH(departure_observer, observer);
}

GH_INLINE void show_departure(const struct gh_block *block) {
    gh_departure_observer observer = GH_ACQUIRE(departure_observer);
    if (GH_UNLIKELY(observer) && (block->room_bytes >= GH_UNIT_BYTES || gh_guarded_record(block)))
        observer(block->address, block->size_bytes);
}

/* Whether a block is sampled, and how. */
struct draw {
    struct gh_draw drawn;
    bool isolated;
    double chance; /* of that */
};

GH_INLINE struct draw complete_draw(struct gh_call call, struct gh_draw drawn) {
    struct draw draw = {.drawn = drawn};
    draw.isolated = drawn.charged_bytes && gh_options.cold &&
                    gh_profile_wants_isolation(drawn.charged_bytes, call.caller, &draw.chance);
    return draw;
}

GH_INLINE void *allocate_as_drawn(struct gh_call call, struct gh_request *request, struct draw draw) {
    request->sampled = draw.drawn.charged_bytes != 0;
    request->isolated = draw.isolated;
    request->ends_gap = draw.drawn.ends_gap;
    if (GH_UNLIKELY(draw.drawn.may_guard || gh_mode.strict) && !draw.isolated)
        gh_guarding_choose(request, draw.drawn.may_guard, call.caller);
    struct gh_block block;
    enum gh_fault fault = gh_heap_allocate(request, &block);
    if (GH_UNLIKELY(fault))
        gh_report_fault(call, "", fault, block.address, &block);
    if (GH_UNLIKELY(request->guard) && block.address)
        gh_guarding_after_allocation(&block, call.caller);
    if (gh_mode.strict && block.address)
        gh_history_note(block.address, false, call.caller);
    void *pointer = (void *)block.address;
    if (pointer && request->sampled) {
        gh_profile_record(pointer, request->size_bytes, draw.drawn.charged_bytes, call.caller);
        if (draw.isolated)
            gh_profile_isolate(pointer, request->size_bytes, draw.chance);
    }
    show_to_observer(call, block.address, request->size_bytes);
    return pointer;
}

void *gh_allocate(struct gh_call call, size_t size_bytes, size_t alignment, enum gh_family family,
                  bool zeroed) {
    gh_start();
    if (GH_UNLIKELY(gh_ahead.allocate) && family != GH_FAMILY_MALLOC)
        return gh_ahead.allocate(size_bytes, alignment);
    struct gh_request request = {.size_bytes = size_bytes,
                                 .alignment = GH_MAX(alignment, (size_t)GH_MIN_ALIGNMENT),
                                 .family = family,
                                 .zeroed = zeroed};
    struct gh_draw drawn = gh_heap_draw(&request, gh_flood_halvings(size_bytes));
    return allocate_as_drawn(call, &request, complete_draw(call, drawn));
}

/* Operators that are not ours may be paired with ours in any way, and ask us for other sizes. */
GH_NOINLINE static void check_other_family(struct gh_call call, const struct gh_block *block,
                                           struct gh_claim claim) {
    /* A plugin with the C++ library linked in asks malloc for one byte where new was asked for none. */
    bool is_wrong_size = gh_options.delete_size_mismatch && claim.sized &&
                         claim.size_bytes != block->size_bytes &&
                         (claim.size_bytes != 0 || block->size_bytes != 1);
    if ((!is_wrong_size && !gh_options.dealloc_type_mismatch) || gh_operators_are_replaced() ||
        gh_operators_are_bypassed())
        return;
    if (gh_options.dealloc_type_mismatch)
        gh_report_wrong_family(call, block);
    gh_report_wrong_size(call, block, claim.size_bytes);
}

GH_INLINE void check_claim(struct gh_call call, const struct gh_block *block, struct gh_claim claim) {
    if (claim.alignment && gh_options.dealloc_align_mismatch &&
        (!gh_is_power_of_two(claim.alignment) || (block->address & (claim.alignment - 1)) != 0))
        gh_report_wrong_alignment(call, block, claim.alignment);
    if (GH_UNLIKELY(claim.family != block->family))
        check_other_family(call, block, claim);
    else if (claim.sized && claim.size_bytes != block->size_bytes && gh_options.delete_size_mismatch)
        gh_report_wrong_size(call, block, claim.size_bytes);
}

/* Every pointer that is passed back goes through here, or through gh_fast_check. False for a block of the
 * displaced allocator's. */
GH_INLINE bool validate(struct gh_call call, const char *verb, void *pointer, struct gh_claim claim,
                        struct gh_block *block) {
    enum gh_fault fault = gh_heap_find((uintptr_t)pointer, block);
    if (GH_UNLIKELY(fault) && GH_ACQUIRE(gh_displaced.release) && gh_lies_elsewhere(fault, block))
        return false;
    if (!fault && GH_UNLIKELY(gh_guarded_record(block)))
        gh_watchpoints_leave(block->address);
    if (!fault && !gh_heap_canary_is_intact(block))
        fault = GH_FAULT_OVERFLOW;
    if (GH_UNLIKELY(fault))
        gh_report_fault(call, verb, fault, (uintptr_t)pointer, block);
    check_claim(call, block, claim);
    if (GH_UNLIKELY(block->sampled))
        gh_profile_forget(pointer);
    return true;
}

void gh_free_block(struct gh_call call, const char *verb, struct gh_block *block) {
    show_departure(block);
    if (GH_UNLIKELY(gh_guarded_record(block)))
        gh_guarding_before_free(block, call.caller);
    else if (gh_mode.strict)
        gh_history_note(block->address, true, call.caller);
    enum gh_fault fault = gh_heap_free(block);
    if (GH_UNLIKELY(fault))
        gh_report_fault(call, verb, fault, block->address, block);
}

void gh_finish_free(struct gh_call call) {
    struct gh_block block;
    enum gh_fault fault = gh_heap_finish_free(&block);
    if (GH_UNLIKELY(fault))
        gh_report_fault(call, "free", fault, block.address, &block);
}

void gh_deallocate_as_claimed(struct gh_call call, void *pointer, const struct gh_claim *claim) {
    if (!pointer)
        return;
    gh_start();
    struct gh_block block;
    /* Without us, delete and a sized free end in the program's free. */
    if (GH_UNLIKELY(gh_ahead.release) && (claim->family != GH_FAMILY_MALLOC || claim->sized))
        gh_ahead.release(pointer);
    else if (GH_LIKELY(validate(call, "free", pointer, *claim, &block)))
        gh_free_block(call, "free", &block);
    else
        gh_displaced.release(pointer);
}

static void *allocate_successor(struct gh_call call, size_t old_bytes, size_t size_bytes) {
    if (size_bytes < GH_HUGE_BYTES || size_bytes < old_bytes)
        return gh_allocate_somehow(call, size_bytes, 1, GH_FAMILY_MALLOC);
    struct gh_request request = {.size_bytes = size_bytes,
                                 .alignment = GH_MIN_ALIGNMENT,
                                 .family = GH_FAMILY_MALLOC,
                                 .outgrown_bytes = old_bytes};
    return allocate_as_drawn(call, &request, complete_draw(call, gh_heap_draw(&request, 0)));
}

void *gh_reallocate(struct gh_call call, void *pointer, size_t size_bytes) {
    gh_start();
    struct gh_block block;
    if (GH_UNLIKELY(
            !validate(call, "realloc", pointer, (struct gh_claim){.family = GH_FAMILY_MALLOC}, &block)))
        return gh_displaced.resize(pointer, size_bytes);
    size_t kept_bytes = GH_MIN(size_bytes, block.size_bytes);
    show_departure(&block);
    bool resized = gh_heap_resize(&block, size_bytes);
    void *moved = resized ? NULL : allocate_successor(call, block.size_bytes, size_bytes);

    /* A block that stays counts as allocated here, at the size that it has now. */
    struct draw draw =
        complete_draw(call, (struct gh_draw){.charged_bytes = moved ? 0 : gh_heap_resample(&block)});
    if (resized && draw.isolated) {
        struct gh_request request = {
            .size_bytes = size_bytes, .alignment = GH_MIN_ALIGNMENT, .family = GH_FAMILY_MALLOC};
        moved = allocate_as_drawn(call, &request, draw);
    }
    if (moved) {
        gh_heap_copy_out(&block, moved, kept_bytes);
        gh_free_block(call, "realloc", &block);
        return moved;
    }
    if (draw.drawn.charged_bytes)
        gh_profile_record((void *)block.address, block.size_bytes, draw.drawn.charged_bytes, call.caller);
    show_to_observer(call, block.address, resized ? size_bytes : block.size_bytes);
    if (!resized)
        return NULL;
    if (gh_mode.strict)
        gh_history_note(block.address, false, call.caller);
    return (void *)block.address;
}
