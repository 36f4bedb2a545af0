/* SQLite, for tables that are described as data: one description creates a table, writes a struct to it and
 * reads one back. The first error is kept, and every call after it does nothing. */
#ifndef GH_CLI_RECORDING_DATABASE_H
#define GH_CLI_RECORDING_DATABASE_H

#include "base/print.h"

#include <sqlite3.h>

/* The C type of a column's field. */
enum gh_column_type {
    GH_COLUMN_FIGURE, /* uint64_t; GH_UNMEASURED is NULL */
    GH_COLUMN_SIGNED, /* int64_t */
    GH_COLUMN_INT,    /* int or uint32_t, not negative */
    GH_COLUMN_BOOL,
    GH_COLUMN_REAL,   /* double */
    GH_COLUMN_LETTER, /* char */
    GH_COLUMN_CHARS,  /* an array of char */
    GH_COLUMN_TEXT,   /* const char *, which may be NULL */
    GH_COLUMN_NAME,   /* an enum, stored by name */
};

struct gh_column {
    const char *name; /* NULL ends a list */
    enum gh_column_type type;
    size_t offset, bytes;
    const char *(*name_of)(unsigned value); /* for an enum; NULL past its last value */
};

#define GH_COLUMN_WITH(name, type, record, member, name_of)                                            \
    {name, GH_COLUMN_##type, offsetof(struct record, member), sizeof(((struct record *)NULL)->member), \
     name_of}
#define GH_COLUMN(name, type, record, member) GH_COLUMN_WITH(name, type, record, member, NULL)

/* A row is made from two structs: its head, which says what it belongs to, and its body. */
struct gh_table {
    const char *name;
    const struct gh_column *head, *body; /* either may be NULL */
    const char *primary_key;
    const char *parent; /* optional: the table whose `id` the first column of the head holds */
};

struct gh_cached_statement;

struct gh_database {
    sqlite3 *handle;
    int error;        /* SQLite's code for the first failure, or 0 */
    int system_error; /* the errno behind it, or 0 */
    struct gh_cached_statement *statements;
    size_t statement_count, statement_capacity;
    char **texts; /* copies of the GH_COLUMN_TEXT values that were read; freed at close */
    size_t text_count, text_capacity;
};

/* `parameters` are those of an SQLite URI, such as "mode=rw". Close it also after an error. */
void gh_database_open(struct gh_database *database, const char *path, const char *parameters);
void gh_database_close(struct gh_database *database);
/* Keeps `code` if it is the first error. Gives whether all is still well. */
bool gh_database_check(struct gh_database *database, int code);
/* The cause of the first error, in words. */
const char *gh_database_problem(const struct gh_database *database);

GH_PRINTF(2, 3) void gh_database_execute(struct gh_database *database, const char *format, ...);
/* The first value of a query; 0 if it has none. */
GH_PRINTF(2, 3) uint64_t gh_database_number(struct gh_database *database, const char *format, ...);

void gh_database_create(struct gh_database *database, const struct gh_table *table);
/* Adds a row, or replaces the one with the same key. */
void gh_database_put(struct gh_database *database, const struct gh_table *table, const void *head,
                     const void *body);

/* The rows that `clause`, a literal, picks; it may use ?1 and ?2. Read them to the end, or stop with
 * gh_database_stop, before the same query starts again. */
struct gh_rows {
    struct gh_database *database;
    const struct gh_table *table;
    sqlite3_stmt *statement;
};
struct gh_rows gh_database_select(struct gh_database *database, const struct gh_table *table,
                                  const char *clause, uint64_t first, uint64_t second);
/* False after the last row. `head` or `body` may be NULL. */
bool gh_database_next(struct gh_rows *rows, void *head, void *body);
void gh_database_stop(struct gh_rows *rows);
/* The first of those rows, if there is one. */
bool gh_database_get(struct gh_rows rows, void *head, void *body);

#endif
