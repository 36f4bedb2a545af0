/* A misuse record as text. Frames are offsets in files, and the files' build ids follow, so that they can be
 * named on another machine. */
#include "entry/misuse.h"

#include "base/options.h"
#include "entry/recorder.h"
#include "profile/modules.h"
#include "profile/profile.h"

#include <unistd.h>

enum { MOST_FILES = 16 };

struct text {
    struct gh_printer printer;
    size_t file_count;
    uintptr_t files[MOST_FILES]; /* where each starts */
};

static void note_file(struct text *text, uintptr_t address) {
    struct gh_loaded_module module;
    if (text->file_count == MOST_FILES || !gh_module_at(address - 1, &module))
        return;
    for (size_t i = 0; i < text->file_count; i++)
        if (text->files[i] == module.start)
            return;
    text->files[text->file_count++] = module.start;
}

static void print_frames(struct text *text, const struct gh_misuse_stack *stack, size_t first_number) {
    for (size_t i = 0; i < stack->depth; i++) {
        uint64_t frame = stack->frames[i];
        gh_print(&text->printer, "  #%zu ", first_number + i);
        gh_profile_print_frame(&text->printer, gh_frame_is_python(frame) ? frame : gh_frame_address(frame));
        gh_print(&text->printer, "\n");
        if (!gh_frame_is_python(frame))
            note_file(text, gh_frame_address(frame));
    }
}

static void print_event(struct text *text, const char *event, const struct gh_misuse_stack *stack) {
    if (stack->depth == 0)
        return;
    if (stack->thread)
        gh_print(&text->printer, "%s in thread %u at:\n", event, stack->thread);
    else
        gh_print(&text->printer, "%s at:\n", event);
    print_frames(text, stack, 1);
}

static void print_other(struct text *text, const char *role, const struct gh_misuse_block *block) {
    if (!block->address)
        return;
    gh_print(&text->printer, "%s %p (a %s%lu-byte %s%s).\n", role, (void *)block->address,
             block->is_live ? "" : "free ", block->size_bytes, block->is_slot_size ? "slot" : "block",
             block->is_damaged ? " with a changed canary" : "");
    print_event(text, "That was allocated", &block->allocated);
}

static void print_stacks(struct text *text, const struct gh_misuse_record *record) {
    const struct gh_misuse_block *blocks = record->blocks, *victim = &blocks[GH_VICTIM];
    struct gh_printer *printer = &text->printer;
    if (record->call[0])
        gh_print(printer, "  #0 %s\n", record->call);
    gh_flush(printer);
    print_frames(text, &record->access, record->call[0] ? 1 : 0);
    print_event(text, "The block was freed", &record->freed);
    print_event(text, "The block was allocated", &victim->allocated);
    print_other(text, "The overflow probably began in", &blocks[GH_CULPRIT]);
    if (blocks[GH_BEFORE].address != blocks[GH_CULPRIT].address)
        print_other(text, "Before it is", &blocks[GH_BEFORE]);
    print_other(text, "After it is", &blocks[GH_AFTER]);
    gh_print(printer, "%s\n", record->advice);
}

void gh_misuse_tell(const struct gh_misuse_record *record) {
    const struct gh_misuse_block *victim = &record->blocks[GH_VICTIM];
    struct text text;
    struct gh_printer *printer = &text.printer;
    text.file_count = 0;
    gh_printer_to_log(printer);
    gh_print(printer, "glassheap: %s in thread %u\n", record->summary, record->access.thread);
    gh_flush(printer);
    /* A recorder reads only the first record, and gives its stacks with names. */
    bool is_named = record == &gh_misuse_record && gh_tell_recorders_of_misuse();
    if (!is_named || printer->descriptor != STDERR_FILENO)
        print_stacks(&text, record);
    if (victim->is_live && victim->allocated.depth == 0)
        gh_print(printer,
                 "Run with GLASSHEAP_OPTIONS=sample_bytes=1 to see where the block was allocated.\n");
    if (victim->address && !victim->is_guarded && !gh_guards_all() &&
        (record->how == GH_ACCESS_DISCOVERY || !victim->is_live))
        gh_print(printer, "`glassheap run --guard all` shows the access, the free and the allocation.\n");
    for (size_t i = 0; i < text.file_count; i++)
        if (gh_profile_print_build_id(printer, "Build id: ", text.files[i] + 1))
            gh_print(printer, "\n");
    gh_printer_close(printer);
}
