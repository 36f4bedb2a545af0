/* A growing run of bytes, and a table that numbers distinct runs. Both start zeroed. */
#ifndef GH_CLI_COMMON_BYTES_H
#define GH_CLI_COMMON_BYTES_H

#include "base/print.h"

/* Free `data` at the end. */
struct gh_bytes {
    char *data;
    size_t length, capacity;
};

void gh_bytes_add(struct gh_bytes *bytes, const void *data, size_t length);
GH_PRINTF(2, 3) void gh_bytes_print(struct gh_bytes *bytes, const char *format, ...);

struct gh_key {
    const char *data; /* followed by a zero byte */
    size_t length;
    size_t index;
};

struct gh_key_table {
    struct gh_key **keys; /* in the order of their first use */
    size_t count, capacity;
    struct htab *lookup;
};

/* The key's index. It is copied in if it is new, and the index is then the table's last count. */
size_t gh_key_index(struct gh_key_table *table, const void *data, size_t length);
void gh_key_table_free(struct gh_key_table *table);

#endif
