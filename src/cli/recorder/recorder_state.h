/* What the files of the recorder share. Times are those of gh_now_ms, and costs are the recorder's CPU time.
 */
#ifndef GH_CLI_RECORDER_RECORDER_STATE_H
#define GH_CLI_RECORDER_RECORDER_STATE_H

#include "cli/probes/shares.h"
#include "cli/recorder/bell.h"
#include "cli/recorder/link.h"
#include "cli/recorder/lookout.h"
#include "cli/recorder/pace.h"
#include "cli/recorder/partner.h"
#include "cli/recorder/recorder.h"
#include "cli/recorder/stacks.h"
#include "cli/recorder/supplier.h"

#include <sys/queue.h>

/* One process of the tree. */
struct gh_target {
    TAILQ_ENTRY(gh_target) link;
    pid_t pid;
    struct gh_process_status status; /* when it was found */
    bool is_root;
    bool has_workers;    /* it has forked while it was large, so what they inherited counts here alone */
    bool has_own_memory; /* it was found forked, and known not to run in its parent's */
    struct gh_pace pace;
    struct gh_glance glance; /* the last one that found memory */
    uint64_t glance_count;
    uint64_t bytes_at_fork;         /* anonymous, as its parent was found to have; or 0 */
    uint64_t inherited_bytes;       /* an estimate of that, for when it is 0 */
    struct gh_link_place place;     /* where its root was last found, or else its parent's */
    bool is_closed;                 /* to us, when its root was last searched for */
    int sizes_file;                 /* its status, or -1 */
    struct gh_collector *collector; /* NULL until it is first read */
    uint64_t smaps_ms;              /* of the last reading after the start that needed smaps */
    struct gh_snapshot *unstored;   /* the collector's, from before there was a file */
    struct gh_cold *cold;
    uint64_t oom_kills;   /* in its control group, that it is known to have outlived */
    uint64_t oom_rose_ms; /* when a reading first showed more, or 0 */
    uint64_t gone_ms;     /* 0 while it runs */
    int end_file;         /* a pidfd, or -1 */
    /* The size of its mappings of files and shared memory, and that of its parent's at about the fork. */
    uint64_t mapped_bytes, parents_mapped_bytes;
    bool knows_parents_mappings;
    uint64_t steady_bytes, steady_ms; /* anonymous: about what it has had since then */
    uint64_t steady_parent_bytes;     /* that of its parent, if it was steady across the fork; or 0 */

    /* Of the program that it runs now. */
    struct gh_target_program {
        struct gh_writer_process *entry; /* NULL until it is first read */
        uint64_t image;
        struct gh_stacks_progress stacks;
        uint64_t high_water_bytes; /* that its footprint was made from */
        uint64_t borrowed_bytes;   /* resident in the mappings that it inherited, at the last reading */
        uint64_t own_heap_bytes;   /* the most that it was seen to hold of blocks that it did not inherit */
        bool is_in_parents_memory;
        char *structs;
        uint64_t structs_accesses, structs_due_ms; /* that they were made from; when they may be made again */
        struct json_t *miss_sites;
        uintptr_t root_address;
        uint64_t marks_unsent;      /* that have been counted */
        uint64_t socket, socket_ms; /* the first that it had at the last look, and when that was */
        bool has_called_exit, had_socket;
        bool main_has_called_exit; /* and not another thread */
    } program;
};

/* A call that is being answered. */
struct gh_caller {
    pid_t pid;
    struct gh_link_place place;
    size_t index; /* of its entry */
    uint64_t number;
    enum gh_recorder_call call;
    uint64_t stack; /* an address in it */
    char label[GH_LABEL_MAX_BYTES + 1];
};

struct gh_recorder {
    struct gh_recorder_options options;
    char *path;
    bool has_moved; /* to the folder for temporary files */
    char host[256];
    const char *name, *command;
    bool starts_root, awaits_start;
    pid_t root, helper;
    uint64_t started_unix_ms, started_ms, glanced_ms, committed_ms, next_search_ms;

