/* What a program built with --fields collects, as a reader copies it. access/fields.h has the design. */
#ifndef GH_ACCESS_FIELD_LAYOUT_H
#define GH_ACCESS_FIELD_LAYOUT_H

#include "access/runtime/slots.h"
#include "profile/layout.h"

enum {
    GH_MAX_ACCESS_MODULES = 256,
    GH_MAX_GROUPS = 1 << 18,
    GH_MAX_INSTRUCTIONS = 1 << 20,
    GH_MAX_COUNTERS = 1 << 21,
    GH_MAX_SPREADS = 1 << 19,
    GH_MAX_COUNTING_THREADS = 1024,
    GH_GROUP_FRAMES = 4,
    GH_GROUP_EXACT_BYTES = 1024, /* the larger blocks of one site are one group */
    GH_GLOBAL_GROUP_BYTES = 1 << 16,
    GH_MAX_WIDTH_BYTES = 256, /* the longer copies and fills of one instruction share a counter */
    GH_SPREAD_OFFSETS = 15,
    GH_SPREAD_SAMPLES = 16,
    GH_MAX_BURSTS = 48,
    GH_BURST_ACCESSES = 1 << 15,
    GH_MODULE_PATH_TEXT = 1024,
};

/* A file that `glassheap cc --fields` linked. When another is loaded in its place, it moves to addresses that
 * no process has, and so does every `pc`, frame and `global_start` within it. So modules never overlap. */
struct gh_access_module {
    uintptr_t start, end;
    uintptr_t bias;      /* address in memory minus address in the file */
    uintptr_t tls_start; /* of its thread-local variables, minus the thread pointer */
    uint64_t tls_bytes;  /* 0 if it has none, or the loader keeps them in a block */
    uint32_t build_id_bytes;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    char path[GH_MODULE_PATH_TEXT];
};

/* Where a group lies, and what its offsets count from. */
enum gh_memory {
    GH_MEMORY_HEAP,         /* the block's start */
    GH_MEMORY_GLOBAL,       /* `global_start` */
    GH_MEMORY_THREAD_LOCAL, /* the first such variable of the module that starts at `global_start` */
    GH_MEMORY_STACK,        /* the accessing function's stack pointer; the thread's own stack only */
    GH_MEMORY_OTHER,        /* address 0: the program's own mappings, and whatever else is left */
};

/* Memory that probably has one type: the blocks of one site and size, or a stretch of a module's data. All
 * stacks are one group, and so is all other memory. */
struct gh_group {
    uintptr_t frames[GH_GROUP_FRAMES]; /* return addresses, innermost first; 0 where there is none */
    uintptr_t global_start;
    uint64_t memory;          /* enum gh_memory */
    uint64_t size_bytes;      /* of its first block */
    uint64_t size_step_bytes; /* every size differs from that by a multiple of this; 0 if none does */
    uint64_t blocks;          /* ever allocated, or resized to this size */
    uint64_t large_bytes;     /* the sum of their sizes, if they are above GH_GROUP_EXACT_BYTES */
};

static inline uint64_t gh_group_total_bytes(const struct gh_group *group) {
    return group->size_bytes > GH_GROUP_EXACT_BYTES ? group->large_bytes : group->blocks * group->size_bytes;
}

/* All but the first two are calls of libc, or of what the compiler puts in their place. */
enum gh_access_kind {
    GH_ACCESS_PLAIN,   /* a load or store, or a copy of a struct that the compiler makes in line */
    GH_ACCESS_ATOMIC,  /* only gcc tells these from plain ones */
    GH_ACCESS_COPY,    /* memcpy, memmove */
    GH_ACCESS_FILL,    /* memset, bzero */
    GH_ACCESS_COMPARE, /* memcmp, bcmp */
    GH_ACCESS_TEXT,    /* the string functions, memchr, sprintf, fgets, fputs */
    GH_ACCESS_IO,      /* read, write, send, fwrite and the like. Never sampled, so none is missed */
    GH_ACCESS_ASSIGN,  /* a memcpy that clang made, of a struct or of some members of a class */
    GH_ACCESS_CLEAR,   /* a memset that clang made */
};

/* A place in the code that reads or writes. A call such as memcpy is one for each of its operands. */
struct gh_instruction_record {
    uint64_t key;     /* gh_instruction_key */
    uint64_t counted; /* its accesses outside bursts and the start of the run, which set its gaps */
    uint32_t kind;    /* enum gh_access_kind */
    uint32_t is_sampled;
};

