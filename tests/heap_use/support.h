/* What this folder's scenarios share. Most of them only measure: they print figures, and the tests judge. */
#ifndef GH_TESTS_HEAP_USE_SUPPORT_H
#define GH_TESTS_HEAP_USE_SUPPORT_H

#include "scenario.h"

#include <linux/filter.h>

/* Prints a figure for the `figures` fixture. */
void print_figure(const char *name, size_t value);

/* Whether the test has set this variable, which picks a variant of the scenario. */
bool is_asked(const char *variable);

/* None of these allocates. */
size_t page_bytes(void);
size_t thread_page_faults(void);
size_t count_mappings(void);
/* RSS, counted page by page. */
size_t rss_bytes(void);
/* RSS without the pages that the kernel may take back when it wants. */
size_t pinned_bytes(void);
/* The difference, or 0 where `now` is lower. */
size_t growth(size_t before, size_t now);

/* From here on a page fault brings in one ordinary page, so faults measure bytes. */
void forbid_huge_pages(void);

/* Installs a seccomp filter for this thread and what it starts. */
void install_filter(struct sock_filter *instructions, size_t count);

/* With a stack of 256 KiB, so that thousands fit. */
pthread_t start_small_thread(void *(*work)(void *), void *argument);

/* Starts the threads one after the other. Each does `work` with its number, and then waits for `end_pool`. */
void start_idle_pool(size_t threads, void (*work)(size_t number));
void end_pool(void);

/* Replaces 32 blocks at random, with sizes from 16 bytes to `most_bytes`, a power of two, and frees them. */
void use_many_sizes(uint64_t random, size_t steps, size_t most_bytes);

void fill_blocks(char **blocks, size_t count, size_t size);
void free_blocks(char **blocks, size_t count);

#endif
