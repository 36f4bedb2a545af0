#include "cli/common/bytes.h"

#include "cli/common/memory.h"

#include <libiberty/hashtab.h>

void gh_bytes_add(struct gh_bytes *bytes, const void *data, size_t length) {
    if (length == 0)
        return;
    bytes->data = gh_grow(bytes->data, &bytes->capacity, bytes->length + length, 1);
    memcpy(bytes->data + bytes->length, data, length);
    bytes->length += length;
}

void gh_bytes_print(struct gh_bytes *bytes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    gh_bytes_add(bytes, text, strlen(text));
    free(text);
}

static hashval_t hash_key(const void *entry) {
    const struct gh_key *key = entry;
    return iterative_hash(key->data, key->length, 0);
}

static int keys_are_equal(const void *left, const void *right) {
    const struct gh_key *a = left;
    const struct gh_key *b = right;
    return a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}

size_t gh_key_index(struct gh_key_table *table, const void *data, size_t length) {
    if (!table->lookup)
        table->lookup = htab_create(64, hash_key, keys_are_equal, free);
    struct gh_key wanted = {length > 0 ? data : "", length, table->count};
    struct gh_key **slot = (struct gh_key **)htab_find_slot(table->lookup, &wanted, INSERT);
    if (!*slot) {
        *slot = xcalloc(1, sizeof wanted + length + 1);
        wanted.data = memcpy(*slot + 1, wanted.data, length);
        **slot = wanted;
        *GH_APPEND(table->keys, table->count, table->capacity) = *slot;
    }
    return (*slot)->index;
}

void gh_key_table_free(struct gh_key_table *table) {
    if (table->lookup)
        htab_delete(table->lookup);
    free((void *)table->keys);
}
