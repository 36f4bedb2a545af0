#include "entry/watchpoints.h"

#ifdef __x86_64__

#include "base/budget.h"
#include "base/options.h"
#include "base/sys.h"
#include "entry/misuse.h"
#include "entry/start.h"
#include "entry/stream.h"
#include "heap/pages/guarded.h"
#include "profile/modules.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

enum {
    WATCHPOINTS = 4,
    PAGE_BYTES = 4096,
    RING_BYTES = 8 * PAGE_BYTES,
    STACK_BYTES = 7680,
    /* So that all fit in the ring. */
    HITS = 4,
    LAST_BYTE_HITS = 128,

    /* The general registers and the instruction pointer, in the kernel's order. */
    REGISTER_MASK = 0xff01ff,
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_PC = 8,
    REGISTERS = 17,

    SITES = 4096,
    FIRST_OF_SITE = 4,
    /* While any is set, the processor's string instructions are slow, and the kernel clears each new page
     * with one. So a watch ends after this many later blocks. */
    FIRST_WATCH_BLOCKS = 16384,
    LATER_WATCH_BLOCKS = 256,
    COST_US = 80,
    US_PER_MS = 20,
    BURST_US = 40000,
    /* An interpreter spends that on thousands of stacks that end in a few wrappers. This much more is kept
     * for the first block of each call instruction, such as a plugin's. */
    NEW_CALLERS_US = 20000,
    CALLER_BITS = 15,
};

/* Code may load a whole word or vector that only begins in a block. To tell that from a read past the end,
 * the last byte is watched too: one access hits both with the same registers. */
enum purpose { WRITE_BEFORE, ACCESS_AFTER, ACCESS_LAST, WRITE_AFTER };

struct watchpoint {
    const struct gh_guarded *record; /* NULL if it is free */
    uintptr_t block;
    const struct perf_event_mmap_page *ring;
    uint64_t serial;
    uint64_t hits_end; /* in the ring, from before our own look at the margins */
    uint64_t last_block;
    enum purpose purpose;
};

/* As PERF_SAMPLE_REGS_USER and PERF_SAMPLE_STACK_USER lay it out. ACCESS_LAST has no stack. */
struct hit {
    struct perf_event_header header;
    uint64_t abi, registers[REGISTERS];
    uint64_t stack_bytes;
    uintptr_t stack[];
};

static struct watchpoint watchpoints[WATCHPOINTS];
static bool is_allowed, has_worked;
/* The kernel gives a child neither the events nor their buffers, and wipes this. A fork handler would not do:
 * clone and _Fork run none, and another library's may free before ours. */
static struct {
    bool is_busy, has_buffers;
} *process;
static _Thread_local volatile bool is_inside; /* this thread is the busy one */
static uint32_t first_thread;
static uint64_t last_serial;
/* In blocks of the first thread, which alone uses these. */
static uint64_t blocks, next_ending = UINT64_MAX;
static uint32_t offers[SITES];
static uint64_t watched_callers[(1 << CALLER_BITS) / 64];
static struct gh_budget budget;

/* ---- Hits ---- */

static const struct hit *nth_hit(const struct watchpoint *watchpoint, size_t n) {
    uint64_t end = watchpoint ? watchpoint->hits_end : 0;
    for (uint64_t at = 0; at + sizeof(struct perf_event_header) <= end;) {
        const struct hit *hit = (const struct hit *)((const char *)watchpoint->ring + PAGE_BYTES + at);
        at += GH_MAX((size_t)hit->header.size, sizeof hit->header);
        if (hit->header.type == PERF_RECORD_SAMPLE && at <= end && hit->abi == PERF_SAMPLE_REGS_ABI_64 &&
            n-- == 0)
            return hit;
    }
    return NULL;
}

static struct watchpoint *find(uintptr_t block, enum purpose purpose) {
    for (struct watchpoint *each = watchpoints; each < watchpoints + WATCHPOINTS; each++)
        if (each->record && each->block == block && each->purpose == purpose)
            return each;
    return NULL;
}

/* The string functions of libc and the loader read ahead within a page. */
static bool is_in_libc(uintptr_t address) {
    struct gh_loaded_module module;
    return gh_module_at(address, &module) &&
           ((uintptr_t)&getauxval - module.start < module.end - module.start ||
            module.bias == getauxval(AT_BASE));
}

