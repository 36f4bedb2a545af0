#include "cli/probes/graph/stacks.h"

#include "base/search.h"
#include "base/sys.h"
#include "cli/common/memory.h"
#include "cli/symbols/missing.h"

#include <sys/user.h>
#include <ucontext.h>

enum { WORD = sizeof(uint64_t), SMALLEST_STACK_BYTES = 2048, TOP_BYTES = 8192 };
enum { MOST_KEPT_BYTES = 256 << 10, ALL_KEPT_BYTES = 16 << 20 };

/* glibc and musl keep the start and the length of a thread's stack side by side, in a record at its top. */
static struct gh_range bounds_in_record(struct gh_still *still, uint64_t record) {
    uint64_t words[GH_THREAD_BLOCK_BYTES / WORD];
#if defined(__x86_64__)
    uint64_t start = record;
#else
    uint64_t start = record - sizeof words;
#endif
    if (record % WORD != 0 || record < sizeof words || record >> GH_USER_ADDRESS_BITS)
        return (struct gh_range){0};
    gh_still_read(still, (struct gh_range){start, start + sizeof words}, words);
    for (size_t i = 0; i + 1 < GH_COUNT_OF(words); i++)
        if (words[i] != 0 && words[i] % WORD == 0 && words[i] < record - SMALLEST_STACK_BYTES &&
            words[i + 1] <= UINT32_MAX && words[i] + words[i + 1] > record &&
            words[i] + words[i + 1] - record <= (uint64_t)TOP_BYTES * 16)
            return (struct gh_range){words[i], gh_align_down(words[i] + words[i + 1], WORD)};
    return (struct gh_range){0};
}

bool gh_is_in_call_of_libc(const struct gh_still *still, const struct gh_core_thread *thread) {
#if defined(__x86_64__)
    size_t call = offsetof(struct user_regs_struct, orig_rax) / WORD;
    const struct gh_mapping *code = gh_mapping_at(still->mappings, thread->program_counter);
    bool is_in_call = thread->word_count > call && (int64_t)thread->words[call] >= 0;
    return is_in_call && code && gh_is_libc(gh_mapping_path(still->mappings, code));
#else
    (void)still, (void)thread;
    return false;
#endif
}

static void add_living(struct gh_stacks *stacks, struct gh_still *still, const struct gh_core_thread *thread,
                       struct gh_range range) {
    if (range.start >= range.end)
        return;
    struct gh_thread_stack *stack = GH_APPEND(stacks->items, stacks->count, stacks->capacity);
    *stack = (struct gh_thread_stack){.range = range, .live_start = range.start, .thread = thread};
    uint64_t pointer = thread->stack_pointer;
    if (pointer < range.start || pointer >= range.end || pointer % WORD != 0)
        return;
    stack->live_start = GH_MAX(
        range.start, gh_minus_or_zero(pointer, gh_is_in_call_of_libc(still, thread) ? 0 : GH_RED_ZONE_BYTES));
    if (thread->live_stack > pointer && thread->live_stack < range.end)
        stack->live_start = thread->live_stack;
    uint64_t share = GH_MIN((size_t)MOST_KEPT_BYTES, ALL_KEPT_BYTES / still->thread_count);
    stack->word_count = GH_MIN(range.end - pointer, share) / WORD;
    stack->words = xmalloc(stack->word_count * WORD + 1);
    gh_still_read(still, (struct gh_range){pointer, pointer + stack->word_count * WORD}, stack->words);
}

/* A living thread comes before an ended one with the same stack. */
static int by_end(const void *left, const void *right) {
    const struct gh_thread_stack *a = left, *b = right;
    if (a->range.end != b->range.end)
        return a->range.end < b->range.end ? -1 : 1;
    return (b->thread != NULL) - (a->thread != NULL);
}

static void settle(struct gh_stacks *stacks) {
    size_t kept = 0;
    if (stacks->count > 0)
        qsort(stacks->items, stacks->count, sizeof *stacks->items, by_end);
    for (size_t i = 0; i < stacks->count; i++) {
        struct gh_thread_stack *stack = &stacks->items[i];
        if (kept > 0 && stack->range.start < stacks->items[kept - 1].range.end) {
            stacks->items[kept - 1].is_in_doubt |= stack->thread != NULL;
            free(stack->words);
        } else {
            stacks->items[kept++] = *stack;
        }
    }
    stacks->count = kept;
}

void gh_stacks_find(struct gh_stacks *stacks, struct gh_still *still, int pid) {
    enum { POINTER_GUARD_AT = 0x30 };
    const struct gh_mapping *list = still->mappings->list.data;
    struct gh_range first = {0};
    stacks->mappings = still->mappings;
    for (size_t i = 0; i < gh_mappings_count(still->mappings); i++)
        if (list[i].kind == GH_MAPPING_FIRST_STACK)
            first = (struct gh_range){list[i].start, list[i].end};
    if (still->thread_count > 0)
        gh_source_read(&still->source, still->threads[0].thread_pointer + POINTER_GUARD_AT,
                       &stacks->pointer_guard, sizeof stacks->pointer_guard);
    for (size_t i = 0; i < still->thread_count; i++) {
        const struct gh_core_thread *thread = &still->threads[i];
        struct gh_range range = bounds_in_record(still, thread->thread_pointer);
        add_living(stacks, still, thread, range.end == 0 && thread->id == pid ? first : range);
    }
    settle(stacks);
}

