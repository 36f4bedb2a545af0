#include "access/fields.h"

#include "access/field_counters.h"
#include "base/options.h"
#include "base/sys.h"

#include <errno.h>
#include <signal.h>

enum {
    /* Every access is looked at in this many windows, so that a short run is exact in every way. */
    EXACT_WINDOWS = 256,
    /* After those, so are this many of each instruction, and more while the spare ones last. That keeps a
     * short phase exact when it follows a long one. Then its mean gap is its count / GAP_DIVISOR. */
    EXACT_ACCESSES = 2048,
    MOST_EXACT_ACCESSES = 1 << 18,
    SPARE_ACCESSES = 1 << 22,
    GAP_DIVISOR = 256,
    MAX_GAP = (1 << GH_GAP_BITS) - 1,
    BLOCKS_BEFORE_A_SLOT = 256,
    SLOT_PROBES = 8,
    SLOT_PROBE_STEP = 50021,
    THREAD_PROBES = 8,
};
_Static_assert((uint64_t)GH_MAX_INSTRUCTIONS << GH_GAP_BITS <= (uint64_t)1 << 32, "a grant has 32 bits");

struct gh_field_places *gh_field_places;
struct gh_field_tallies *gh_field_tallies;
_Thread_local uint64_t gh_field_random_state;

static struct gh_slot no_slot;
__thread struct gh_slot_view __glassheap_slots = {&no_slot, 0};

static _Thread_local struct gh_counting_thread *this_thread;
static _Thread_local bool is_left_out; /* all GH_MAX_COUNTING_THREADS are taken */
static long counting_pid;
static _Alignas(64) uint64_t spare_accesses_used;

/* ---- Windows and bursts ---- */

/* Reservoir sampling: window n takes the place of a random burst with a chance of GH_MAX_BURSTS / n. */
static GH_NOINLINE void start_window(struct gh_counting_thread *thread) {
    uint64_t serial = GH_ADD(gh_access_books.fields.bursts.count, 1);
    uint64_t chosen = serial <= GH_MAX_BURSTS ? serial - 1 : gh_draw_below(serial);
    bool is_burst = chosen < GH_MAX_BURSTS;
    thread->window++;
    thread->window_left = GH_BURST_ACCESSES + (is_burst ? 0 : thread->window_left);
    thread->burst_serial = 0;
    if (is_burst) {
        struct gh_burst *burst = &gh_field_tallies->bursts[chosen];
        GH_STORE(burst->serial, serial);
        GH_STORE(burst->count, 0);
        GH_STORE(burst->window, thread->window);
        GH_STORE(burst->thread, (uint32_t)(thread - gh_field_tallies->threads));
        thread->burst = (uint32_t)chosen;
        thread->burst_count = 0;
        thread->burst_serial = serial;
    }
    thread->mask = is_burst || serial <= EXACT_WINDOWS ? 0 : GH_SLOT_MASK;
    __glassheap_slots.mask = thread->mask;
}

/* A signal handler, or a thread that takes the burst over, can cost it an entry. The counts do not mind. */
static void add_to_burst(struct gh_counting_thread *thread, struct gh_burst_access entry) {
    struct gh_burst *burst = &gh_field_tallies->bursts[thread->burst];
    uint32_t count = GH_LOAD(thread->burst_count);
    if (GH_LOAD(burst->serial) != thread->burst_serial || count >= GH_BURST_ACCESSES)
        return;
    burst->accesses[count] = entry;
    GH_STORE(thread->burst_count, count + 1);
    GH_PUBLISH(burst->count, count + 1);
}

/* ---- Threads ---- */

static bool take_over(struct gh_counting_thread *thread, int32_t self) {
    int32_t owner = GH_LOAD(thread->owner);
    return owner != 0 && (owner == self || GH_SYSCALL(SYS_tgkill, counting_pid, owner, 0) == -ESRCH) &&
           __atomic_compare_exchange_n(&thread->owner, &owner, self, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_RELAXED);
}

/* The kernel is asked which threads have ended, because a thread makes accesses after its last destructor. */
static long find_thread_record(void) {
    static uint64_t next_probe;
    struct gh_access_table *table = &gh_access_books.fields.threads;
    int32_t self = (int32_t)GH_SYSCALL(SYS_gettid);
    size_t count = gh_entries_of(table, GH_MAX_COUNTING_THREADS);
    size_t probes = count < GH_MAX_COUNTING_THREADS ? GH_MIN(count, (size_t)THREAD_PROBES) : count;
    for (uint64_t first = GH_ADD(next_probe, THREAD_PROBES); probes-- > 0; first++)
        if (take_over(&gh_field_tallies->threads[first % count], self))
            return (long)(first % count);
    long entry = gh_take_entry(table, GH_MAX_COUNTING_THREADS);
    if (entry != GH_NO_ENTRY)
        GH_STORE(gh_field_tallies->threads[entry].owner, self);
    return entry;
}