static bool begins_past_end(const struct hit *hit, const struct watchpoint *last_byte) {
    if (!last_byte || nth_hit(last_byte, LAST_BYTE_HITS - 1) || is_in_libc(hit->registers[REGISTER_PC]))
        return false;
    const struct hit *other;
    for (size_t n = 0; (other = nth_hit(last_byte, n)); n++)
        if (memcmp(other->registers, hit->registers, sizeof hit->registers) == 0)
            return false;
    return true;
}

/* The unwinder walks a copy of the stack, in which every pointer into the stack is moved along. */
_Noreturn static void report(const struct watchpoint *watchpoint, const struct hit *hit, uintptr_t address,
                             enum gh_misuse_access how) {
    size_t words = hit->stack_bytes / sizeof(uintptr_t);
    size_t bytes = words ? GH_MIN(hit->stack[words], hit->stack_bytes) : 0;
    uintptr_t *copy = gh_map_books(STACK_BYTES);
    uintptr_t sp = hit->registers[REGISTER_SP], fp = hit->registers[REGISTER_FP],
              shift = (uintptr_t)copy - sp;
    for (size_t i = 0; copy && i < bytes / sizeof *copy; i++)
        copy[i] = hit->stack[i] + (hit->stack[i] - sp < bytes ? shift : 0);
    /* The processor stops after the instruction, which is how a return address counts too. */
    struct gh_registers at = {hit->registers[REGISTER_PC], (uintptr_t)copy, fp - sp < bytes ? fp + shift : 0,
                              0};
    struct gh_block block;
    gh_guarded_find(watchpoint->block, &block);
    /* A handler for SIGABRT may still free. */
    GH_STORE(is_allowed, false);
    for (size_t i = 0; i < WATCHPOINTS; i++)
        GH_STORE(watchpoints[i].block, 0);
    gh_report_earlier_access(at, first_thread, how, address, &block);
}

static void judge(const struct watchpoint *watchpoint) {
    const struct hit *hit = watchpoint->purpose == ACCESS_LAST ? NULL : nth_hit(watchpoint, 0);
    const struct gh_guarded *record = watchpoint->record;
    if (!hit || record->address != watchpoint->block || !gh_state_is_live(GH_ACQUIRE(record->state)))
        return;
    /* A masked store may hit without writing, so a write counts only if it shows. */
    uintptr_t damage = gh_guarded_damage(record), end = record->address + record->size_bytes;
    if (watchpoint->purpose == WRITE_BEFORE) {
        if (damage && damage < end)
            report(watchpoint, hit, damage, GH_ACCESS_WRITE);
    } else if (damage >= end) {
        const struct hit *write = nth_hit(find(watchpoint->block, WRITE_AFTER), 0);
        if (write || !nth_hit(watchpoint, 1))
            report(watchpoint, write ? write : hit, damage, GH_ACCESS_WRITE);
    }
    for (size_t n = 0; watchpoint->purpose == ACCESS_AFTER && (hit = nth_hit(watchpoint, n)); n++)
        if (begins_past_end(hit, find(watchpoint->block, ACCESS_LAST)))
            report(watchpoint, hit, end, damage >= end ? GH_ACCESS_TOUCH : GH_ACCESS_READ);
}

/* ---- Setting and taking down ---- */

/* Those after a block's end make sense only together. */
static void take_down(uintptr_t block, bool only_end) {
    for (struct watchpoint *each = watchpoints; each < watchpoints + WATCHPOINTS; each++)
        if (each->record)
            each->hits_end = GH_MIN(GH_ACQUIRE(each->ring->data_head), (__u64)RING_BYTES);
    for (int pass = 0; pass < 2; pass++)
        for (struct watchpoint *each = watchpoints; each < watchpoints + WATCHPOINTS; each++) {
            if (!each->record || (block && each->block != block) ||
                (only_end && each->purpose == WRITE_BEFORE))
                continue;
            if (pass == 0) {
                judge(each);
                continue;
            }
            gh_unmap((void *)each->ring, PAGE_BYTES + RING_BYTES);
            each->record = NULL;
            GH_STORE(each->block, 0);
        }
}

