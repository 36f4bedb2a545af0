#include "access/entry.h"

#include "access/access.h"
#include "access/field_hooks.h"
#include "access/fields.h"
#include "access/host.h"
#include "access/misses/misses.h"
#include "access/runtime/stamps.h"
#include "base/options.h"
#include "base/sys.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Keeps reports from interleaving. Its holder may be interrupted by a signal handler that asks for another.
 */
static struct gh_lock report_lock;
static long reporting_thread;

static _Noreturn void give_up(void) {
    for (;;)
        GH_SYSCALL(SYS_exit_group, 1);
}

void __glassheap_map_shadow(void) {
    if (!gh_host && !gh_meet_host(gh_print_access_report))
        give_up();
    int error = gh_shadow_map();
    if (error == 0)
        return;
    if (error == EEXIST)
        gh_warn(
            "this instrumented program needs the addresses from %p to %p for its shadow, and something is "
            "mapped there; link it as PIE, and run it under no other sanitizer or emulator",
            (void *)GH_SHADOW_GATES, (void *)GH_SHADOW_END);
    else
        gh_warn(
            "this instrumented program cannot reserve %lu TiB of address space for its shadow (errno %d); "
            "lift the address-space limit (`ulimit -v` and `ulimit -d`) and keep vm.overcommit_memory below "
            "2, or measure a plain build with `glassheap wss`",
            (GH_SHADOW_END - GH_SHADOW_GATES) >> 40, error);
    give_up();
}

static void restart_in_child(void) {
    report_lock = (struct gh_lock){0};
    reporting_thread = 0;
    gh_working_set_reset();
    gh_fields_reset();
    gh_misses_reset();
    gh_start_sampler();
}

void __glassheap_start_module(int hooks_version, int counts_fields, const void *inside) {
    int saved_errno = errno;
    if (hooks_version != GH_HOOKS_VERSION) {
        gh_warn("this program was instrumented by another version of glassheap; build it again, with its "
                "instrumented libraries, using this version's `glassheap cc`");
        give_up();
    }
    __glassheap_map_shadow();
    if (!gh_host->root->access) {
        gh_start_host();
        gh_working_set_start();
        GH_PUBLISH(gh_host->root->access, &gh_access_books);
        pthread_atfork(NULL, NULL, restart_in_child);
        gh_start_sampler();
    }
    if (counts_fields)
        gh_count_fields_of_module(inside);
    errno = saved_errno;
}

void __glassheap_map_stamps(void) {
    __glassheap_map_shadow();
    int error = gh_misses_map();
    if (error == 0)
        return;
    gh_warn("this program was built with --misses, and cannot reserve its addresses at %p and %p (errno %d); "
            "link it as PIE and lift `ulimit -v`, or build it without --misses",
            (void *)GH_CLOCK, (void *)GH_STAMPS, error);
    give_up();
}

void __glassheap_start_misses(const void *inside) {
    int saved_errno = errno;
    __glassheap_map_stamps();
    gh_misses_add_module(inside);
    gh_observe_departures(gh_misses_forget_block);
    gh_note_allocations();
    errno = saved_errno;
}

void __glassheap_end_misses(const void *inside) {
    gh_misses_remove_module(inside);
}

static void note_block_for_both(uintptr_t block, size_t size_bytes, const void *caller) {
    gh_fields_note_block(block, size_bytes, caller);
    gh_misses_note_block(block, size_bytes, caller);
}

void gh_note_allocations(void) {
    gh_observe_allocations(!gh_access_books.misses          ? gh_fields_note_block
                           : !gh_access_books.counts_fields ? gh_misses_note_block
                                                            : note_block_for_both);
}

/* ---- Reports ---- */

static void print_report(void) {
    struct gh_source source;
    struct gh_access_reader reader = {0};
    gh_source_of_own_memory(&source);
    const struct gh_access_snapshot *access =
        gh_access_read(&reader, &source, (uintptr_t)&gh_access_books, GH_DEPTH_DEEP);
    if (!access || access->has_fields != gh_access_books.counts_fields)
        gh_warn("there is not enough memory for the whole report of this instrumented program; free some");
    if (access) {
        struct gh_printer printer;
        gh_printer_to_log(&printer);
        int pid = (int)GH_SYSCALL(SYS_getpid);
        if (!access->has_fields || gh_options.names_series)
            gh_print_samples(&printer, pid, &access->working_set);
        gh_print_working_set(&printer, pid, &access->working_set);
        if (access->misses)
            gh_print_miss_report(&printer, access->misses);
        if (access->has_fields)
            gh_print_field_report(&printer, &access->fields);
        gh_printer_close(&printer);
    }
    gh_access_reader_close(&reader);
}

void gh_print_access_report(void) {
    long thread = GH_SYSCALL(SYS_gettid);
    if (GH_LOAD(reporting_thread) == thread) {
        print_report();
        return;
    }
    uint64_t all_signals = UINT64_MAX, blocked = 0;
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, &blocked, sizeof blocked);
    gh_lock(&report_lock);
    GH_STORE(reporting_thread, thread);
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, 0, sizeof blocked);
    print_report();
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &all_signals, 0, sizeof blocked);
    GH_STORE(reporting_thread, 0);
    gh_unlock(&report_lock);
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, 0, sizeof blocked);
}

void __glassheap_before_close(const void *stream) {
    if (stream == stderr ? gh_log_stream() != STDERR_FILENO
                         : stream != stdout || gh_log_stream() != STDOUT_FILENO)
        return;
    int saved_errno = errno;
    gh_print_access_report();
    errno = saved_errno;
}
