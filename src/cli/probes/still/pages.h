/* Reads the pages that a process has touched, and no others: to read an untouched one would fault it in.
 *
 * The bytes come through /proc/PID/mem. process_vm_readv would pin them, which copies each page that a fork
 * has left shared, and it cannot read one that is inaccessible now. */
#ifndef GH_CLI_PROBES_STILL_PAGES_H
#define GH_CLI_PROBES_STILL_PAGES_H

#include "cli/probes/blocks/blocks.h"

enum { GH_WINDOW_PAGES = 512 };

struct gh_pages {
    int memory, pagemap;    /* descriptors; without the second, every page counts as touched */
    struct gh_range window; /* the addresses of `entries` */
    uint64_t entries[GH_WINDOW_PAGES];
};

/* Takes the descriptors over; a negative one is none. */
void gh_pages_open(struct gh_pages *pages, int memory, int pagemap);
void gh_pages_close(struct gh_pages *pages);

/* The first stretch of the range whose pages are resident or swapped out; empty, at its end, if there is
 * none. Unless `is_shared`, a page that is still its file's does not count. */
struct gh_range gh_pages_next(struct gh_pages *pages, struct gh_range range, bool is_shared);
bool gh_pages_read(const struct gh_pages *pages, uint64_t address, void *copy, size_t bytes);

#endif