static size_t free_count(void) {
    size_t count = 0;
    for (size_t i = 0; i < WATCHPOINTS; i++)
        count += !watchpoints[i].record;
    return count;
}

/* One watchpoint does as much before a block as three do after it, so those go first. */
static void make_room(size_t wanted) {
    while (free_count() < wanted) {
        const struct watchpoint *oldest = NULL;
        uint64_t least = UINT64_MAX;
        for (const struct watchpoint *each = watchpoints; each < watchpoints + WATCHPOINTS; each++) {
            uint64_t rank = each->serial + (each->purpose == WRITE_BEFORE ? last_serial : 0);
            if (each->record && rank < least) {
                oldest = each;
                least = rank;
            }
        }
        if (oldest)
            take_down(oldest->block, oldest->purpose != WRITE_BEFORE);
    }
}

static void end_old_watches(void) {
    next_ending = UINT64_MAX;
    for (const struct watchpoint *each = watchpoints; each < watchpoints + WATCHPOINTS; each++) {
        if (each->record && each->last_block < blocks)
            take_down(each->block, false);
        if (each->record)
            next_ending = GH_MIN(next_ending, each->last_block);
    }
}

static void set(const struct gh_guarded *record, enum purpose purpose, uintptr_t address, size_t bytes) {
    struct watchpoint *watchpoint = watchpoints;
    if (free_count() == 0)
        return;
    while (watchpoint->record)
        watchpoint++;
    bool is_last = purpose == ACCESS_LAST;
    struct perf_event_attr event = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = PERF_ATTR_SIZE_VER3,
        .sample_period = 1,
        .sample_type = PERF_SAMPLE_REGS_USER | (is_last ? 0 : PERF_SAMPLE_STACK_USER),
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .bp_type = is_last || purpose == ACCESS_AFTER ? HW_BREAKPOINT_RW : HW_BREAKPOINT_W,
        .bp_addr = address,
        .bp_len = bytes,
        .sample_regs_user = REGISTER_MASK,
        .sample_stack_user = is_last ? 0 : STACK_BYTES,
    };
    bool is_first = offers[record->allocated_site % SITES] <= FIRST_OF_SITE;
    uint64_t last_block = blocks + (is_first ? FIRST_WATCH_BLOCKS : LATER_WATCH_BLOCKS);
    next_ending = GH_MIN(next_ending, last_block);
    gh_budget_spend(&budget, COST_US);
    long descriptor = GH_SYSCALL(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (descriptor < 0) {
        GH_STORE(is_allowed, GH_LOAD(is_allowed) && has_worked);
        return;
    }
    has_worked = true;
    long ring =
        GH_SYSCALL(SYS_mmap, NULL, PAGE_BYTES + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor);
    /* It turns itself off after that many hits, so a busy byte costs no more. */
    if (ring > 0 &&
        GH_SYSCALL(SYS_ioctl, descriptor, PERF_EVENT_IOC_REFRESH, is_last ? LAST_BYTE_HITS : HITS) == 0)
        *watchpoint = (struct watchpoint){record,     record->address, (const void *)ring, ++last_serial, 0,
                                          last_block, purpose};
    else if (ring > 0)
        gh_unmap((void *)ring, PAGE_BYTES + RING_BYTES);
    GH_SYSCALL(SYS_close, descriptor);
}

static void step_out(void) {
    GH_PUBLISH(process->is_busy, false);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    is_inside = false;
}

static bool enter(void) {
    if (__atomic_exchange_n(&process->is_busy, true, __ATOMIC_ACQUIRE))
        return false;
    is_inside = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    for (size_t i = 0; i < WATCHPOINTS && !process->has_buffers; i++) {
        watchpoints[i].record = NULL;
        GH_STORE(watchpoints[i].block, 0);
    }
    process->has_buffers = true;
    return true;
}

