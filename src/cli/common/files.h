/* Files that are installed with the command, and small files of /proc and /sys. */
#ifndef GH_CLI_COMMON_FILES_H
#define GH_CLI_COMMON_FILES_H

#include "base/print.h"

/* The absolute path, to free, of a file or folder of ours. Both arguments are relative to the executable's
 * folder: gh_find_installed("libglassheap.so", "../lib/libglassheap.so"). Says what is missing and gives NULL
 * if neither exists. */
char *gh_find_installed(const char *in_build_tree, const char *when_installed);

/* The content, to free, of the file whose path is formatted, with a zero byte after it. `length` may be NULL.
 * Gives NULL and sets errno on failure. */
GH_PRINTF(2, 3) char *gh_read_file(size_t *length, const char *path_format, ...);
/* False too if it cannot be read. */
bool gh_file_has_text(const char *path, const char *wanted);
/* The start of an open file of /proc as it is now, with a zero byte. False on an error, or with -1 for a
 * file. */
bool gh_reread_file(int descriptor, char *text, size_t capacity);

#endif
