/* Printing that never allocates, takes no lock and leaves errno alone. */
#ifndef GH_BASE_PRINT_H
#define GH_BASE_PRINT_H

#include "base/compiler.h"

#include <stdarg.h>

#define GH_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Text gathers in the buffer and goes to `sink` when that is full and on gh_flush. */
struct gh_printer {
    void (*sink)(struct gh_printer *printer, const char *text, size_t length);
    void *context;  /* the sink's own */
    int descriptor; /* for the printers below; -1 drops the text */
    bool owns_descriptor;
    size_t used;
    char buffer[512];
};

void gh_printer_to_descriptor(struct gh_printer *printer, int descriptor);
/* For text that the host did not ask for: a write that fails raises no signal. */
void gh_printer_to_descriptor_unasked(struct gh_printer *printer, int descriptor);
/* The descriptor of the standard stream that reports go to, or -1 if log_path names a file. */
int gh_log_stream(void);
/* To where reports go: the file that log_path names, or standard error. End with gh_printer_close. */
void gh_printer_to_log(struct gh_printer *printer);
void gh_flush(struct gh_printer *printer);
/* Flushes, and closes a descriptor that the printer opened. */
void gh_printer_close(struct gh_printer *printer);

/* printf's conversions d, u, x, c, s, p and %, with the flags - and 0, a width, a precision for s (either
 * may be *), and the lengths l, ll and z. No floating point. */
GH_PRINTF(2, 3) void gh_print(struct gh_printer *printer, const char *format, ...);
GH_PRINTF(2, 0) void gh_vprint(struct gh_printer *printer, const char *format, va_list arguments);
/* Prints a user's text with its control characters made visible, so that it cannot steer a terminal. */
void gh_print_text(struct gh_printer *printer, const char *text, size_t length);
/* As snprintf. Gives the length stored, which is less than `capacity`. */
GH_PRINTF(3, 4) size_t gh_format(char *text, size_t capacity, const char *format, ...);
GH_PRINTF(3, 0) size_t gh_vformat(char *text, size_t capacity, const char *format, va_list arguments);

/* "412 MiB", "1.5 GiB", "96 B". Gives `text`. */
enum { GH_SIZE_TEXT = 16 };
const char *gh_format_size(char text[GH_SIZE_TEXT], uint64_t bytes);

/* One line in the log: "glassheap: " and the message. */
GH_PRINTF(1, 2) void gh_warn(const char *format, ...);

#endif
