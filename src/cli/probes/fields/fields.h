/* The `working_set` and `structs` of a report: JSON from a snapshot, and text from that JSON.
 *
 * docs/working-set.md and docs/field-advice.md list the keys. Names in the JSON are already safe to print. */
#ifndef GH_CLI_PROBES_FIELDS_FIELDS_H
#define GH_CLI_PROBES_FIELDS_FIELDS_H

#include "inspect/access_snapshot.h"

#include <jansson.h>
#include <stdio.h>

/* The debug information that has been read so far. One serves any number of processes and snapshots. */
struct gh_types;
struct gh_types *gh_types_open(void);
void gh_types_close(struct gh_types *types);

/* Both give a new reference, or NULL for what was not measured, as when `access` is NULL. The first is cheap.
 * The second reads the program's files, which need not be running any more. */
json_t *gh_working_set_json(const struct gh_access_snapshot *access,
                            json_t *miss_sites); /* borrowed, or NULL */
json_t *gh_structs_json(struct gh_types *types, const struct gh_access_snapshot *access, int pid);

/* Each prints nothing for NULL or null. */
void gh_print_working_set_summary(FILE *out, const json_t *working_set);
/* After a miss curve it takes fewer lines. */
void gh_print_structs(FILE *out, const json_t *structs, bool follows_misses);

/* Prints the field report for the counts on standard input. Gives an exit status. */
int gh_print_handed_over_fields(int pid);

#endif
