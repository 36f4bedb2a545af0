/* The profiler's books, as the collector reads them from this process or another.
 *
 * gh_profile_books leads to everything. All of it is zero until the first sample. A reader takes no lock:
 *
 *   1. copy gh_profile_books;
 *   2. copy the entries of each log up to the `count` in that copy. Only `sites` changes in place, so of the
 *      others a reader needs just what is new since its last visit;
 *   3. for a deep snapshot, copy each shard's table, and read the shard again: if `table` or `capacity`
 *      changed, the table was replaced meanwhile.
 *
 * While the target runs, an entry may name a site, word or module past the counts of step 1. Skip it until
 * the next visit. */
#ifndef GH_PROFILE_LAYOUT_H
#define GH_PROFILE_LAYOUT_H

#include "base/lock.h"

/* ---- Logs: arrays that grow at their end and never move. ---- */

enum { GH_LOG_CHUNKS = 20, GH_LOG_FIRST_CHUNK = 4096 };

/* Chunk k holds gh_log_first_chunk << k entries, from index gh_log_chunk_start(k). */
struct gh_log {
    uint64_t count; /* entries below it are complete, and their chunks exist */
    void *chunks[GH_LOG_CHUNKS];
};

/* Fewer of long entries, since even untouched addresses count against limits. */
GH_INLINE uint64_t gh_log_first_chunk(size_t entry_bytes) {
    return entry_bytes <= sizeof(uint64_t) ? GH_LOG_FIRST_CHUNK : GH_LOG_FIRST_CHUNK / 16;
}

GH_INLINE unsigned gh_log_chunk_of(uint64_t index, size_t entry_bytes) {
    return gh_highest_bit(index / gh_log_first_chunk(entry_bytes) + 1);
}

GH_INLINE uint64_t gh_log_chunk_start(unsigned chunk, size_t entry_bytes) {
    return (gh_log_first_chunk(entry_bytes) << chunk) - gh_log_first_chunk(entry_bytes);
}

/* ---- Frames and modules ---- */

/* A frame is one word: a return address, with the number of the module that held it at that time in the top
 * 16 bits. Module n is entry n - 1 of the module log, and 0 is none (generated code). Look symbols up at the
 * address minus 1. That holds for a frame that a signal interrupted too, which is stored plus 1. */
enum { GH_FRAME_ADDRESS_BITS = 48, GH_MAX_MODULES = 0xfffe, GH_MAX_FRAMES = 128, GH_MAX_BUILD_ID_BYTES = 32 };

GH_INLINE uintptr_t gh_frame_address(uint64_t frame) {
    return frame & gh_low_bits(GH_FRAME_ADDRESS_BITS);
}

GH_INLINE uint32_t gh_frame_module(uint64_t frame) {
    return (uint32_t)(frame >> GH_FRAME_ADDRESS_BITS);
}

/* One file at one address. It enters the log when a stack first passes through it, and stays after dlclose.
 *
 * The path is the loader's: empty for the main program, relative if dlopen was given a relative one. While
 * the module is loaded, /proc/PID/maps has the full path at `start`. */
struct gh_profile_module {
    uintptr_t start, end;
    uintptr_t bias;   /* address in memory minus address in the file */
    uint32_t path_at; /* index in the `paths` log; the text ends with a zero byte */
    uint32_t build_id_bytes;
    uint8_t build_id[GH_MAX_BUILD_ID_BYTES];
    uintptr_t build_id_address; /* this and the rest are the library's own */
    uintptr_t tables_end;
    bool permanent;
    uint32_t python; /* its number in profile/python_runtime.h, or 0 */
};

/* ---- Python's frames ---- */

/* Such a frame has this in place of a module, and the number of a place in place of an address. Place n is
 * entry n - 1 of `places`, and 0 is one that there was no room for. */
enum { GH_PYTHON_MODULE = GH_MAX_MODULES + 1 };
enum { GH_MAX_PLACES = 1 << 20, GH_MAX_SCRIPT_TEXT_BYTES = 1 << 25, GH_VERSION_TEXT = 16 };

