/* The frames that lie in no module: those of generated code, and those that an interpreter has named. Only
 * symbols.c calls these, and symbols.h says what they do.
 *
 * A forked process must get the very frames of its parent, since sums tell inherited stacks by that. So
 * processes share their frames, but for the generated code of a JVM or Node, which do not fork. */
#ifndef GH_CLI_SYMBOLS_LOOSE_H
#define GH_CLI_SYMBOLS_LOOSE_H

#include "cli/symbols/symbols.h"

struct gh_loose;

struct gh_loose *gh_loose_open(bool counts_users);
void gh_loose_close(struct gh_loose *loose);

/* If the module is a JIT compiler's, notes what it takes to find the process's map after its end. */
void gh_loose_note_module(struct gh_loose *loose, pid_t pid, const char *path);
const struct gh_frame *const *gh_loose_generated(struct gh_loose *loose, pid_t pid, uint64_t address);
const struct gh_frame *const *gh_loose_named(struct gh_loose *loose, pid_t pid, const struct gh_frame *named);

void gh_loose_read_maps(struct gh_loose *loose, bool is_last);
void gh_loose_rename(struct gh_loose *loose, gh_frame_listener *listener, void *context);
void gh_loose_tidy(struct gh_loose *loose);
void gh_loose_forget(struct gh_loose *loose, gh_process_filter *is_kept, const void *context);

#endif
