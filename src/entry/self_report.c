/* The reports that a process prints about itself: on request, and at exit.
 *
 * A lock keeps the lines of two threads' reports apart. It comes before every other lock. */
#define GLASSHEAP_BUILDING
#include "base/options.h"
#include "base/sys.h"
#include "entry/host.h"
#include "entry/start.h"
#include "entry/statistics.h"
#include "inspect/buffer.h"
#include "inspect/inspect.h"

#include <fcntl.h>
#include <glassheap.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

static struct gh_lock report_lock;

/* Many programs close standard error in an exit handler, which runs before ours. So under report_at_exit we
 * keep a copy, with a number that is out of the program's way. */
enum { SPARE_DESCRIPTOR_FROM = 200 };
static int spare_descriptor = -1;
static struct stat spare_file;

static void print_counters_alone(struct gh_printer *printer) {
    struct gh_buffer heap = {0};
    if (gh_buffer_resize(&heap, sizeof(struct gh_heap_snapshot)) && gh_count_heap(heap.data))
        gh_print_statistics(printer, heap.data);
    gh_buffer_free(&heap);
}

static void print_locked(struct gh_printer *printer, bool is_full) {
    struct gh_collector *collector;
    struct gh_snapshot *snapshot = NULL;
    enum gh_inspect_error error = gh_collector_open_self(&gh_root, &collector);
    if (!error)
        error = gh_collect(collector, GH_DEPTH_DEEP, &snapshot);
    if (snapshot && is_full) {
        gh_print(printer, "glassheap: ");
        gh_print_parts(printer, snapshot);
        gh_print_top_sites(printer, snapshot);
        if (snapshot->malloc_from[0])
            gh_print(printer, "  malloc is that of %s, and the heap above has only what it passes on.\n",
                     snapshot->malloc_from);
        else if (snapshot->malloc_replaced[0])
            gh_print(printer, "  glassheap replaced the malloc of %s.\n", snapshot->malloc_replaced);
        gh_print(printer, "\n");
    }
    if (error && (is_full || error == GH_INSPECT_NO_MEMORY))
        gh_print(printer, "glassheap: this process cannot measure itself: %s\n",
                 gh_inspect_error_names[error].meaning);
    if (snapshot && snapshot->books == GH_INSPECT_OK)
        gh_print_statistics(printer, &snapshot->heap);
    else if (!snapshot || snapshot->books != GH_INSPECT_CORRUPT)
        print_counters_alone(printer);
    gh_collector_close(collector);
}

/* A negative descriptor stands for the log. */
static void print_report(int descriptor, bool is_full) {
    struct gh_printer printer;
    gh_start();
    gh_lock(&report_lock);
    if (descriptor < 0)
        gh_printer_to_log(&printer);
    else
        gh_printer_to_descriptor(&printer, descriptor);
    print_locked(&printer, is_full);
    gh_printer_close(&printer);
    gh_unlock(&report_lock);
}

void glassheap_report(void) {
    print_report(-1, true);
    gh_print_guest_report();
}

void __scudo_print_stats(void) {
    print_report(-1, false);
}

GH_EXPORT void malloc_stats(void) {
    print_report(-1, false);
}

/* The program may have closed our copy too, and opened something else under its number. */
static bool spare_is_ours(void) {
    struct stat file = {0};
    return spare_descriptor >= 0 && GH_SYSCALL(SYS_fstat, spare_descriptor, &file) == 0 &&
           file.st_dev == spare_file.st_dev && file.st_ino == spare_file.st_ino;
}

static void reset_in_child(void) {
    report_lock = (struct gh_lock){0};
    /* A daemon must not keep its parent's terminal or pipe open through us. */
    if (spare_is_ours())
        GH_SYSCALL(SYS_close, spare_descriptor);
    spare_descriptor = -1;
}

__attribute__((constructor)) static void start_reports(void) {
    gh_start();
    pthread_atfork(NULL, NULL, reset_in_child);
    if (gh_options.report_at_exit && gh_options.log_path[0] == '\0' &&
        GH_SYSCALL(SYS_fstat, STDERR_FILENO, &spare_file) == 0)
        spare_descriptor = (int)GH_SYSCALL(SYS_fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, SPARE_DESCRIPTOR_FROM);
}

__attribute__((destructor)) static void report_at_exit(void) {
    if (!gh_options.report_at_exit)
        return;
    bool is_closed = GH_SYSCALL(SYS_fcntl, STDERR_FILENO, F_GETFD) < 0;
    print_report(is_closed && spare_is_ours() ? spare_descriptor : -1, true);
}
