/* A field of a struct, described as data. One row says where it lies, and what it is called in a recording,
 * in the JSON and in Prometheus. The page's types are generated from the same rows. */
#ifndef GH_CLI_MODEL_FIELD_H
#define GH_CLI_MODEL_FIELD_H

#include "base/compiler.h"

/* Its C type. */
enum gh_field_type {
    GH_FIELD_FIGURE, /* uint64_t; GH_UNMEASURED is null */
    GH_FIELD_SIGNED, /* int64_t */
    GH_FIELD_INT,    /* int or uint32_t, not negative */
    GH_FIELD_BOOL,
    GH_FIELD_REAL,   /* double */
    GH_FIELD_LETTER, /* char */
    GH_FIELD_CHARS,  /* an array of char */
    GH_FIELD_TEXT,   /* const char *, which may be NULL */
    GH_FIELD_NAME,   /* an enum, stored by name */
};

struct gh_model_field {
    const char *column; /* NULL ends a list */
    enum gh_field_type type;
    size_t offset, bytes;
    const char *(*name_of)(unsigned value); /* for an enum; NULL past its last value */

    /* Optional. A metric is for numbers and bools only. */
    const char *key; /* in the JSON, with a dot after each object that it is in */
    const char
        *metric; /* after glassheap_; it ends in _total if it counts up, and in _seconds for milliseconds */
    const char *help; /* of the metric */
    bool of_library;  /* meaningless unless the library's books were read */
};

/* Designated members may follow. */
#define GH_FIELD(name, kind, record, member, ...)      \
    {.column = (name),                                 \
     .type = GH_FIELD_##kind,                          \
     .offset = offsetof(struct record, member),        \
     .bytes = sizeof(((struct record *)NULL)->member), \
     __VA_ARGS__}

GH_INLINE const void *gh_field_in(const struct gh_model_field *field, const void *record) {
    return (const char *)record + field->offset;
}

GH_INLINE uint64_t gh_figure_in(const struct gh_model_field *field, const void *record) {
    return *(const uint64_t *)gh_field_in(field, record);
}

#endif
