/* Tells damage from a call that is in progress.
 *
 * malloc marks a slot as live before it writes the canary, free erases the canary before it marks the slot,
 * and so on. A thread that stands still shows in its registers which block it has in hand. One that runs is
 * given time: a suspect counts only if it is still broken after every thread has got on, many times over,
 * since a thread may be caught at the same step of the same slot twice. */
#include "cli/probes/check/look.h"

#include "base/clock.h"
#include "cli/common/files.h"
#include "cli/probes/core/core.h"
#include "inspect/process.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    PASSES = 16,
    PROGRESS_NS = 1000 * 1000,
    PAUSE_US = 500,
    PATIENCE_MS = 30 * 1000,
    STOP_PATIENCE_MS = 1000
};
enum { STACK_WORDS = 256, HANDLER_STACK_BYTES = 64 << 10, ARM_LINK_REGISTER = 30 };

/* ---- A thread that stands still ---- */

/* A program that was linked with the archive counts as the library, all of it. */
static bool is_our_code(const struct gh_checker *checker, uint64_t address) {
    const struct gh_mapping *code = gh_mapping_at(checker->mappings, address);
    const struct gh_mapping *data = gh_mapping_at(checker->mappings, checker->root_address);
    return code && data && code->executable && code->inode == data->inode && code->device == data->device;
}

/* Or in memset or the clock, which it may have called. */
static bool is_in_library(const struct gh_checker *checker, const struct gh_core_thread *thread) {
    const struct gh_mapping *code = gh_mapping_at(checker->mappings, thread->program_counter);
    uint64_t caller = 0;
#if defined(__x86_64__)
    gh_source_read(checker->source, thread->stack_pointer, &caller, sizeof caller);
#else
    /* Without the registers it cannot be ruled out. */
    caller = thread->general_count > ARM_LINK_REGISTER ? thread->words[ARM_LINK_REGISTER] : 0;
    if (thread->general_count == 0)
        return true;
#endif
    return is_our_code(checker, thread->program_counter) || is_our_code(checker, caller) ||
           (code && strcmp(gh_mapping_name(checker->mappings, code), "[vdso]") == 0);
}

/* Only the library has the address of a slot's state, or of the descriptor of a run or a large block. */
static bool is_of_books(const struct gh_suspect *suspect, uint64_t word) {
    const struct gh_block_group *group = &suspect->group;
    if (group->kind == GH_GROUP_SPAN)
        return word == group->states_address + suspect->slot * sizeof(uint16_t);
    return word - group->descriptor < sizeof(struct gh_unit);
}

static bool has_in_hand(const struct gh_suspect *suspect, const struct gh_core_thread *thread,
                        const uint64_t *stack) {
    const struct gh_block_group *group = &suspect->group;
    if (group->slots == 0 || group->kind == GH_GROUP_GUARDED ||
        (group->kind == GH_GROUP_SPAN && thread->is_in_system_call))
        return false;
    for (size_t i = 0; i < thread->general_count; i++)
        if (is_of_books(suspect, thread->words[i]) ||
            (group->kind == GH_GROUP_SPAN && thread->words[i] - suspect->address < group->slot_bytes))
            return true;
    for (size_t i = 0; i < STACK_WORDS; i++)
        if (is_of_books(suspect, stack[i]))
            return true;
    return false;
}

static void drop_those_in_hand(struct gh_checker *checker, const struct gh_core_thread *thread,
                               uint64_t proven_address) {
    if (!is_in_library(checker, thread))
        return;
    uint64_t stack[STACK_WORDS] = {0};
    for (size_t words = STACK_WORDS; words > 0; words /= 2)
        if (gh_source_read(checker->source, thread->stack_pointer, stack, words * sizeof *stack))
            break;
    size_t kept = 0;
    for (size_t i = 0; i < checker->suspect_count; i++)
        if (checker->suspects[i].address == proven_address ||
            !has_in_hand(&checker->suspects[i], thread, stack))
            checker->suspects[kept++] = checker->suspects[i];
    checker->suspect_count = kept;
}

