#include "inspect/crash_reader.h"

#include "base/print.h"

static void copy_stack(struct gh_crash *crash, enum gh_crash_stack which,
                       const struct gh_misuse_stack *stack) {
    crash->frame_counts[which] = (uint32_t)GH_MIN(stack->depth, (uint64_t)GH_MISUSE_FRAMES);
    for (size_t i = 0; i < crash->frame_counts[which]; i++)
        crash->frames[which][i] = stack->frames[i];
}

static struct gh_crash_block block_of(const struct gh_misuse_block *block) {
    if (block->address == 0)
        return (struct gh_crash_block){.address = GH_UNMEASURED, .size_bytes = GH_UNMEASURED};
    return (struct gh_crash_block){block->address, block->size_bytes, block->is_live != 0,
                                   block->is_damaged != 0};
}

const struct gh_crash *gh_crash_read(struct gh_crash_reader *reader, const struct gh_source *source,
                                     uintptr_t address) {
#define KIND_NAME(constant, name, words) [constant] = (name),
    static const char *const kinds[GH_MISUSE_KIND_COUNT] = {GH_MISUSE_KINDS(KIND_NAME)};
    static const char *const ways[] = {[GH_ACCESS_CALL] = "call",
                                       [GH_ACCESS_DISCOVERY] = GH_CRASH_BY_DISCOVERY,
                                       [GH_ACCESS_READ] = "read",
                                       [GH_ACCESS_WRITE] = "write",
                                       [GH_ACCESS_TOUCH] = "access"};
    struct gh_misuse_record *record = &reader->record;
    struct gh_crash *crash = &reader->crash;
    /* The kind is written last, so it is read first. */
    uint32_t kind = GH_MISUSE_NONE;
    if (address == 0 ||
        !gh_source_read(source, address + offsetof(struct gh_misuse_record, kind), &kind, sizeof kind) ||
        kind == GH_MISUSE_NONE || kind >= GH_MISUSE_KIND_COUNT ||
        !gh_source_read(source, address, record, sizeof *record) || record->how >= GH_COUNT_OF(ways))
        return NULL;
    gh_format(crash->kind, sizeof crash->kind, "%s", kinds[kind]);
    gh_format(crash->how, sizeof crash->how, "%s", ways[record->how]);
    gh_format(crash->call, sizeof crash->call, "%.*s", GH_MISUSE_CALL_TEXT, record->call);
    gh_format(crash->what, sizeof crash->what, "%.*s", GH_MISUSE_TEXT, record->summary);
    gh_format(crash->advice, sizeof crash->advice, "%.*s", GH_MISUSE_TEXT, record->advice);
    crash->address = record->address;
    crash->thread = record->access.thread ? record->access.thread : GH_UNMEASURED;
    copy_stack(crash, GH_CRASH_ACCESS, &record->access);
    copy_stack(crash, GH_CRASH_FREED, &record->freed);
    for (unsigned role = 0; role < GH_MISUSE_ROLES; role++) {
        crash->blocks[role] = block_of(&record->blocks[role]);
        copy_stack(crash, gh_crash_stack_of(role), &record->blocks[role].allocated);
    }
    return crash;
}
