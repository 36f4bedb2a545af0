/* The command's own memory. libiberty's xmalloc, xcalloc, xrealloc, xstrdup, xstrndup and xasprintf end the
 * program with a message when there is none. */
#ifndef GH_CLI_COMMON_MEMORY_H
#define GH_CLI_COMMON_MEMORY_H

#include <stdlib.h>
#include <string.h>

/* libc declares these; without being told so, libiberty declares them again. */
#define HAVE_DECL_BASENAME 1
#define HAVE_DECL_ASPRINTF 1
#define HAVE_DECL_VASPRINTF 1
#include <libiberty/libiberty.h>

/* Gives `items`, perhaps moved, with room for `needed` of them. New room is zeroed. */
void *gh_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes);

/* Adds a zeroed item to an array and gives its address. `items` is evaluated more than once. */
#define GH_APPEND(items, count, capacity)                                            \
    ((items) = (__typeof__(items))gh_grow((void *)(items), &(capacity), (count) + 1, \
                                          sizeof(__typeof__(*(items)))),             \
     &(items)[(count)++])

struct gh_text_list {
    const char **items;
    size_t count, capacity;
};

#endif