/* The registers that the kernel saved for a signal's handler, if these words look like them. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the thread keeps the pointer */
static bool read_context(uint64_t *words, struct gh_core_thread *thread) {
#if defined(__x86_64__)
    enum { USER_CODE_SEGMENT = 0x33 };
    *thread = (struct gh_core_thread){.words = words,
                                      .general_count = REG_RSP,
                                      .stack_pointer = words[REG_RSP],
                                      .program_counter = words[REG_RIP]};
    return (uint16_t)words[REG_CSGSFS] == USER_CODE_SEGMENT;
#else
    enum {
        FIRST = offsetof(mcontext_t, regs) / 8,
        COUNT = 31,
        VECTORS = offsetof(mcontext_t, __reserved) / 8
    };
    *thread = (struct gh_core_thread){.words = words + FIRST,
                                      .general_count = COUNT,
                                      .stack_pointer = words[FIRST + COUNT],
                                      .program_counter = words[FIRST + COUNT + 1]};
    return (uint32_t)words[VECTORS] == FPSIMD_MAGIC;
#endif
}

/* A garbage collector or a crash reporter keeps threads waiting in a handler, wherever they were. */
static void drop_those_interrupted(struct gh_checker *checker, uint64_t stack_pointer,
                                   uint64_t proven_address) {
    enum { CONTEXT_WORDS = 40 };
    uint64_t start = gh_align_down(stack_pointer, sizeof start);
    const struct gh_mapping *stack = gh_mapping_at(checker->mappings, start);
    if (!stack || checker->suspect_count == 0)
        return;
    uint64_t *words = xmalloc(HANDLER_STACK_BYTES);
    size_t count = GH_MIN(stack->end - start, (uint64_t)HANDLER_STACK_BYTES) / sizeof *words;
    while (count >= CONTEXT_WORDS && !gh_source_read(checker->source, start, words, count * sizeof *words))
        count /= 2;
    struct gh_core_thread thread;
    for (size_t at = 0; at + CONTEXT_WORDS <= count; at++)
        if (read_context(words + at, &thread) && gh_mapping_at(checker->mappings, thread.program_counter))
            drop_those_in_hand(checker, &thread, proven_address);
    free(words);
}

/* For a thread that is stopped or frozen already, and stays so. */
static bool read_registers(pid_t id, struct user_regs_struct *registers) {
    if (ptrace(PTRACE_SEIZE, id, NULL, NULL) != 0)
        return false;
    ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
    int status = 0;
    uint64_t until_ms = gh_now_ms() + STOP_PATIENCE_MS;
    while (waitpid(id, &status, __WALL | WNOHANG) == 0 && gh_now_ms() < until_ms)
        usleep(PAUSE_US);
    bool is_read = WIFSTOPPED(status) && ptrace(PTRACE_GETREGSET, id, (void *)NT_PRSTATUS,
                                                &(struct iovec){registers, sizeof *registers}) == 0;
    /* A signal that was on its way goes on. */
    intptr_t signal = WIFSTOPPED(status) && status >> 16 == 0 ? WSTOPSIG(status) : 0;
    ptrace(PTRACE_DETACH, id, NULL, (void *)signal);
    return is_read;
}

static bool rule_out_standing(struct gh_checker *checker, struct gh_core_thread thread,
                              uint64_t proven_address) {
    struct user_regs_struct registers;
    uint64_t words[sizeof registers / sizeof(uint64_t)];
    if (!is_in_library(checker, &thread))
        return true;
    if (!read_registers(thread.id, &registers))
        return false;
    memcpy(words, &registers, sizeof words);
    thread.words = words;
    thread.general_count = thread.word_count = GH_COUNT_OF(words);
    drop_those_in_hand(checker, &thread, proven_address);
    return true;
}

/* ---- A thread of a running process ---- */

struct watched {
    pid_t id;
    uint64_t first_ns;
};