GH_INLINE bool gh_frame_is_python(uint64_t frame) {
    return gh_frame_module(frame) == GH_PYTHON_MODULE;
}

/* A line of a function. It outlives the code object. */
struct gh_script_place {
    uint32_t function_at, file_at; /* indexes in `texts`; each text is UTF-8 and ends with a zero byte */
    uint32_t line;
    /* Before Python 3.11, a function's name lacks its classes and outer functions, and this is the line where
     * its definition starts. Otherwise 0. */
    uint32_t unqualified_line;
};

struct gh_script_books {
    struct gh_log places;                /* struct gh_script_place */
    struct gh_log texts;                 /* char */
    char python_unread[GH_VERSION_TEXT]; /* the version of a CPython whose frames cannot be read, or empty */
};

/* ---- The stack depot ---- */

/* A stack is cut into groups of four frames, counted from its outer end, and each distinct group is stored
 * once. The innermost group is always the first four frames, so it may overlap the next or end in zeroes.
 *
 * A stack's first word has its depth above its id; ids count from 1. Then come the positions of its groups in
 * `words`, innermost first, two to a word. */
enum { GH_DEPOT_MAX_STACKS = 1 << 22, GH_DEPOT_MAX_WORDS = 1 << 26, GH_DEPOT_GROUP = 4 };

GH_INLINE size_t gh_second_group_at(size_t depth) {
    return (depth - 1) % GH_DEPOT_GROUP + 1;
}

/* Where a frame is, if the stack's groups are laid end to end. */
GH_INLINE size_t gh_place_of_frame(size_t depth, size_t frame) {
    return frame < gh_second_group_at(depth) ? frame : frame + GH_DEPOT_GROUP - gh_second_group_at(depth);
}

struct gh_depot_books {
    uint64_t bytes;       /* in use by words, starts and indexes */
    uint64_t dropped;     /* times that a new stack found the depot full, or no memory */
    struct gh_log starts; /* uint32_t: entry id - 1 is the stack's first word; `count` is the unique stacks */
    struct gh_log words;  /* uint64_t */
};

/* Unpacks a stack from a flat copy of the words, which may be corrupt. Gives the number of frames. */
GH_INLINE size_t gh_depot_unpack(const uint64_t *words, uint64_t word_count, uint32_t start,
                                 uint64_t frames[GH_MAX_FRAMES]) {
    size_t depth = start < word_count ? GH_MIN(words[start] >> 32, GH_MAX_FRAMES) : 0;
    for (size_t i = 0; i < depth; i++) {
        size_t place = gh_place_of_frame(depth, i);
        size_t group = place / GH_DEPOT_GROUP;
        uint64_t pair_at = (uint64_t)start + 1 + group / 2;
        if (pair_at >= word_count)
            return i;
        uint64_t frame_at = (words[pair_at] >> (group % 2 * 32) & UINT32_MAX) + place % GH_DEPOT_GROUP;
        if (frame_at >= word_count)
            return i;
        frames[i] = words[frame_at];
    }
    return depth;
}

/* ---- Sites and samples ---- */

/* Estimated numbers of blocks count in parts of a block. */
enum { GH_BLOCK_PARTS = 1024 };

/* Weighted, so that `bytes` (requested bytes) and `block_parts` estimate all blocks, sampled or not. */
struct gh_site_sums {
    uint64_t bytes, block_parts, samples;
};

/* Entry n of the `sites` log belongs to stack n. Site 0 has the samples whose stack the depot dropped. Both
 * sums only grow, and live is their difference; clamp it at zero, since a copy is not atomic. */
struct gh_site_totals {
    struct gh_site_sums allocated, freed;
};

/* A live sampled block. It stands for `weight` blocks like it. */
struct gh_sample {
    uintptr_t block; /* 0 in an empty entry */
    uint64_t size_bytes : 48;
    uint64_t isolation : 16; /* not 0 if the block has pages of its own, with no real neighbours */
    uint32_t site : 24;
    uint32_t generation : 8; /* of the process that allocated it */
    float weight;
};

