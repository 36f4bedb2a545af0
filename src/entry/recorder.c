/* The library's side of inspect/recorder_link.h. Without a recorder, nothing here makes a system call, and
 * after start-up none but futex.
 *
 * It holds no lock and keeps no descriptor, and every wait is bounded, so a program outlives a recorder that
 * is killed, stopped or stuck. */
#define GLASSHEAP_BUILDING
#include "glassheap.h"

#include "base/clock.h"
#include "base/libc.h"
#include "base/options.h"
#include "entry/recorder.h"
#include "entry/start.h"
#include "inspect/root.h"
#include "profile/bell.h"
#include "profile/high.h"
#include "profile/profile.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

enum {
    ANSWER_WAIT_MS = 4000,   /* for the recorder to start reading */
    READING_WAIT_MS = 20000, /* for it to finish */
    SCAN_WAIT_MS = 120000,   /* for either, if it scans: each caller takes it that much longer */
    UNNOTICED_MS = 10,       /* before a caller asks for a look at the whole tree */
    NAP_MS = 20,
    POLL_MS = 1,
    COUNT_WAIT_MS = 100,
    /* The first of them may have begun before the call. */
    LOOKS_TO_BE_SURE = 2,
    /* A child that stays under both of these ends without calling: a build starts thousands of them. */
    BRIEF_MS = 50,
    SMALL_HEAP_BYTES = 6 << 20,
    MOST_OUTER_RUNS = 3,
};

struct recorder {
    struct gh_link_lease *lease;
    /* After a wait has run out, there is no other until the lease shows that the recorder works again. */
    bool is_stuck;
    bool has_named_misuse;
    uint64_t stuck_until_ms;
};

static struct gh_recorder_link *const own_link = &gh_root.recorder;
static struct gh_link_lease outer_leases[MOST_OUTER_RUNS]; /* which nobody renews */
static struct recorder recorders[GH_LEASES + MOST_OUTER_RUNS] = {
    {.lease = &gh_root.recorder.leases[GH_LEASE_RUN]},
    {.lease = &gh_root.recorder.leases[GH_LEASE_RECORD]},
    {.lease = &outer_leases[0]},
    {.lease = &outer_leases[1]},
    {.lease = &outer_leases[2]},
};

static uint64_t root_pid, born_ms, last_number, stack_after_main;
static bool is_loaded, is_root, has_marked, is_scanned;

static uint64_t take_number(const char **text) {
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; (*text)++)
        number = number * 10 + (uint64_t)(**text - '0');
    return number;
}

/* The program may later clear the environment, or write over it. */
static void load_environment(void) {
    if (GH_ACQUIRE(is_loaded))
        return;
    gh_start();
    const char *text = gh_environment(GH_RECORDER_VARIABLE);
    uint64_t token = text != NULL ? take_number(&text) : 0;
    if (token != 0 && *text++ == ':') {
        GH_STORE(root_pid, take_number(&text));
        GH_STORE(is_scanned, gh_environment(GH_SCAN_VARIABLE) != NULL);
        gh_bell_find(token, gh_environment(GH_BELL_VARIABLE));
        GH_STORE(own_link->leases[GH_LEASE_RUN].token, token);
        for (size_t i = 0; i < MOST_OUTER_RUNS && (text = strchr(text, ',')) != NULL; i++) {
            text++;
            GH_STORE(outer_leases[i].token, take_number(&text));
        }
    }
    GH_PUBLISH(is_loaded, true);
}

/* ---- One call ---- */

enum outcome { ANSWERED, ABSENT, UNSEEN, TIMED_OUT };

struct wait {
    const struct gh_link_lease *lease;
    uint64_t token;
    uint64_t began_ms, slept_ms; /* the second is for where the clock stands still */
};

static uint64_t waited_ms(const struct wait *wait) {
    return GH_MAX(gh_now_ms() - wait->began_ms, wait->slept_ms);
}

static enum gh_presence presence(const struct wait *wait) {
    return gh_bell_presence(wait->token, GH_LOAD(wait->lease->until_ms));
}

/* Gives whether it was woken. */
static bool nap(struct wait *wait, enum gh_bell_word word, long most_ms) {
    long result = gh_word_sleep(gh_bell_word(wait->token, word), most_ms);
    wait->slept_ms += result == -ETIMEDOUT ? (uint64_t)most_ms : 0;
    return result == 0;
}

