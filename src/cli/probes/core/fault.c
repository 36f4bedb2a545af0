/* The fault of a guarded block that the library could not report, as when the thread had blocked the signal.
 * The core has the address and the instruction, and the block's record has its two stacks. */
#include "cli/probes/core/state.h"

#include "base/sys.h"
#include "inspect/heap_reader.h"

#include <inttypes.h>
#include <stdio.h>

enum { RECORDS_PER_READ = 256 };

static bool find_nearest(const struct gh_source *source, const struct gh_guarded_books *books,
                         uint64_t address, struct gh_guarded *nearest) {
    const struct gh_guarded_range *table = &books->areas[GH_AREA_RECORDS];
    struct gh_guarded records[RECORDS_PER_READ];
    uint64_t total = GH_MIN(books->count, table->bytes / sizeof *records), least = GH_GUARDED_REACH;
    for (uint64_t first = 0; first < total; first += RECORDS_PER_READ) {
        size_t count = GH_MIN(total - first, (uint64_t)RECORDS_PER_READ);
        if (!gh_source_read(source, table->start + first * sizeof *records, records, count * sizeof *records))
            return false;
        for (size_t i = 0; i < count; i++) {
            uint64_t distance = gh_guarded_distance(&records[i], records[i].state, address);
            if (distance < least) {
                *nearest = records[i];
                least = distance;
            }
        }
    }
    return least < GH_GUARDED_REACH;
}

static bool find_block(const struct gh_core *core, struct gh_guarded *block) {
    struct gh_guarded_books books;
    if (!gh_read_guarded_books(&core->source, core->facts.root_address, &books))
        return false;
    bool is_among_blocks = false;
    for (size_t area = 0; area < GH_AREA_RECORDS; area++)
        is_among_blocks |= core->fault_address - books.areas[area].start < books.areas[area].bytes;
    if (!is_among_blocks || !find_nearest(&core->source, &books, core->fault_address, block))
        return false;
    /* The program itself may have unmapped a live block's pages. */
    return !gh_state_is_live(block->state) || block->size_bytes == 0 ||
           core->fault_address < gh_align_down(block->address, gh_page_bytes()) ||
           core->fault_address >= gh_align_up(block->address + block->size_bytes, gh_page_bytes());
}

static void copy_site(struct gh_crash *crash, enum gh_crash_stack which, const struct gh_snapshot *snapshot,
                      uint32_t site) {
    uint64_t frames[GH_MAX_FRAMES];
    size_t depth = gh_snapshot_frames(snapshot, site, frames);
    crash->frame_counts[which] = (uint32_t)GH_MIN(depth, (size_t)GH_MISUSE_FRAMES);
    memcpy(crash->frames[which], frames, crash->frame_counts[which] * sizeof *frames);
}

/* Of the modules that have been at that address, the last. */
static uint64_t frame_at(const struct gh_profile_snapshot *profile, uint64_t instruction) {
    uint64_t number = profile->module_count;
    while (number > 0 && (instruction < profile->modules[number - 1].start ||
                          instruction >= profile->modules[number - 1].end))
        number--;
    return number << GH_FRAME_ADDRESS_BITS | gh_frame_address(instruction + 1);
}

void gh_core_explain_fault(struct gh_core *core, struct gh_snapshot *snapshot) {
    struct gh_guarded block = {0};
    if (snapshot->crash || snapshot->books || snapshot->depth < GH_DEPTH_SITES || !core->fault_address ||
        core->facts.thread_count == 0 || !find_block(core, &block))
        return;
    bool is_live = gh_state_is_live(block.state);
    struct gh_crash *crash = &core->crash;
    *crash = (struct gh_crash){.how = "access",
                               .advice = "The library's handler did not get the signal, so only the "
                                         "instruction of the access is known, and not its callers.",
                               .address = core->fault_address,
                               .thread = (uint32_t)core->facts.threads[0].id};
    const char *kind = !is_live                         ? "use_after_free"
                       : crash->address < block.address ? "underflow"
                                                        : "overflow";
    snprintf(crash->kind, sizeof crash->kind, "%s", kind);
    snprintf(crash->what, sizeof crash->what,
             "%s%s at offset %" PRId64 " of %#" PRIxPTR " (a %" PRIu64 "-byte block)",
             is_live ? "heap " : "use after free", is_live ? kind : "",
             (int64_t)(crash->address - block.address), block.address, block.size_bytes);
    for (unsigned role = 0; role < GH_MISUSE_ROLES; role++)
        crash->blocks[role] = (struct gh_crash_block){.address = GH_UNMEASURED, .size_bytes = GH_UNMEASURED};
    crash->blocks[GH_VICTIM] = (struct gh_crash_block){block.address, block.size_bytes, is_live, false};
    crash->frames[GH_CRASH_ACCESS][0] = frame_at(&snapshot->profile, core->facts.threads[0].program_counter);
    crash->frame_counts[GH_CRASH_ACCESS] = 1;
    copy_site(crash, GH_CRASH_FREED, snapshot, is_live ? 0 : block.freed_site);
    copy_site(crash, GH_CRASH_ALLOCATED, snapshot, block.allocated_site);
    snapshot->crash = crash;
}
