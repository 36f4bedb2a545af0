/* Misuse of memory: the one that ended a process, and the damaged blocks that `check` finds. */
#include "cli/analysis/scans.h"
#include "cli/outputs/report/text.h"

#include <inttypes.h>

static void print_stack(FILE *out, const char *heading, const struct gh_view_site *stack) {
    if (stack->frame_count > 0)
        fprintf(out, "  %s\n", heading);
    for (size_t i = 0; i < stack->frame_count; i++) {
        const struct gh_frame *frame = stack->frames[i];
        char *place = gh_frame_place(frame);
        fprintf(out, "    #%-2zu %s%s\n", i, place, frame->inlined ? " [inlined]" : "");
        free(place);
        /* What is beyond only started the program. */
        if (frame->function && strcmp(frame->function, "main") == 0)
            break;
    }
}

static void print_neighbour(FILE *out, const struct gh_view_crash *crash, enum gh_misuse_role role,
                            const char *words) {
    const struct gh_crash_block *block = &crash->facts.blocks[role];
    const struct gh_view_site *stack = &crash->stacks[gh_crash_stack_of(role)];
    if (!gh_is_measured(block->address))
        return;
    char *line = xasprintf("%s is a %" PRIu64 "-byte %s at 0x%" PRIx64 "%s%s", words, block->size_bytes,
                           block->is_live ? "block" : "free slot", block->address,
                           block->is_damaged ? " with a changed canary" : "",
                           stack->frame_count ? ", allocated at:" : ".");
    if (stack->frame_count > 0)
        print_stack(out, line, stack);
    else
        fprintf(out, "  %s\n", line);
    free(line);
}

void gh_print_crash(FILE *out, const char *name, pid_t pid, const struct gh_view_crash *crash) {
    const struct gh_crash *facts = &crash->facts;
    char *safe_name = gh_safe_text(name), *what = gh_safe_text(facts->what),
         *call = gh_safe_text(facts->call);
    char *advice = gh_safe_text(facts->advice);
    char *heading =
        xasprintf("It was %s%s%s%s at:", strcmp(facts->how, GH_CRASH_BY_DISCOVERY) == 0 ? "found" : "stopped",
                  *call ? " in " : "", call, *call ? ", called" : "");
    fprintf(out, "%s (pid %d): %s\n", safe_name, pid, what);
    print_stack(out, heading, &crash->stacks[GH_CRASH_ACCESS]);
    print_stack(out, "The block was freed at:", &crash->stacks[GH_CRASH_FREED]);
    print_stack(out, "The block was allocated at:", &crash->stacks[GH_CRASH_ALLOCATED]);
    print_neighbour(out, crash, GH_CULPRIT, "What probably overflowed");
    if (facts->blocks[GH_BEFORE].address != facts->blocks[GH_CULPRIT].address)
        print_neighbour(out, crash, GH_BEFORE, "Before it");
    print_neighbour(out, crash, GH_AFTER, "After it");
    if (*advice)
        gh_print_wrapped(out, "  ", "%s", advice);
    free(heading);
    free(advice);
    free(call);
    free(what);
    free(safe_name);
}

void gh_tell_crash(const char *name, pid_t pid, const struct gh_crash *facts,
                   const struct gh_stack stacks[GH_CRASH_STACK_COUNT]) {
    struct gh_view_crash crash = {.facts = *facts};
    for (size_t i = 0; i < GH_CRASH_STACK_COUNT; i++)
        crash.stacks[i] = (struct gh_view_site){.frames = stacks[i].frames, .frame_count = stacks[i].count};
    /* In one write, since the program's other processes share the stream. */
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return;
    fputs("\nglassheap: ", stream);
    gh_print_crash(stream, name, pid, &crash);
    if (fclose(stream) == 0)
        fwrite(text, 1, length, stderr);
    free(text);
}