/* Other threads may have them all. The time starts again whenever one of those gets its turn. */
static struct gh_link_call *claim_entry(struct wait *wait) {
    for (uint64_t number = 0; presence(wait) != GH_RECORDER_ABSENT; nap(wait, GH_BELL_ANSWER, POLL_MS)) {
        if (number != GH_LOAD(last_number)) {
            number = GH_LOAD(last_number);
            wait->began_ms = gh_now_ms();
            wait->slept_ms = 0;
        }
        for (struct gh_link_call *call = own_link->calls; call < own_link->calls + GH_LINK_CALLS; call++) {
            uint64_t vacant = 0;
            if (__atomic_compare_exchange_n(&call->token, &vacant, wait->token, false, __ATOMIC_ACQUIRE,
                                            __ATOMIC_RELAXED))
                return call;
        }
        if (waited_ms(wait) >= READING_WAIT_MS)
            break;
    }
    return NULL;
}

static long answer_nap_ms(enum gh_presence recorder, bool is_taken, bool was_heard) {
    if (recorder == GH_RECORDER_POLLS)
        return POLL_MS;
    if (is_taken)
        return NAP_MS;
    return was_heard ? UNNOTICED_MS : POLL_MS;
}

static uint64_t longest_wait_ms(bool is_taken) {
    if (GH_LOAD(is_scanned))
        return SCAN_WAIT_MS;
    return is_taken ? READING_WAIT_MS : ANSWER_WAIT_MS;
}

static enum outcome wait_for_answer(struct wait *wait, const struct gh_link_call *call, uint64_t number) {
    bool was_heard = false;
    for (int looks = 0;;) {
        enum gh_presence recorder = presence(wait);
        bool is_taken = GH_LOAD(call->taken) == number;
        if (GH_ACQUIRE(call->answered) == number)
            return ANSWERED;
        if (recorder == GH_RECORDER_ABSENT)
            return ABSENT;
        if (waited_ms(wait) >= longest_wait_ms(is_taken))
            return TIMED_OUT;
        if (!is_taken && looks >= LOOKS_TO_BE_SURE)
            return UNSEEN;
        bool queues = !is_taken && waited_ms(wait) >= UNNOTICED_MS;
        if (!is_taken && (queues || !was_heard))
            was_heard = gh_bell_ring(wait->token, &call->taken);
        /* The ring may have let the recorder run at once. */
        if (GH_ACQUIRE(call->answered) == number)
            return ANSWERED;
        if (recorder == GH_RECORDER_LISTENS && queues)
            looks += nap(wait, GH_BELL_QUEUE, NAP_MS);
        else
            nap(wait, GH_BELL_ANSWER, answer_nap_ms(recorder, is_taken, was_heard));
    }
}

/* False if there is such a recorder, and it did not take the call. */
__attribute__((noinline)) static bool make_call(struct recorder *recorder, enum gh_recorder_call kind,
                                                const char *label) {
    struct wait wait = {.lease = recorder->lease, .token = GH_LOAD(recorder->lease->token)};
    if (wait.token == 0)
        return true;
    if (GH_LOAD(recorder->is_stuck) && GH_LOAD(recorder->stuck_until_ms) == GH_LOAD(wait.lease->until_ms))
        return false;
    wait.began_ms = gh_now_ms();
    struct gh_link_call *call = claim_entry(&wait);
    if (call == NULL)
        return false;
    uint64_t number = GH_ADD(last_number, 1);
    call->live_stack = (uintptr_t)__builtin_frame_address(0);
    call->stack_after_main = kind == GH_CALL_EXIT ? GH_LOAD(stack_after_main) : 0;
    call->kind = kind;
    call->label = label;
    call->label_bytes = (uint32_t)strnlen(label, GH_LABEL_MAX_BYTES);
    GH_PUBLISH(call->number, number);
    enum outcome outcome = wait_for_answer(&wait, call, number);
    GH_STORE(call->number, 0);
    bool was_taken = __atomic_load_n(&call->taken, __ATOMIC_SEQ_CST) == number;
    if (kind == GH_CALL_MISUSE)
        GH_STORE(recorder->has_named_misuse, GH_LOAD(call->named) == number);
    GH_PUBLISH(call->token, 0);
    GH_STORE(recorder->stuck_until_ms, GH_LOAD(wait.lease->until_ms));
    GH_STORE(recorder->is_stuck, outcome == TIMED_OUT);
    if (outcome == UNSEEN && kind == GH_CALL_MARK) {
        gh_word_wake(gh_bell_word(wait.token, GH_BELL_RING));
        nap(&wait, GH_BELL_LOST, COUNT_WAIT_MS);
    }
    return was_taken;
}

