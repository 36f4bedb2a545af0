/* Reads the kernel's text files a line at a time, and takes lines apart. No input can make it overrun. */
#ifndef GH_INSPECT_LINES_H
#define GH_INSPECT_LINES_H

#include "inspect/source.h"

/* One file at a time may be open in it. A line that does not fit is skipped. */
struct gh_lines {
    int descriptor;
    int error;
    size_t start, end;
    _Alignas(8) char text[16384];
};

void gh_lines_open(struct gh_lines *lines, const struct gh_source *source, const char *name);
/* Without its newline, and the caller's to change until the next call. NULL at the end and after an error. */
char *gh_lines_next(struct gh_lines *lines);
/* Gives 0, or the negated error that opening or reading met. */
int gh_lines_close(struct gh_lines *lines);

/* Reads as much of a file as fits before a zero byte. Gives its length, or a negated error. */
long gh_read_proc_file(const struct gh_source *source, const char *name, char *text, size_t capacity);

/* Each of these moves `*text` past what it takes, and skips the blanks before a word or a number. */

/* Ends the word with a zero byte. It is empty at the end of the line. */
char *gh_take_word(char **text);
/* In base 10 or 16. Gives 0 if there is none; one too large stops at 2^63. */
uint64_t gh_take_number(char **text, unsigned base);
bool gh_take_prefix(char **text, const char *prefix);
/* "   12 kB", in bytes, and small enough that sums do not overflow. */
uint64_t gh_take_kilobytes(char **text);

/* Whether `item` is in a list such as "rw,memory". */
bool gh_list_has(const char *list, char separator, const char *item);

/* A line of mountinfo. The strings are in that line. */
struct gh_mount {
    uint64_t device;
    const char *root, *point, *type, *options;
};
struct gh_mount gh_take_mount(char *line);
/* "major:minor", as one number. */
uint64_t gh_take_device(char **text, unsigned base);

#endif