void gh_watchpoints_offer(const struct gh_guarded *record, const void *caller) {
    if (!GH_ACQUIRE(is_allowed) || record->allocated_thread != first_thread)
        return;
    if (++blocks > next_ending && enter()) {
        end_old_watches();
        step_out();
    }
    uint32_t count = ++offers[record->allocated_site % SITES];
    bool has_before = gh_margin_before(record, PAGE_BYTES) > 0,
         has_after = gh_margin_after(record, PAGE_BYTES) > 0;
    uint64_t hash = gh_spread((uintptr_t)caller) >> (64 - CALLER_BITS);
    bool is_new = !(watched_callers[hash / 64] >> hash % 64 & 1);
    if ((!is_new && count > FIRST_OF_SITE && !gh_is_power_of_two(count)) || (!has_before && !has_after) ||
        gh_budget_owed(&budget, US_PER_MS) >= BURST_US + (is_new ? NEW_CALLERS_US : 0U) || !enter())
        return;
    watched_callers[hash / 64] |= UINT64_C(1) << hash % 64;
    if (GH_SYSCALL(SYS_prctl, PR_GET_SECCOMP) != 0) {
        GH_STORE(is_allowed, false);
    } else {
        /* The buffer of a stream must not push out the block that the program is working on. */
        if (!is_in_libc((uintptr_t)caller))
            make_room((has_before ? 1U : 0) + (has_after ? 2U : 0));
        if (has_before)
            set(record, WRITE_BEFORE, record->address - sizeof(uint64_t), sizeof(uint64_t));
        uintptr_t end = record->address + record->size_bytes;
        size_t bytes = GH_MIN(end & -end, sizeof(uint64_t));
        if (has_after && free_count() >= 2) {
            set(record, ACCESS_LAST, end - 1, 1);
            set(record, ACCESS_AFTER, end, bytes);
            set(record, WRITE_AFTER, end, bytes);
        }
    }
    step_out();
}

static bool is_watched(uintptr_t address) {
    for (size_t i = 0; i < WATCHPOINTS; i++) {
        uintptr_t block = GH_ACQUIRE(watchpoints[i].block);
        if (block && (block == address || !address))
            return true;
    }
    return false;
}

/* A free must wait, since another thread may be reading the block's margins. exit may have interrupted this
 * one. */
void gh_watchpoints_leave(uintptr_t address) {
    static const struct timespec nap = {.tv_nsec = 100 * 1000L};
    while (is_watched(address)) {
        if (enter()) {
            take_down(address, false);
            step_out();
            return;
        }
        if (!address)
            return;
        GH_SYSCALL(SYS_futex, &(uint32_t){0}, FUTEX_WAIT_PRIVATE, 0, &nap);
    }
}

/* ---- Sandboxes and fork ---- */

/* An inherited filter may kill for prctl too, but allows what the loader has just done. */
static bool status_has(const char *wanted) {
    struct gh_stream status;
    if (!gh_stream_open(&status, "/proc/self/status"))
        return false;
    bool has_it = gh_stream_skip_past(&status, wanted);
    gh_stream_close(&status);
    return has_it;
}

static void restart_in_child(void) {
    first_thread = gh_libc_thread_id();
    /* A signal handler has forked, and may return to code that reads the buffers. Empty ones stand in. */
    for (size_t i = 0; i < WATCHPOINTS && is_inside; i++)
        if (watchpoints[i].record)
            gh_map_at((uintptr_t)watchpoints[i].ring, PAGE_BYTES + RING_BYTES, PROT_READ);
    gh_guarded_restart_in_child();
}

__attribute__((constructor(103))) static void start_watching(void) {
    gh_start();
    if (!gh_guards_all() || !status_has("\nSeccomp:\t0"))
        return;
    /* A debugger needs the same four registers for its own watchpoints, and would stop at a hole's SIGBUS. */
    if (!status_has("\nTracerPid:\t0"))
        return;
    process = gh_map_books(PAGE_BYTES);
    if (!process || !gh_advise(process, PAGE_BYTES, MADV_WIPEONFORK))
        return;
    first_thread = gh_libc_thread_id();
    pthread_atfork(NULL, NULL, restart_in_child);
    GH_PUBLISH(is_allowed, true);
    if (gh_options.guard_handler)
        gh_guarded_allow_holes();
}

void gh_watchpoints_forbid(void) {
    GH_STORE(is_allowed, false);
    gh_guarded_forbid_holes();
}

#else

void gh_watchpoints_forbid(void) {}

void gh_watchpoints_offer(const struct gh_guarded *record, const void *caller) {
    (void)record;
    (void)caller;
}

void gh_watchpoints_leave(uintptr_t address) {
    (void)address;
}

#endif