/* What one sample adds to its site. */
GH_INLINE struct gh_site_sums gh_sample_sums(const struct gh_sample *sample) {
    double weight = sample->weight;
    return (struct gh_site_sums){.bytes = (uint64_t)(int64_t)((double)sample->size_bytes * weight + 0.5),
                                 .block_parts = (uint64_t)(int64_t)(weight * (double)GH_BLOCK_PARTS + 0.5),
                                 .samples = 1};
}

enum { GH_SAMPLE_SHARDS = 64 };

/* A hash table, in no useful order. A removal moves entries, so a copy from a busy target can miss a few or
 * have them twice. */
struct gh_sample_shard {
    _Alignas(64) struct gh_sample *table;
    uint64_t capacity, count;
    struct gh_lock lock;
};

/* ---- Blocks that are watched for use, under the option `cold` ---- */

enum { GH_MAX_WATCHED = 4096 };

/* A sampled block whose pages are a mapping of their own, so that smaps tells whether it was touched. */
struct gh_watched_block {
    uintptr_t block; /* 0 in an empty entry */
    uint64_t size_bytes;
    uint64_t serial; /* differs for each block that was ever watched */
    double weight;   /* the blocks that it stands for, after sampling and thinning */
    uint32_t site;
};

/* ---- New highs: profile/high.h ---- */

/* What a recorder writes, in one piece. Levels are of the sampled live bytes, and 0 is none. */
struct gh_high_marks {
    uint64_t fall_bytes;  /* tell of a high above this when it begins to be freed */
    uint64_t rise_bytes;  /* tell as soon as this is passed */
    uint64_t token;       /* the recorder's, for base/bell_words.h */
    uint64_t until_ms;    /* by gh_now_ms; after that the recorder counts as gone */
    uint64_t patience_ms; /* added to the longest wait, while the recorder makes its file */
    uint64_t answered;
};

/* The same for a fork, at which the recorder notes the size of the parent. */
struct gh_fork_marks {
    uint64_t is_wanted;
    uint64_t anonymous_bytes; /* resident, at the last answer */
    uint64_t answered;
};

struct gh_high_books {
    uint64_t live_bytes, top_bytes;
    uint64_t asked; /* above `marks.answered` while a thread waits */
    struct gh_high_marks marks;
    uint64_t forks_asked;
    struct gh_fork_marks fork;
    uint64_t inherited_bytes; /* the answer at the fork that made this process; 0 if there was none */
};

/* The mark for the next high after one of `top_bytes`. */
GH_INLINE uint64_t gh_next_high(uint64_t top_bytes) {
    return top_bytes + GH_MAX(top_bytes / 32, 8 * GH_MIB);
}

/* ---- The root ---- */

enum { GH_PROFILE_RANGES = 256 };

struct gh_profile_range {
    uintptr_t start; /* 0 in an empty entry */
    uint64_t bytes;
};

struct gh_profile_books {
    uint64_t sample_bytes;    /* the mean gap; 0 when sampling is off */
    uint64_t samples_dropped; /* for lack of memory, or because a signal handler re-entered the profiler */
    uint64_t generation;      /* forks since the program started */
    struct gh_high_books high;
    struct gh_depot_books depot;
    struct gh_script_books scripts;
    struct gh_log modules;            /* struct gh_profile_module */
    struct gh_log paths;              /* char */
    struct gh_log sites;              /* struct gh_site_totals */
    struct gh_watched_block *watched; /* GH_MAX_WATCHED entries, or NULL */
    struct gh_sample_shard shards[GH_SAMPLE_SHARDS];
    struct gh_profile_range ranges[GH_PROFILE_RANGES]; /* all the memory that the profiler has mapped */
};

_Static_assert(sizeof(struct gh_sample) == 24, "there can be one for every block");
_Static_assert(sizeof(struct gh_site_totals) == 48, "the collector copies them all each second");

extern GH_HIDDEN struct gh_profile_books gh_profile_books;

#endif
