/* SQLite, for tables that are described as data: one description creates a table, writes a struct to it and
 * reads one back. The first error is kept, and every call after it does nothing. */
#ifndef GH_CLI_RECORDING_DATABASE_H
#define GH_CLI_RECORDING_DATABASE_H

#include "base/print.h"
#include "cli/model/field.h"

#include <sqlite3.h>

/* A row is made from two structs: its head, which says what it belongs to, and its body. */
struct gh_table {
    const char *name;
    const struct gh_model_field *head, *body; /* either may be NULL */
    const char *primary_key;
    const char *parent; /* optional: the table whose `id` the first column of the head holds */
};

struct gh_cached_statement;

struct gh_database {
    sqlite3 *handle;
    int folder;       /* a descriptor, if the path is too long for SQLite; else 0 */
    int error;        /* SQLite's code for the first failure, or 0 */
    int system_error; /* the errno behind it, or 0 */
    struct gh_cached_statement *statements;
    size_t statement_count, statement_capacity;
    char **texts; /* copies of the GH_FIELD_TEXT values that were read; freed at close */
    size_t text_count, text_capacity;
};

/* `parameters` are those of an SQLite URI, such as "mode=rw". Close it also after an error. */
void gh_database_open(struct gh_database *database, const char *path, const char *parameters);
void gh_database_close(struct gh_database *database);
/* Makes it a private copy, and closes the file. */
void gh_database_move_to_memory(struct gh_database *database);
/* For a file that may come from anyone: a view in place of a table, or a trigger, could run for ever. */
void gh_database_distrust(struct gh_database *database);
/* Keeps `code` if it is the first error. Gives whether all is still well. */
bool gh_database_check(struct gh_database *database, int code);
/* The cause of the first error, in words. */
const char *gh_database_problem(const struct gh_database *database);

GH_PRINTF(2, 3) void gh_database_execute(struct gh_database *database, const char *format, ...);
/* The first value of a query; 0 if it has none. */
GH_PRINTF(2, 3) uint64_t gh_database_number(struct gh_database *database, const char *format, ...);

void gh_database_create(struct gh_database *database, const struct gh_table *table);
/* Creates the table, or adds the columns that it lacks. */
void gh_database_complete(struct gh_database *database, const struct gh_table *table);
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
/* For a caller that is done with the GH_FIELD_TEXT value that it has just read. */
void gh_database_free_last_text(struct gh_database *database);
/* The first of those rows, if there is one. */
bool gh_database_get(struct gh_rows rows, void *head, void *body);

#endif