    struct gh_writer *writer;
    bool is_writing; /* false once the file takes no more */
    struct gh_stacks *stacks;
    struct gh_types *types;
    struct gh_symbols *miss_symbols;
    struct gh_budget budget;
    struct gh_pace service_pace; /* of the sum over the tree */
    struct gh_bell *bell;
    uint64_t token;
    struct gh_lookout *lookout;
    struct gh_partner *partner;
    struct gh_supplier *supplier; /* or NULL */
    bool has_seen_call, has_closed_target;

    TAILQ_HEAD(, gh_target) targets;
    struct gh_collector *spent;  /* of the last that ended; the next step closes it, if there is one */
    struct gh_pid_list searched; /* all processes of the machine at the last search, in order */
    uint64_t searched_ms, search_us, newest_id, searches_left;
    uint64_t forked_ms;            /* when a large process last said that it forks, or 0 */
    uint64_t listed_ms, listed_id; /* when /proc was last listed, and the newest id then */
    int newest_id_file;            /* or -1 */

    /* For the summary. */
    int root_signal;
    size_t left_running, marks_lost;
    uint64_t system_oom_kills; /* at the start, and those that have been put down to a process */
    uint64_t oom_limit_bytes;
    pid_t oom_pid; /* the root if it was killed for lack of memory, else the first that was */
};

/* ---- target.c ---- */

struct gh_target *gh_target_add(struct gh_recorder *recorder, pid_t pid,
                                const struct gh_process_status *status);
/* Looks at its size, and reads it if that is due. */
void gh_target_visit(struct gh_recorder *recorder, struct gh_target *target);
/* Tells its pace whether its first reading is urgent. */
void gh_target_note_urgency(const struct gh_recorder *recorder, struct gh_target *target);
/* Reads and stores. `caller` may be NULL, and is released as early as its call allows. */
void gh_target_read(struct gh_recorder *recorder, struct gh_target *target, enum gh_depth depth,
                    enum gh_occasion occasion, const struct gh_caller *caller);
/* Frees it. `wait_status` is NULL unless it was our child. */
void gh_target_remove(struct gh_recorder *recorder, struct gh_target *target, const int *wait_status);
/* Without a word to the recording. */
void gh_target_free(struct gh_recorder *recorder, struct gh_target *target);
void gh_target_note_if_gone(struct gh_target *target);
enum gh_inspect_error gh_target_open_collector(struct gh_target *target);
void gh_skip_marks(struct gh_recorder *recorder, uint64_t count);
/* Takes the kernel's cheap counters. False if it has no memory left. */
bool gh_target_glance(struct gh_target *target);
/* Notes whether it has called exec. */
void gh_target_note_status(struct gh_target *target, const struct gh_process_status *status);
uint64_t gh_system_oom_kills(void);

/* ---- calls.c: the recorder's side of inspect/recorder_link.h ---- */

/* Waits a moment for the root's call from before main. It reads the root into `unstored` and lets it go on,
 * and needs no writer. A call that it misses is answered as any other. */
void gh_answer_start(struct gh_recorder *recorder, struct gh_target *root);
/* Answers whoever waits, also at a new high or a fork. */
void gh_answer_calls(struct gh_recorder *recorder, bool has_rung);
void gh_wake_answered(const struct gh_recorder *recorder, pid_t pid);
void gh_caller_release(const struct gh_recorder *recorder, const struct gh_caller *caller);
/* Its misuse has been printed. If that went where its own text goes, it need not print the stacks again. */
void gh_caller_note_named(const struct gh_caller *caller);
/* Counts the marks that it could not send, renews its lease, and notices a call that did not ring. */
void gh_target_tend_link(struct gh_recorder *recorder, struct gh_target *target);
bool gh_holds_lease(const struct gh_recorder *recorder, struct gh_link_place place);
/* False if its memory cannot be written. */
bool gh_take_lease(const struct gh_recorder *recorder, const struct gh_target *target);
/* Leaves another recorder's in place. */
void gh_end_lease(const struct gh_recorder *recorder, const struct gh_target *target);

