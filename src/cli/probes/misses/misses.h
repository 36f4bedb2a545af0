/* The `miss_curve` and `misses` of a report's `working_set`: JSON from a snapshot, and text from that JSON.
 *
 * docs/misses.md lists the keys. Names in the JSON are already safe to print. */
#ifndef GH_CLI_PROBES_MISSES_MISSES_H
#define GH_CLI_PROBES_MISSES_MISSES_H

#include "cli/symbols/symbols.h"
#include "inspect/miss_curve.h"

#include <jansson.h>
#include <stdio.h>

/* Sets both keys, to null if `curve` has no access. `sites` is borrowed, and may be NULL. */
void gh_add_misses(json_t *working_set, const struct gh_miss_curve *curve, json_t *sites);
/* A new reference, or NULL if `books` is NULL. It reads the program's files. */
json_t *gh_miss_sites_json(struct gh_symbols *symbols, const struct gh_miss_books *books, int pid);
/* The number of points in `miss_curve`, and of figures in a site's `misses`. */
size_t gh_miss_curve_points(const struct gh_miss_curve *curve);

/* Sites are ranked by their misses in three caches, as points of the curve: 32 KiB, 1 MiB and 32 MiB. */
enum { GH_SHOWN_CACHES = 3 };
static inline size_t gh_shown_cache(size_t number) {
    return 3 + 5 * number;
}

/* Prints nothing if the misses were not measured. */
void gh_print_misses(FILE *out, const json_t *working_set);
/* Prints the report for the books on standard input. Gives an exit status. */
int gh_print_handed_over_misses(int pid);

static inline json_t *gh_miss_count_json(uint64_t count) {
    return json_integer((json_int_t)GH_MIN(count, (uint64_t)INT64_MAX));
}

#endif
