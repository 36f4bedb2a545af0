/* The calls to the recorders that the rest of the library makes. */
#ifndef GH_ENTRY_RECORDER_H
#define GH_ENTRY_RECORDER_H

/* Waits, for a bounded time, until each recorder has read the record of a misuse. It takes no lock and makes
 * no system call but futex, so a signal handler may call it. True if one has put it, with names, on this
 * process's standard error. */
bool gh_tell_recorders_of_misuse(void);
/* Decides whether the fork of a process that has not been read waits, as in profile/high.h. */
void gh_recorder_before_fork(void);

#endif