/* A record points to itself. It need not lie at the end of a mapping: before Linux 6.7, a stack merges with
 * the mapping above it. */
void gh_stacks_notice_records(struct gh_stacks *stacks, uint64_t address, const uint64_t *words,
                              size_t count) {
    enum { ALIGNMENT = 64 };
    for (size_t i = (0 - address) % ALIGNMENT / WORD; i + 2 < count; i += ALIGNMENT / WORD)
        if (words[i] == address + i * WORD && words[i + 2] == words[i] && words[i + 1] != words[i])
            *GH_APPEND(stacks->records, stacks->record_count, stacks->record_capacity) = words[i];
}

/* A guard is a mapping, which gcore marks as readable; or from glibc 2.42 a marker, which cannot be read. */
static bool starts_with_guard(const struct gh_still *still, const struct gh_mapping *mapping,
                              uint64_t start) {
    uint64_t word;
    if (start >= mapping->start)
        return !still->core && !gh_source_read(&still->source, start, &word, sizeof word);
    const struct gh_mapping *guard = gh_mapping_at(still->mappings, mapping->start - 1);
    return guard && !guard->writable;
}

/* glibc keeps the stack of a thread that has ended for the next one. Its record stays live. */
static void add_ended(struct gh_stacks *stacks, struct gh_still *still, uint64_t record, bool is_forked) {
    const struct gh_mapping *mapping = gh_mapping_at(still->mappings, record);
    if (!mapping || mapping->kind != GH_MAPPING_ANONYMOUS || !mapping->writable)
        return;
    struct gh_range range = bounds_in_record(still, record);
    /* Memory that the program provided, and may have reused, has no guard within these bounds. */
    if (range.end > record && range.end <= mapping->end && starts_with_guard(still, mapping, range.start))
        *GH_APPEND(stacks->items, stacks->count, stacks->capacity) =
            (struct gh_thread_stack){.range = {GH_MAX(mapping->start, range.start), range.end},
                                     .live_start = record,
                                     .is_in_doubt = is_forked};
}

void gh_stacks_add_ended(struct gh_stacks *stacks, struct gh_still *still, bool is_forked) {
    for (size_t i = 0; i < stacks->record_count && !(still->core && still->core->lacks_threads); i++)
        add_ended(stacks, still, stacks->records[i], is_forked);
    settle(stacks);
    /* A thread may run on memory within another's stack. */
    for (size_t i = 0; i < still->thread_count; i++) {
        uint64_t pointer = still->threads[i].stack_pointer;
        struct gh_thread_stack *stack = gh_stack_from(stacks, pointer);
        if (stack && stack->range.start <= pointer && stack->thread != &still->threads[i])
            stack->is_in_doubt = true;
    }
}

struct gh_thread_stack *gh_stack_from(const struct gh_stacks *stacks, uint64_t address) {
    size_t rank = GH_RANK(stacks->items, stacks->count, range.end, address);
    return rank < stacks->count ? &stacks->items[rank] : NULL;
}

#if defined(__x86_64__)
/* libc's own contexts catch errors, and are never those of a coroutine. */
static void notice_context(struct gh_stacks *stacks, uint64_t stack_pointer, uint64_t program_counter) {
    struct gh_thread_stack *stack = gh_stack_from(stacks, stack_pointer);
    if (!stack || stack_pointer < stack->range.start || stack_pointer >= stack->live_start)
        return;
    const struct gh_mapping *code = gh_mapping_at(stacks->mappings, program_counter);
    stack->is_in_doubt |= code && code->executable && !gh_is_libc(gh_mapping_path(stacks->mappings, code));
}

static uint64_t unmangled(uint64_t word, uint64_t guard) {
    return (word >> 17 | word << 47) ^ guard;
}

/* Some coroutines carve their stacks from that of their thread, below its frames. A jmp_buf has the stack
 * pointer and the program counter side by side, and a ucontext_t points to its own floating-point state. */
void gh_stacks_notice_contexts(struct gh_stacks *stacks, uint64_t address, const uint64_t *words,
                               size_t count) {
    const size_t state = offsetof(ucontext_t, uc_mcontext.fpregs),
                 general = offsetof(ucontext_t, uc_mcontext.gregs);
    const size_t back = (state - general) / WORD;
    if (stacks->count == 0)
        return;
    uint64_t low = stacks->items[0].range.start, bytes = stacks->items[stacks->count - 1].range.end - low;
    uint64_t guard = stacks->pointer_guard, own_state = address + offsetof(ucontext_t, __fpregs_mem) - state;
    for (size_t i = 0; i + 1 < count; i++) {
        if (GH_UNLIKELY(unmangled(words[i], guard) - low < bytes))
            notice_context(stacks, unmangled(words[i], guard), unmangled(words[i + 1], guard));
        if (GH_UNLIKELY(words[i] == own_state + i * WORD) && i >= back)
            notice_context(stacks, words[i - back + REG_RSP], words[i - back + REG_RIP]);
    }
}
#else
/* No living thread's stack is found to be dead here. */
void gh_stacks_notice_contexts(struct gh_stacks *stacks, uint64_t address, const uint64_t *words,
                               size_t count) {
    (void)stacks, (void)address, (void)words, (void)count;
}
#endif

void gh_stacks_free(struct gh_stacks *stacks) {
    for (size_t i = 0; i < stacks->count; i++)
        free(stacks->items[i].words);
    free(stacks->items);
    free(stacks->records);
}