/* The accesses of one instruction, with one width, to one group. A sample counts for the gap before it. */
struct gh_counter {
    uint64_t key; /* its instruction's */
    uint32_t group;
    uint16_t width_bytes; /* GH_MAX_WIDTH_BYTES + 1 stands for all longer ones */
    uint8_t is_write;
    uint8_t kind;    /* enum gh_access_kind */
    uint64_t offset; /* of the first access */
    uint64_t count;  /* at that offset */
    uint32_t spread; /* 1 + the index of the record of its other offsets, or 0 */
    uint32_t instruction;
    uint64_t longest_bytes; /* of its accesses */
    uint64_t long_bytes;    /* the sum over its accesses, if they are above GH_MAX_WIDTH_BYTES */

    uintptr_t pc;      /* the return address of the hook or the call */
    uintptr_t address; /* of the first access */

    /* The reader fills these in its copy. */
    uint64_t unseen; /* its share of the instruction's accesses since the last sample */
    bool is_sampled; /* not every access of the instruction was looked at */
};

/* The next few offsets of a counter are counted one by one, and the rest together. */
struct gh_spread {
    uint64_t stride_bytes;    /* every offset differs from the first by a multiple of this */
    uint64_t lowest, highest; /* of all offsets */
    uint64_t rest;
    uint64_t offsets[GH_SPREAD_OFFSETS]; /* plus 1; 0 in an empty entry */
    uint64_t counts[GH_SPREAD_OFFSETS];
    uint64_t samples[GH_SPREAD_SAMPLES]; /* a uniform sample of the rest's offsets, likewise plus 1 */
};

static inline uint64_t gh_common_divisor(uint64_t a, uint64_t b) {
    while (b != 0) {
        uint64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* Without `unseen`. `spread` is the counter's, or NULL. */
static inline uint64_t gh_counter_total(const struct gh_counter *counter, const struct gh_spread *spread) {
    uint64_t total = counter->count + (spread ? spread->rest : 0);
    for (size_t i = 0; spread && i < GH_SPREAD_OFFSETS; i++)
        total += spread->counts[i];
    return total;
}

/* One access of a burst. Its counter has the instruction, the kind and the group. */
struct gh_burst_access {
    uint64_t address : 48;
    uint64_t bytes : 16; /* at most UINT16_MAX */
    uint32_t counter;    /* UINT32_MAX if the tables were full */
    uint32_t offset;     /* in the group, as the counter's are; the low 32 bits */
};

/* Consecutive accesses of one thread. A thread's accesses are cut into windows of GH_BURST_ACCESSES, and
 * every window of the run has the same chance to be among the bursts. */
struct gh_burst {
    uint64_t serial; /* its window's, among those of all threads, from 1 */
    uint64_t window; /* among those of its thread: if two differ by 1, no access lies between them */
    uint32_t thread;
    uint32_t count; /* less than GH_BURST_ACCESSES if the thread has not come that far */
    struct gh_burst_access accesses[GH_BURST_ACCESSES];
};

static inline uintptr_t gh_key_address(uint64_t key) {
    return key & gh_low_bits(GH_KEY_ROLE_SHIFT);
}

/* Such a slot counts a group's blocks. */
static inline bool gh_key_is_group(uint64_t key) {
    return key >> GH_KEY_ROLE_SHIFT == GH_KEY_GROUP_ROLE;
}

static inline uint32_t gh_slot_entry(const struct gh_slot *slot) {
    return slot->grant >> GH_GAP_BITS;
}

/* A slot that is being renewed gives too few. */
static inline uint64_t gh_slot_passed(const struct gh_slot *slot) {
    int64_t passed = (int64_t)(slot->grant & gh_low_bits(GH_GAP_BITS)) - GH_MAX(slot->left, 0);
    return (uint64_t)GH_MAX(passed, 0);
}

enum { GH_SLOTS_PER_PAGE = 256, GH_SLOT_PAGES = GH_SLOT_COUNT / GH_SLOTS_PER_PAGE };

/* A thread's countdowns. When the thread has ended, another takes them over. */
struct gh_thread_slots {
    struct gh_slot slots[GH_SLOT_COUNT];
};
struct gh_counting_thread {
    int32_t owner;                     /* the thread's id */
    uint8_t used_pages[GH_SLOT_PAGES]; /* 1 where those slots are not all empty */
    /* Only the owner uses these. */
    _Alignas(64) int64_t window_left;
    uint64_t window;
    uint64_t burst_serial; /* of the burst that it is filling, or 0 */
    uint32_t burst, burst_count;
    uint32_t mask; /* of its gh_slot_view, in this window */
};

/* An array that only grows. An entry is filled after `count` has passed it, so a copy may have zeroed ones,
 * and ones that refer to entries past a count. `count` may pass the capacity. */
struct gh_access_table {
    void *entries;
    uint64_t count;
};

struct gh_field_books {
    uint64_t report_threshold;
    uint64_t dropped_accesses; /* because a table was full */
    struct gh_access_table modules, groups, instructions, counters, spreads, threads;
    struct gh_access_table bursts; /* its count is that of all windows so far */
    struct gh_thread_slots *slots; /* one for each of `threads` */
};

#endif