/* NULL for a thread that gets none, whose every access is then looked at. */
static GH_COLD struct gh_counting_thread *adopt_thread(void) {
    static uint64_t adopted;
    /* The child of a vfork has its parent's thread-local variables, but not its id. */
    if (is_left_out || GH_SYSCALL(SYS_getpid) != counting_pid)
        return NULL;
    long entry = find_thread_record();
    is_left_out = entry == GH_NO_ENTRY;
    if (is_left_out)
        return NULL;
    struct gh_counting_thread *thread = &gh_field_tallies->threads[entry];
    gh_field_random_state = gh_hash_mix(0, GH_ADD(adopted, 1));
    __glassheap_slots.slots = gh_field_tallies->slots[entry].slots;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    this_thread = thread;
    if (thread->window == 0)
        start_window(thread);
    __glassheap_slots.mask = thread->mask;
    return thread;
}

GH_INLINE struct gh_counting_thread *counting_thread(void) {
    return GH_LIKELY(this_thread) ? this_thread : adopt_thread();
}

/* ---- Slots ---- */

/* The key's slot, or the empty one that it would take, or NULL. */
GH_INLINE struct gh_slot *find_slot(uint64_t key) {
    uint32_t index = gh_slot_offset(key, (unsigned)(key >> GH_KEY_ROLE_SHIFT)) / sizeof(struct gh_slot);
    for (uint32_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct gh_slot *slot = &__glassheap_slots.slots[(index + probe * SLOT_PROBE_STEP) % GH_SLOT_COUNT];
        uint64_t held = GH_LOAD(slot->key);
        if (held == key || held == 0)
            return slot;
    }
    return NULL;
}

/* Lets `gap` more events pass, and gives the number that the gap before had. */
static uint32_t renew(struct gh_counting_thread *thread, struct gh_slot *slot, uint64_t key, long entry,
                      uint32_t gap) {
    uint64_t held = GH_LOAD(slot->key);
    if (held == 0 && gap > 0) {
        GH_STORE(thread->used_pages[(size_t)(slot - __glassheap_slots.slots) / GH_SLOTS_PER_PAGE], 1);
        held = gh_replace(&slot->key, &held, key) ? key : held;
    }
    if (held != key || GH_LOAD(slot->left) > 0) /* a signal handler was quicker */
        return 0;
    gh_slot_add(slot, (int32_t)gap);
    return __atomic_exchange_n(&slot->grant, (uint32_t)entry << GH_GAP_BITS | gap, __ATOMIC_RELAXED) &
           MAX_GAP;
}

/* The gap depends on nothing that was seen, and any length up to twice the mean is as likely as another. So
 * each access has the same expected weight, whatever the period of a loop. */
static uint32_t draw_gap(const struct gh_instruction_record *instruction) {
    uint64_t counted = GH_LOAD(instruction->counted);
    if (counted < EXACT_ACCESSES || instruction->kind == GH_ACCESS_IO)
        return 0;
    if (counted < MOST_EXACT_ACCESSES && GH_LOAD(spare_accesses_used) < SPARE_ACCESSES) {
        GH_ADD(spare_accesses_used, 1);
        return 0;
    }
    return (uint32_t)gh_draw_below(GH_MIN(2 * counted / GAP_DIVISOR, (uint64_t)MAX_GAP) + 1);
}

/* Ends the instruction's gap, and gives the number of accesses that this one stands for. */
static uint64_t end_gap(struct gh_counting_thread *thread, struct gh_slot *slot, long number) {
    struct gh_instruction_record *instruction = &gh_field_tallies->instructions[number];
    uint64_t weight = 1 + renew(thread, slot, instruction->key, number, draw_gap(instruction));
    if (weight > 1 && !GH_LOAD(instruction->is_sampled))
        GH_STORE(instruction->is_sampled, true);
    if (GH_LOAD(instruction->counted) < (uint64_t)MAX_GAP * GAP_DIVISOR)
        GH_ADD(instruction->counted, weight);
    return weight;
}

/* ---- Accesses and blocks ---- */

static GH_NOINLINE void look_at(const struct gh_access *access, struct gh_counting_thread *thread,
                                struct gh_slot *slot) {
    struct gh_location place = gh_locate_access(access);
    long number = gh_counter_of(access, &place);
    struct gh_counter *counters = gh_field_tallies->counters;
    uint64_t weight = 1;
    if (slot) {
        long instruction = number != GH_NO_ENTRY ? counters[number].instruction : gh_instruction_of(access);
        weight = instruction != GH_NO_ENTRY ? end_gap(thread, slot, instruction) : 1;
    }
    if (number == GH_NO_ENTRY || !gh_counter_add(&counters[number], place.offset, access->bytes, weight))
        GH_ADD(gh_access_books.fields.dropped_accesses, weight);
    if (!thread)
        return;
    if (thread->burst_serial)
        add_to_burst(thread, (struct gh_burst_access){access->address & 0xffffffffffff,
                                                      GH_MIN(access->bytes, (size_t)UINT16_MAX) & 0xffff,
                                                      (uint32_t)number, (uint32_t)place.offset});
    thread->window_left -= (int64_t)weight;
    if (thread->window_left <= 0)
        start_window(thread);
}

