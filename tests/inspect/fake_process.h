/* A process that exists only as data: its files are texts, and its memory is one struct with small, valid
 * books.
 *
 * Its heap is one arena, of which the first FAKE_RESIDENT_UNITS units are resident:
 *
 *   unit 0   a span of 1024 slots of 64 bytes; slots 0 and 1 are live with 40 bytes, and slot 0 is sampled
 *   unit 1   a run that holds a block of FAKE_RUN_BYTES
 *   unit 2   free
 *
 * and one large block that was never touched. */
#ifndef FAKE_PROCESS_H
#define FAKE_PROCESS_H

#include "inspect/inspect.h"

#include <elf.h>

#define FAKE_ARENA (UINT64_C(1) << GH_LEAF_SHIFT)
enum { FAKE_RESIDENT_UNITS = 3, FAKE_RUN_BYTES = 60000, FAKE_LARGE_UNIT = 1024, FAKE_LARGE_BYTES = 8 << 20 };

struct fake_memory {
    _Alignas(65536) Elf64_Ehdr header;
    Elf64_Phdr segments[2];
    struct {
        Elf64_Nhdr header;
        char name[12];
        int64_t distance;
    } note;
    struct gh_root root;
    struct gh_heap_books heap;
    struct gh_profile_books profile;
    struct gh_leaf *page_map[2];
    struct gh_thread_cache *thread_caches[1];
    struct gh_thread_cache thread_cache;
    uint16_t states[1024];
    uint32_t starts[1];
    uint64_t words[GH_DEPOT_GROUP + 2];
    struct gh_profile_module modules[1];
    char paths[16];
    struct gh_site_totals sites[2];
    struct gh_sample samples[4];
    struct gh_mapping_books mappings;
    struct gh_region regions[2];
    struct gh_mapping_site mapping_sites[1];
    struct gh_leaf leaf;
};

extern struct fake_memory fake_memory;

/* Sets memory and files to their valid state. Of the leaf, it resets only the parts that are in use. */
void fake_reset(void);
/* Sets a file, under the name that the source is asked for. The text is not copied; NULL removes the file. */
void fake_set_file(const char *name, const void *text, size_t length);
void fake_set_text(const char *name, const char *text);
const struct gh_source *fake_source(void);

/* Takes a deep reading and a shallower one, and prints them in every form. Aborts if a snapshot breaks a
 * promise. */
void fake_read_and_check(void);

#endif