static void print_block_near(FILE *out, const struct gh_view *view, const char *words,
                             const struct gh_neighbour *block) {
    if (!gh_is_measured(block->address))
        return;
    const struct gh_view_site *site = gh_view_site(view, block->site_id);
    char *place = site ? gh_site_name(site) : NULL;
    fprintf(out, "     %s a %" PRIu64 "-byte block at 0x%" PRIx64 "%s%s\n", words, block->size_bytes,
            block->address, place ? ", allocated in " : "", place ? place : "");
    free(place);
}

static void print_damaged_block(FILE *out, const struct gh_view *view, const struct gh_damaged_block *block,
                                size_t number, bool whole_stack) {
    static const char *const headings[GH_DAMAGE_KIND_COUNT] = {
        [GH_DAMAGE_OVERFLOW] = "Heap overflow past the end of",
        [GH_DAMAGE_WRITE_AFTER_FREE] = "Write after free to",
        [GH_DAMAGE_UNDERFLOW] = "Write before the start of"};
    bool is_victim = gh_is_measured(block->culprit.address) && block->culprit.address != block->address;
    fprintf(out, "\n  %zu. %s 0x%" PRIx64 " (a %" PRIu64 "-byte %s)\n", number,
            is_victim ? "Overwritten from below:" : headings[block->kind], block->address, block->size_bytes,
            block->kind == GH_DAMAGE_WRITE_AFTER_FREE ? "free slot" : "block");
    const struct gh_view_site *site = gh_view_site(view, block->site_id);
    if (site) {
        char *place = gh_site_name(site);
        fprintf(out, "     allocated in %s\n", place);
        free(place);
        gh_print_callers(out, site, 7, whole_stack);
    }
    if (is_victim)
        print_block_near(out, view, "probably by the overflow of", &block->culprit);
    if (!is_victim || block->before.address != block->culprit.address)
        print_block_near(out, view, "before it is", &block->before);
    print_block_near(out, view, "after it is", &block->after);
}

void gh_print_damage(FILE *out, const struct gh_view *view, const struct gh_text_options *options) {
    const struct gh_damage *damage = view->snapshot->damage;
    if (view->crash) {
        gh_print_crash(out, view->process->name, view->process->pid, view->crash);
        fputc('\n', out);
    }
    char *name = gh_safe_text(view->snapshot->name);
    struct gh_words checked = gh_count_of_words(damage->checked_blocks, "block");
    if (damage->damaged_blocks == 0)
        fprintf(out, "%s (pid %d): no damage in the %s checked\n", name, view->snapshot->pid, checked.text);
    else
        fprintf(out, "%s (pid %d): %s damaged, of %s checked\n", name, view->snapshot->pid,
                gh_count_of_words(damage->damaged_blocks, "block").text, checked.text);
    free(name);
    if (damage->incomplete) {
        char *why = gh_safe_text(damage->incomplete);
        gh_print_wrapped(out, "  ", "The check is incomplete: %s.", why);
        free(why);
    }
    size_t shown = GH_MIN(damage->count, options->site_limit);
    bool lacks_site = false;
    for (size_t i = 0; i < shown; i++) {
        const struct gh_damaged_block *block = &damage->blocks[i];
        print_damaged_block(out, view, block, i + 1, options->whole_stacks);
        lacks_site |= block->kind != GH_DAMAGE_WRITE_AFTER_FREE && !gh_view_site(view, block->site_id);
    }
    if (damage->damaged_blocks > shown)
        fprintf(out, "\n  and %s more; --json lists them\n",
                gh_count_words(damage->damaged_blocks - shown).text);
    if (damage->damaged_blocks == 0)
        return;
    fputc('\n', out);
    gh_print_wrapped(out, "  ",
                     "%sTo stop at the instruction that writes: glassheap run --guard all -- COMMAND",
                     lacks_site ? "Only a sampled block has a site, and sample_bytes=1 samples all. " : "");
}
