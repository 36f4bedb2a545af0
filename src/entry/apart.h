/* A helper thread with a table of descriptors of its own, for work that opens files while the program runs.
 * In the program's table, a descriptor of ours could be closed by the program and its number reused, and we
 * would then read, write or close the program's file. One thread at a time may use it. */
#ifndef GH_ENTRY_APART_H
#define GH_ENTRY_APART_H

#include <stdbool.h>

/* False if there can be no such thread. A forked child may start it again. */
bool gh_apart_start(void);
/* Waits until the thread has run `work`, which finds no descriptor open. */
void gh_run_apart(void (*work)(void));
/* Waits until the thread has ended. The last thread of a process runs `exit`, and in this one the program's
 * buffers and exit handlers would find no descriptor to write to. */
void gh_apart_end(void);

#endif
