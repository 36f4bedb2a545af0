/* Records a tree of processes: finds them, reads each as often as the budget allows, and answers their calls.
 *
 * It belongs to one thread, which has SIGINT, SIGTERM, SIGPIPE and SIGXFSZ blocked. The threads that
 * it starts before the first step take no lock, so the process may still fork. */
#ifndef GH_CLI_RECORDER_RECORDER_H
#define GH_CLI_RECORDER_RECORDER_H

#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/process.h"
#include "cli/recording/recording.h"

#include <stdio.h>

typedef void gh_crash_listener(const char *name, pid_t pid, const struct gh_crash *crash,
                               const struct gh_stack stacks[GH_CRASH_STACK_COUNT]);

/* Closes the recording. False if that had nothing to show. */
typedef bool gh_summary_printer(struct gh_recording *recording, FILE *out);

struct gh_recorder_options {
    const char *path; /* NULL for a fresh name */
    bool force;
    uint64_t interval_ms;
    bool interval_given;
    const char *library;           /* the file that the processes most likely use; may be NULL */
    uint64_t cold_idle_ms;         /* 0 for none */
    bool scans;                    /* for lost blocks, at each mark and exit */
    bool guards_all;               /* the processes were told to guard every block */
    gh_crash_listener *tell_crash; /* called as soon as a misuse has its names; may be NULL */
};

struct gh_recorder;

/* Creates the file, empty. With `starts_root`, the root will be a child of this process and is given the
 * token; else the recorder attaches to processes by writing to them. Says what is wrong and gives NULL on
 * failure, with `is_refused` set if the fault is in the file's name. */
struct gh_recorder *gh_recorder_open(const struct gh_recorder_options *options, const char *name,
                                     const char *command, bool starts_root, bool *is_refused);
/* Makes the tables. A root that was just started need not wait for them, and is read first. On failure it
 * says what is wrong, removes the file and frees the recorder. */
bool gh_recorder_start_writing(struct gh_recorder *recorder);
uint64_t gh_recorder_token(const struct gh_recorder *recorder);
const char *gh_recorder_path(const struct gh_recorder *recorder);

/* `helper` is a child of ours that is not to be recorded, or 0. */
void gh_recorder_set_root(struct gh_recorder *recorder, pid_t root, pid_t helper, bool expects_library);

/* Does what is due and waits a moment. Gives whether `descriptor` may be readable. */
bool gh_recorder_step(struct gh_recorder *recorder, int descriptor);
/* A child of ours has ended, with that status from wait. */
void gh_recorder_note_end(struct gh_recorder *recorder, pid_t pid, int wait_status);
/* True if the root is past its last instruction, and its end has been noted. The kernel takes milliseconds to
 * unmap it, in which the recording can be finished. */
bool gh_recorder_note_early_end(struct gh_recorder *recorder);
/* False once every process has ended, or the file takes no more. */
bool gh_recorder_has_work(struct gh_recorder *recorder);

/* Reads what still runs a last time, closes the file and prints the summary. False if something was lost. The
 * process is to end soon after, which frees the recorder. */
bool gh_recorder_finish(struct gh_recorder *recorder, gh_summary_printer *print_summary);
/* Removes the file, when there turned out to be nothing to record. */
void gh_recorder_discard(struct gh_recorder *recorder);

#endif