void gh_fields_count(const struct gh_access *access) {
    if (access->bytes == 0 || !GH_ACQUIRE(gh_access_books.counts_fields))
        return;
    struct gh_counting_thread *thread = counting_thread();
    struct gh_slot *slot = thread && __glassheap_slots.mask ? find_slot(access->key) : NULL;
    if (!slot || GH_LOAD(slot->key) != access->key || !gh_slot_count(slot))
        look_at(access, thread, slot);
}

/* A busy group's blocks are counted in slots too, so that threads do not fight over its record. */
void gh_fields_note_block(uintptr_t block, size_t size_bytes, const void *caller) {
    long number = gh_group_new_block(block, size_bytes, caller);
    if (number == GH_NO_ENTRY)
        return;
    struct gh_group *group = &gh_field_places->groups[number];
    struct gh_counting_thread *thread =
        GH_LOAD(group->blocks) < BLOCKS_BEFORE_A_SLOT ? NULL : counting_thread();
    uint64_t key = gh_instruction_key((uintptr_t)number << GH_SLOT_CODE_SHIFT, GH_KEY_GROUP_ROLE);
    struct gh_slot *slot = thread ? find_slot(key) : NULL;
    if (!slot || GH_LOAD(slot->key) != key || !gh_slot_count(slot))
        GH_ADD(group->blocks, 1 + (slot ? renew(thread, slot, key, number, MAX_GAP) : 0));
}

/* ---- Start and fork ---- */

static void *map_table(size_t bytes, struct gh_profile_range *range) {
    bytes = gh_align_up(bytes, gh_page_bytes());
    void *table = gh_map_books(bytes);
    if (table) {
        gh_advise(table, bytes, MADV_DONTDUMP);
        *range = (struct gh_profile_range){(uintptr_t)table, bytes};
    }
    return table;
}

bool gh_fields_start(void) {
    struct gh_field_places *places = map_table(sizeof *places, &gh_access_books.ranges[1]);
    struct gh_field_tallies *tallies = map_table(sizeof *tallies, &gh_access_books.ranges[2]);
    if (!places || !tallies)
        return false;
    gh_field_places = places;
    gh_field_tallies = tallies;
    counting_pid = GH_SYSCALL(SYS_getpid);
    gh_access_books.fields = (struct gh_field_books){
        .report_threshold = (uint64_t)gh_options.report_threshold,
        .modules.entries = places->modules,
        .groups.entries = places->groups,
        .instructions.entries = tallies->instructions,
        .counters.entries = tallies->counters,
        .spreads.entries = tallies->spreads,
        .threads.entries = tallies->threads,
        .bursts.entries = tallies->bursts,
        .slots = tallies->slots,
    };
    GH_PUBLISH(gh_access_books.counts_fields, true);
    return true;
}

static void keep_counts_of_blocks(size_t thread) {
    const struct gh_slot *slots = gh_field_tallies->slots[thread].slots;
    for (size_t page = 0; page < GH_SLOT_PAGES; page++) {
        if (!gh_field_tallies->threads[thread].used_pages[page])
            continue;
        for (size_t i = page * GH_SLOTS_PER_PAGE; i < (page + 1) * GH_SLOTS_PER_PAGE; i++)
            if (gh_key_is_group(slots[i].key))
                gh_field_places->groups[gh_slot_entry(&slots[i])].blocks += gh_slot_passed(&slots[i]);
    }
}

void gh_fields_reset(void) {
    struct gh_field_books *books = &gh_access_books.fields;
    if (!gh_access_books.counts_fields)
        return;
    uint64_t all_signals = UINT64_MAX, blocked = 0;
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &blocked, sizeof blocked);
    for (size_t thread = gh_entries_of(&books->threads, GH_MAX_COUNTING_THREADS); thread-- > 0;)
        keep_counts_of_blocks(thread);
    __glassheap_slots = (struct gh_slot_view){&no_slot, 0};
    this_thread = NULL;
    is_left_out = false;
    spare_accesses_used = 0;
    counting_pid = GH_SYSCALL(SYS_getpid);
    if (gh_advise(gh_field_tallies, gh_access_books.ranges[2].bytes, MADV_DONTNEED)) {
        books->instructions.count = books->counters.count = books->spreads.count = 0;
        books->threads.count = books->bursts.count = books->dropped_accesses = 0;
    }
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, 0, sizeof blocked);
}