/* Puts the registers that a call must preserve on the stack, so that a scan can leave out all of them. One of
 * the others often still points to the block that the program has just lost. */
__attribute__((noinline)) static bool call_recorder(struct recorder *recorder, enum gh_recorder_call kind,
                                                    const char *label) {
    __builtin_unwind_init();
    bool was_taken = make_call(recorder, kind, label);
    /* A tail call would take them off again. */
    __asm__ volatile("" ::: "memory");
    return was_taken;
}

/* ---- When it calls ---- */

static void call_recorders(enum gh_recorder_call kind, const char *label) {
    for (size_t i = 0; i < GH_COUNT_OF(recorders); i++)
        if (!call_recorder(&recorders[i], kind, label) && kind == GH_CALL_MARK && i < GH_LEASES)
            GH_ADD(own_link->marks_unsent, 1);
}

void glassheap_mark(const char *label) {
    load_environment();
    GH_STORE(has_marked, true);
    call_recorders(GH_CALL_MARK, label != NULL ? label : "");
}

bool gh_tell_recorders_of_misuse(void) {
    load_environment();
    call_recorders(GH_CALL_MISUSE, "");
    bool is_named = false;
    for (size_t i = 0; i < GH_COUNT_OF(recorders); i++)
        is_named |= __atomic_exchange_n(&recorders[i].has_named_misuse, false, __ATOMIC_RELAXED);
    return is_named;
}

/* A sandbox need not allow getpid. libc knows the id, and makes that of the thread's clock from it. */
static uint64_t thread_id(void) {
    enum { CLOCK_KIND_BITS = 3 };
    clockid_t clock = 0;
    return pthread_getcpuclockid(pthread_self(), &clock) == 0 ? (uint32_t)~clock >> CLOCK_KIND_BITS : 0;
}

static bool has_large_heap(void) {
    return GH_MAX(gh_mapped_bytes(&gh_heap_books), GH_LOAD(gh_profile_books.high.top_bytes)) >=
           SMALL_HEAP_BYTES;
}

/* A program that loads and then starts workers may be too young to have been read. */
void gh_recorder_before_fork(void) {
    uint64_t token = GH_LOAD(own_link->leases[GH_LEASE_RUN].token);
    if (token != 0 && has_large_heap())
        gh_high_want_fork(token);
}

static void restart_in_child(void) {
    born_ms = gh_now_ms();
    is_root = has_marked = false;
    own_link->marks_unsent = 0;
    for (size_t i = 0; i < GH_LINK_CALLS; i++)
        if (own_link->calls[i].token != 0)
            own_link->calls[i] = (struct gh_link_call){0};
}

/* The first snapshot is taken before main, so that even a program that is killed at once has one. */
__attribute__((constructor(102))) static void call_at_start(void) {
    load_environment();
    pthread_atfork(NULL, NULL, restart_in_child);
    if (own_link->leases[GH_LEASE_RUN].token == 0)
        return;
    born_ms = gh_now_ms();
    is_root = thread_id() == root_pid;
    if (is_root)
        call_recorder(&recorders[GH_LEASE_RUN], GH_CALL_START, "");
}

static bool is_worth_reading(void) {
    return is_root || GH_LOAD(is_scanned) || GH_LOAD(has_marked) || has_large_heap() ||
           gh_now_ms() - born_ms >= BRIEF_MS;
}

/* The frames of exit lie where those of main were, and their unused words still point to what main lost. */
static void look_at_stack(void) {
    uintptr_t frames[16];
    size_t count = gh_unwind(frames, GH_COUNT_OF(frames), NULL);
    if (count < GH_COUNT_OF(frames))
        GH_STORE(stack_after_main, gh_libc_stack_after_main(frames, count));
}

__attribute__((destructor(102))) static void call_at_exit(void) {
    bool is_recorded = false;
    for (size_t i = 0; i < GH_COUNT_OF(recorders); i++)
        is_recorded |= GH_LOAD(recorders[i].lease->token) != 0;
    if (is_recorded && GH_LOAD(is_scanned))
        look_at_stack();
    if (is_recorded && is_worth_reading())
        call_recorders(GH_CALL_EXIT, "");
}