/* Unmeasured if it has ended. Not every kernel has schedstat, and stat counts in hundredths of a second. */
static uint64_t running_ns(pid_t pid, pid_t id) {
    enum { USER_TIME_FIELD = 14 };
    char *text = gh_read_file(NULL, "/proc/%d/task/%d/schedstat", pid, id);
    uint64_t time_ns = text ? strtoull(text, NULL, 10) : 0;
    free(text);
    if (time_ns > 0)
        return time_ns;
    text = gh_read_file(NULL, "/proc/%d/task/%d/stat", pid, id);
    char *at = text ? strrchr(text, ')') : NULL;
    for (int field = 2; at && field < USER_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    time_ns = at ? strtoull(at, &at, 10) : GH_UNMEASURED;
    time_ns = at ? (time_ns + strtoull(at, NULL, 10)) * 10 * 1000 * 1000 : time_ns;
    free(text);
    return time_ns;
}

static char state_of(pid_t pid, pid_t id) {
    char *text = gh_read_file(NULL, "/proc/%d/task/%d/stat", pid, id);
    const char *name_end = text ? strrchr(text, ')') : NULL;
    char state = 'X';
    if (name_end && name_end[1])
        state = name_end[2];
    free(text);
    return state;
}

/* Only the resizing of a run or a large block makes system calls while its canary is away. */
static bool may_be_resizing(const struct gh_checker *checker, pid_t id, long call, uint64_t first_argument) {
    bool has_whole = false;
    for (size_t i = 0; i < checker->suspect_count; i++)
        has_whole |= checker->suspects[i].group.kind == GH_GROUP_RUN ||
                     checker->suspects[i].group.kind == GH_GROUP_LARGE;
    for (size_t i = 0; i < GH_HELPER_THREADS; i++)
        has_whole &= checker->root.helper_threads[i] != (uint32_t)id;
    const struct gh_range *own = gh_range_from(checker->list.own, checker->list.own_count, first_argument);
    struct gh_listed_block block;
    if (call == SYS_futex)
        return has_whole && own && own->start <= first_argument &&
               !gh_block_find(&checker->list, first_argument, &block);
    return has_whole && (call == SYS_mmap || call == SYS_munmap || call == SYS_mremap ||
                         call == SYS_mprotect || call == SYS_madvise || call == SYS_sched_yield);
}

/* The file has "running", or the system call or -1, any arguments, the stack pointer and the program counter.
 */
static bool is_ruled_out(struct gh_checker *checker, const struct watched *watched, uint64_t proven_address) {
    pid_t pid = checker->source->pid;
    char state = state_of(pid, watched->id);
    if (state == 'X' || state == 'Z' || running_ns(pid, watched->id) - watched->first_ns >= PROGRESS_NS)
        return true;
    if (state == 'R')
        return false;
    char *text = gh_read_file(NULL, "/proc/%d/task/%d/syscall", pid, watched->id), *at = text;
    if (!text)
        return state == 'S';
    long call = strtol(text, &at, 10);
    uint64_t words[8] = {0};
    size_t count = 0;
    while (at != text && *at == ' ' && count < GH_COUNT_OF(words))
        words[count++] = strtoull(at + 1, &at, 16);
    free(text);
    if (count < 2)
        return false;
    drop_those_interrupted(checker, words[count - 2], proven_address);
    if (call >= 0 && !may_be_resizing(checker, watched->id, call, words[0]))
        return true;
    struct gh_core_thread thread = {
        .id = watched->id, .stack_pointer = words[count - 2], .program_counter = words[count - 1]};
    /* Outside a system call, a sleeping thread is frozen or waits for a page. */
    if (state == 'T' || state == 't' || (state == 'S' && call < 0))
        return rule_out_standing(checker, thread, proven_address);
    return !is_in_library(checker, &thread);
}

static bool wait_for_threads(struct gh_checker *checker, uint64_t until_ms, uint64_t proven_address) {
    struct gh_lines *lines = xmalloc(sizeof *lines);
    struct gh_buffer ids = {0};
    bool is_listed = gh_process_list_threads(checker->source, lines, &ids);
    size_t count = is_listed ? GH_BUFFER_COUNT(ids, uint64_t) : 0;
    struct watched *waiting = xcalloc(count + 1, sizeof *waiting);
    for (size_t i = 0; i < count; i++) {
        pid_t id = (pid_t)((const uint64_t *)ids.data)[i];
        waiting[i] = (struct watched){id, running_ns(checker->source->pid, id)};
    }
    while (count > 0 && gh_now_ms() < until_ms) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (!is_ruled_out(checker, &waiting[i], proven_address))
                waiting[kept++] = waiting[i];
        count = kept;
        usleep(PAUSE_US);
    }
    free(waiting);
    gh_buffer_free(&ids);
    free(lines);
    return is_listed && count == 0;
}

bool gh_rule_out_threads(struct gh_checker *checker, uint64_t proven_address) {
    const struct gh_core_facts *core = gh_core_facts_of(checker->source);
    for (size_t i = 0; core && i < core->thread_count; i++) {
        drop_those_in_hand(checker, &core->threads[i], proven_address);
        drop_those_interrupted(checker, core->threads[i].stack_pointer, proven_address);
    }
    if (core)
        return !core->lacks_threads || checker->suspect_count == 0;
    uint64_t until_ms = gh_now_ms() + PATIENCE_MS;
    for (int pass = 0; pass < PASSES && checker->suspect_count > 0; pass++) {
        bool has_waited = wait_for_threads(checker, until_ms, proven_address);
        gh_look_again(checker);
        if (!has_waited)
            return checker->suspect_count == 0;
    }
    return true;
}
