/* Reads the heap's books: first the lists that say where its memory is, later its counters.
 *
 * The lists change while they are read. A walk that goes astray is tried again, and the books count as
 * corrupt only if it keeps ending in the same way while nobody holds the list's lock. */
#ifndef GH_INSPECT_HEAP_READER_H
#define GH_INSPECT_HEAP_READER_H

#include "inspect/buffer.h"
#include "inspect/snapshot.h"
#include "inspect/source.h"

struct gh_arena_place {
    uint64_t base;
    uint64_t start, committed_end, end; /* of what the heap has of it */
};

struct gh_large_block {
    uint64_t mapping, mapping_bytes;
    uint64_t base, size_bytes;
    uint16_t state;
    bool isolated;
};

/* All zeroes, with a source and an address, is a new one. */
struct gh_heap_reader {
    const struct gh_source *source;
    uintptr_t address; /* of the books */
    struct gh_heap_books books;
    struct gh_buffer arenas, metadata_arenas; /* struct gh_arena_place, in order */
    struct gh_buffer large_blocks;            /* struct gh_large_block, in order */
    struct gh_buffer leaves;                  /* uint64_t: their addresses */
    struct gh_thread_cache thread_cache;
    struct gh_guarded guarded[512];
    uint64_t leaf_number, leaf_address; /* the last that was looked up */
};

enum gh_inspect_error gh_heap_read_lists(struct gh_heap_reader *reader);
/* Fills all that is not marked deep in the snapshot, and after a deep reading `pushed` too. */
enum gh_inspect_error gh_heap_read_counters(struct gh_heap_reader *reader, struct gh_heap_snapshot *heap,
                                            bool is_deep);
void gh_heap_reader_free(struct gh_heap_reader *reader);

/* Copies the descriptors of `count` units of one arena, from the unit with that number. */
bool gh_heap_read_units(struct gh_heap_reader *reader, uint64_t number, struct gh_unit *units, size_t count);

bool gh_read_guarded_books(const struct gh_source *source, uintptr_t root_address,
                           struct gh_guarded_books *books);
/* Calls `visit` for each live guarded block. False if their records cannot be read. */
bool gh_heap_each_guarded(struct gh_heap_reader *reader, void (*visit)(const struct gh_guarded *, void *),
                          void *context);

/* The snapshot has no class 0. */
GH_INLINE struct gh_class_snapshot *gh_class_of(struct gh_heap_snapshot *heap, unsigned size_class) {
    return &heap->classes[size_class - 1];
}

/* Marks every figure as not measured. */
void gh_heap_snapshot_clear(struct gh_heap_snapshot *heap);

#endif
