/* Start-up of the library. It is lazy: the first allocation may come before any constructor. */
#ifndef GH_ENTRY_START_H
#define GH_ENTRY_START_H

/* Loads the options and starts the heap, once. Every constructor and exported function of ours calls it. */
void gh_start(void);

#endif