/* ---- highs.c: the recorder's side of profile/high.h ---- */

/* Gives whether any process was waiting, at a high or a fork. */
bool gh_answer_highs(struct gh_recorder *recorder);
bool gh_target_is_waiting(const struct gh_target *target);
/* Reads the process if it waits at a new high, and lets it go on. Gives whether it was waiting. */
bool gh_target_answer_high(struct gh_recorder *recorder, struct gh_target *target);
/* Moves the marks above where it is now. `snapshot` is NULL unless it has just been read. */
void gh_target_set_marks(const struct gh_recorder *recorder, struct gh_target *target,
                         const struct gh_snapshot *snapshot);
void gh_target_clear_marks(const struct gh_target *target);

/* ---- scans.c ---- */

/* Starts zeroed. */
struct gh_target_scan {
    struct gh_scan *result;
    struct gh_leaks failure;
    char *problem;
};

/* The snapshot has `leaks` from the first call until the second, also if the scan fails. */
void gh_target_scan(const struct gh_target *target, struct gh_snapshot *snapshot,
                    struct gh_target_scan *scan);
void gh_target_end_scan(struct gh_snapshot *snapshot, struct gh_target_scan *scan);

/* ---- footprint.c ---- */

void gh_footprint_note_glance(struct gh_target *target, struct gh_glance glance);
void gh_footprint_note_birth(struct gh_target *target, const struct gh_target *parent);
/* After a reading. It stores the footprint too. */
void gh_footprint_note(const struct gh_recorder *recorder, struct gh_target *target,
                       const struct gh_snapshot *snapshot);
void gh_footprint_store(struct gh_target *target);
/* Whether its glances alone show a peak that is worth an entry. */
bool gh_footprint_is_large(const struct gh_target *target);

/* ---- ending.c ---- */

/* For a new target. */
void gh_await_end(const struct gh_recorder *recorder, struct gh_target *target);
bool gh_has_crashed(const struct gh_target *target);
/* Once for each target. `wait_status` is NULL unless it was our child. */
struct gh_recorded_process gh_describe_end(struct gh_recorder *recorder, struct gh_target *target,
                                           const int *wait_status);

/* ---- sweep.c: the whole tree at one time ---- */

void gh_sweep_if_due(struct gh_recorder *recorder);
/* After a process has been read, and before it goes on if it waits. */
void gh_sweep_after_reading(struct gh_recorder *recorder, const struct gh_snapshot *snapshot,
                            enum gh_occasion occasion, bool is_mark);

/* ---- search.c ---- */

struct gh_target *gh_target_find(const struct gh_recorder *recorder, pid_t pid);
/* The target with that pid, added if it belongs to the tree; NULL for a stranger. */
struct gh_target *gh_target_adopt(struct gh_recorder *recorder, pid_t pid);
/* False if no process has started on the machine since the last search. */
bool gh_search_may_find(struct gh_recorder *recorder);
/* Adds the forked processes of the tree that are no targets yet. */
void gh_list_unmet(struct gh_recorder *recorder, struct gh_pid_list *list);
/* Spares later searches the root, which has just been started, and the processes that were there before it.
 */
void gh_note_strangers(struct gh_recorder *recorder);
/* Lists the machine's processes. Those that are new and of the tree become targets. */
void gh_search_processes(struct gh_recorder *recorder);

/* ---- output.c ---- */

/* Each creates an empty file and gives its path, to free; or says what is wrong and gives NULL. `is_refused`
 * tells a name that will not do from a disk that is full or failing. */
char *gh_create_named_output(const struct gh_recorder_options *options, bool *is_refused);
char *gh_create_fresh_output(const char *name, bool is_temporary);
/* Says what is wrong with the name, and changes nothing. */
bool gh_check_named_output(const char *path, bool force);
void gh_remove_output(const char *path);
void gh_print_closing_lines(const struct gh_recorder *recorder, bool has_report);

#endif
