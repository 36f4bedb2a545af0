/* The printers that write to a descriptor, and the log. */
#include "base/options.h"
#include "base/print.h"
#include "base/sys.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void write_to_descriptor(struct gh_printer *printer, const char *text, size_t length) {
    if (printer->descriptor >= 0)
        gh_write_all(printer->descriptor, text, length);
}

/* A pipe without a reader, or a file at its size limit, answers a write with a fatal signal. The host did not
 * ask for this write, so the signal is held back and then dropped. */
static void write_without_signals(struct gh_printer *printer, const char *text, size_t length) {
    uint64_t raised = 1U << (SIGPIPE - 1) | 1U << (SIGXFSZ - 1);
    uint64_t blocked_before = 0;
    bool held = GH_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &raised, &blocked_before, sizeof raised) == 0;
    bool written = gh_write_all(printer->descriptor, text, length);
    if (!held)
        return;
    raised &= ~blocked_before; /* a signal that the host blocks may be pending for a write of its own */
    struct timespec no_wait = {0};
    if (!written)
        GH_SYSCALL(SYS_rt_sigtimedwait, &raised, 0, &no_wait, sizeof raised);
    GH_SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &raised, 0, sizeof raised);
}

void gh_printer_to_descriptor(struct gh_printer *printer, int descriptor) {
    printer->sink = write_to_descriptor;
    printer->context = NULL;
    printer->descriptor = descriptor;
    printer->owns_descriptor = false;
    printer->used = 0;
}

void gh_printer_to_descriptor_unasked(struct gh_printer *printer, int descriptor) {
    gh_printer_to_descriptor(printer, descriptor);
    printer->sink = write_without_signals;
}

/* A descriptor, or a negated error code. O_NONBLOCK is for a FIFO that nobody reads. */
static long open_log(void) {
    char path[GH_OPTION_TEXT + 32];
    size_t length = 0;
    for (const char *next = gh_options.log_path; *next; next++) {
        if (length + 16 > sizeof path)
            return -ENAMETOOLONG;
        if (next[0] == '%' && next[1] == 'p') {
            length += gh_format(path + length, sizeof path - length, "%ld", GH_SYSCALL(SYS_getpid));
            next++;
        } else {
            path[length++] = *next;
        }
    }
    path[length] = '\0';
    return GH_SYSCALL(SYS_openat, AT_FDCWD, path,
                      O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666);
}

static const char *why_not_opened(long error) {
    switch (error) {
    case ENOENT:
    case ENOTDIR:
        return "its directory does not exist";
    case EACCES:
    case EPERM:
        return "permission is denied";
    case EISDIR:
        return "it is a directory";
    case EROFS:
        return "the file system is read-only";
    case ENOSPC:
        return "the disk is full";
    case EMFILE:
        return "the process has no descriptor left";
    default:
        return "the system refuses it";
    }
}

static void explain_fallback(struct gh_printer *printer, long error) {
    static bool explained;
    if (__atomic_exchange_n(&explained, true, __ATOMIC_RELAXED))
        return;
    struct gh_text path = gh_text_of(gh_options.log_path);
    gh_print(printer, "glassheap: cannot write to log_path ");
    gh_print_text(printer, path.start, path.length);
    gh_print(printer, ": %s (errno %ld); using standard error\n", why_not_opened(error), error);
}

int gh_log_stream(void) {
    struct gh_text path = gh_text_of(gh_options.log_path);
    if (path.length == 0 || gh_text_is(path, "stderr"))
        return STDERR_FILENO;
    return gh_text_is(path, "stdout") ? STDOUT_FILENO : -1;
}

void gh_printer_to_log(struct gh_printer *printer) {
    int stream = gh_log_stream();
    gh_printer_to_descriptor_unasked(printer, stream >= 0 ? stream : STDERR_FILENO);
    if (stream >= 0)
        return;
    long descriptor = open_log();
    if (descriptor < 0) {
        explain_fallback(printer, -descriptor);
        return;
    }
    printer->descriptor = (int)descriptor;
    printer->owns_descriptor = true;
}

void gh_printer_close(struct gh_printer *printer) {
    gh_flush(printer);
    if (printer->owns_descriptor) {
        GH_SYSCALL(SYS_close, printer->descriptor);
        printer->descriptor = -1;
        printer->owns_descriptor = false;
    }
}

void gh_warn(const char *format, ...) {
    struct gh_printer printer;
    gh_printer_to_log(&printer);
    gh_print(&printer, "glassheap: ");
    va_list arguments;
    va_start(arguments, format);
    gh_vprint(&printer, format, arguments);
    va_end(arguments);
    gh_print(&printer, "\n");
    gh_printer_close(&printer);
}

#ifdef GH_CHECKED
void gh_assertion_failed(const char *file, int line, const char *condition) {
    GH_STORE(gh_sys_fault_hook, NULL); /* or the message may be lost */
    gh_warn("internal check failed at %s:%d: %s", file, line, condition);
    abort();
}
#endif
