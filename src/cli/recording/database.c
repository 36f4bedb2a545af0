#include "cli/recording/database.h"

#include "cli/common/memory.h"
#include "inspect/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct gh_cached_statement {
    const struct gh_table *table;
    const char *clause; /* NULL for the table's INSERT */
    sqlite3_stmt *statement;
};

/* ---- Long paths: SQLite makes each one absolute, and has room for 512 bytes. ---- */

#define VERBATIM_VFS "glassheap-verbatim"

static int keep_path(sqlite3_vfs *vfs, const char *path, int capacity, char *kept) {
    (void)vfs;
    return snprintf(kept, (size_t)capacity, "%s", path) < capacity ? SQLITE_OK : SQLITE_CANTOPEN;
}

/* NULL if the path will do. Otherwise one through a descriptor of its folder, to free, for VERBATIM_VFS. */
static char *shorten_path(struct gh_database *database, const char *path) {
    enum { LONGEST_PATH = 480 };
    static sqlite3_vfs verbatim;
    char *here = path[0] != '/' ? get_current_dir_name() : NULL, *shorter = NULL;
    char *real = realpath(path, NULL);
    bool is_long = real != NULL
                       ? GH_MAX(strlen(real), strlen(path) + (here != NULL ? strlen(here) : 0)) > LONGEST_PATH
                       : errno == ENAMETOOLONG;
    const char *whole = real != NULL ? real : path, *name = lbasename(whole);
    char *folder = xasprintf("%.*s.", (int)(name - whole), whole);
    int descriptor = is_long ? open(folder, O_PATH | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        int above_standard = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        database->folder = GH_MAX(above_standard, 0);
        close(descriptor);
    }
    if (database->folder != 0 && verbatim.zName == NULL) {
        verbatim = *sqlite3_vfs_find(NULL);
        verbatim.zName = VERBATIM_VFS;
        verbatim.xFullPathname = keep_path;
        sqlite3_vfs_register(&verbatim, false);
    }
    if (database->folder != 0)
        shorter = xasprintf("/proc/self/fd/%d/%s", database->folder, name);
    free(folder);
    free(here);
    free(real);
    return shorter;
}

/* ---- Connections ---- */

void gh_database_open(struct gh_database *database, const char *path, const char *parameters) {
    enum { LOCK_WAIT_MS = 2000 };
    *database = (struct gh_database){0};
    /* Spares a lock in each of SQLite's allocations. It is refused, harmlessly, after the first time. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    char *shorter = shorten_path(database, path);
    path = shorter != NULL ? shorter : path;
    /* Escaped, and never bare, since names such as ":memory:" mean something else to SQLite. */
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, path[0] == '/' ? "file:" : "file:./");
    for (const char *at = path; *at != '\0'; at++)
        sqlite3_str_appendf(uri, "%%%02x", (unsigned char)*at);
    sqlite3_str_appendf(uri, "?%s", parameters);
    char *text = sqlite3_str_finish(uri);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX;
    int code = text != NULL
                   ? sqlite3_open_v2(text, &database->handle, flags, shorter != NULL ? VERBATIM_VFS : NULL)
                   : SQLITE_NOMEM;
    if (gh_database_check(database, code))
        sqlite3_busy_timeout(database->handle, LOCK_WAIT_MS);
    sqlite3_free(text);
    free(shorter);
}

void gh_database_close(struct gh_database *database) {
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_finalize(database->statements[i].statement);
    for (size_t i = 0; i < database->text_count; i++)
        free(database->texts[i]);
    free(database->statements);
    free(database->texts);
    sqlite3_close(database->handle);
    if (database->folder != 0)
        close(database->folder);
    *database = (struct gh_database){0};
}

void gh_database_move_to_memory(struct gh_database *database) {
    if (database->error != 0)
        return;
    struct gh_database copy;
    gh_database_open(&copy, "copy", "mode=memory");
    sqlite3_backup *backup =
        copy.error == 0 ? sqlite3_backup_init(copy.handle, "main", database->handle, "main") : NULL;
    int code = backup != NULL ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
    sqlite3_backup_finish(backup);
    if (gh_database_check(database, code & 0xff)) {
        gh_database_close(database);
        *database = copy;
    } else {
        gh_database_close(&copy);
    }
}

void gh_database_distrust(struct gh_database *database) {
    if (database->error == 0) {
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
        sqlite3_db_config(database->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    }
    gh_database_execute(database, "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON");
}

bool gh_database_check(struct gh_database *database, int code) {
    if (database->error == 0 && code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE) {
        /* SQLite does not note the errno of a failed commit. */
        int latest = errno;
        int noted = sqlite3_system_errno(database->handle);
        database->error = code;
        database->system_error = noted != 0 ? noted : latest;
    }
    return database->error == 0;
}

const char *gh_database_problem(const struct gh_database *database) {
    if (database->error == SQLITE_FULL)
        return "the disk is full";
    if (database->error == SQLITE_ERROR)
        return "its tables are not as expected";
    if ((database->error == SQLITE_IOERR || database->error == SQLITE_CANTOPEN) &&
        database->system_error != 0)
        return strerror(database->system_error);
    return sqlite3_errstr(database->error);
}

static int keep_number(void *number, int count, char **values, char **names) {
    (void)names;
    if (count > 0 && values[0] != NULL)
        *(uint64_t *)number = strtoull(values[0], NULL, 10);
    return 0;
}

GH_PRINTF(2, 0) static uint64_t execute(struct gh_database *database, const char *format, va_list arguments) {
    uint64_t number = 0;
    if (database->error != 0)
        return 0;
    char *sql = xvasprintf(format, arguments);
    gh_database_check(database, sqlite3_exec(database->handle, sql, keep_number, &number, NULL));
    free(sql);
    return number;
}

void gh_database_execute(struct gh_database *database, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    execute(database, format, arguments);
    va_end(arguments);
}

uint64_t gh_database_number(struct gh_database *database, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    uint64_t number = execute(database, format, arguments);
    va_end(arguments);
    return number;
}

/* ---- Statements ---- */

static bool is_column(const struct gh_model_field *column) {
    return column != NULL && column->column != NULL;
}

enum listing { NAMES, PLACEHOLDERS, DEFINITIONS };

static const char *sql_type(enum gh_field_type type) {
    if (type == GH_FIELD_REAL)
        return "REAL";
    return type >= GH_FIELD_LETTER ? "TEXT" : "INTEGER";
}

/* The table's columns with commas between them, to free. */
static char *list_columns(const struct gh_table *table, enum listing listing) {
    const struct gh_model_field *lists[] = {table->head, table->body};
    char *text = xstrdup("");
    for (size_t i = 0; i < GH_COUNT_OF(lists); i++) {
        for (const struct gh_model_field *column = lists[i]; is_column(column); column++) {
            text = reconcat(text, text, *text != '\0' ? ", " : "",
                            listing == PLACEHOLDERS ? "?" : column->column, NULL);
            if (listing == DEFINITIONS)
                text = reconcat(text, text, " ", sql_type(column->type), NULL);
        }
    }
    return text;
}

void gh_database_create(struct gh_database *database, const struct gh_table *table) {
    char *columns = list_columns(table, DEFINITIONS);
    /* A key of one column is the row id itself. */
    gh_database_execute(database, "CREATE TABLE %s (%s, PRIMARY KEY (%s))%s", table->name, columns,
                        table->primary_key, strchr(table->primary_key, ',') != NULL ? " WITHOUT ROWID" : "");
    free(columns);
}

void gh_database_complete(struct gh_database *database, const struct gh_table *table) {
    if (gh_database_number(database, "SELECT count(*) FROM sqlite_master WHERE name = '%s'", table->name) ==
        0)
        gh_database_create(database, table);
    for (const struct gh_model_field *column = table->body; is_column(column) && database->error == 0;
         column++) {
        if (sqlite3_table_column_metadata(database->handle, NULL, table->name, column->column, NULL, NULL,
                                          NULL, NULL, NULL) != SQLITE_OK)
            gh_database_execute(database, "ALTER TABLE %s ADD COLUMN %s %s", table->name, column->column,
                                sql_type(column->type));
    }
}

static sqlite3_stmt *prepare(struct gh_database *database, const struct gh_table *table, const char *clause) {
    if (database->error != 0)
        return NULL;
    for (size_t i = 0; i < database->statement_count; i++) {
        if (database->statements[i].table == table && database->statements[i].clause == clause)
            return database->statements[i].statement;
    }
    char *columns = list_columns(table, clause != NULL ? NAMES : PLACEHOLDERS);
    char *sql = clause != NULL ? xasprintf("SELECT %s FROM %s %s", columns, table->name, clause)
                               : xasprintf("INSERT OR REPLACE INTO %s VALUES (%s)", table->name, columns);
    sqlite3_stmt *statement = NULL;
    if (gh_database_check(database, sqlite3_prepare_v2(database->handle, sql, -1, &statement, NULL)))
        *GH_APPEND(database->statements, database->statement_count, database->statement_capacity) =
            (struct gh_cached_statement){table, clause, statement};
    free(sql);
    free(columns);
    return statement;
}

/* ---- Writing ---- */

static int bind(sqlite3_stmt *statement, int index, const struct gh_model_field *column, const void *field) {
    switch (column->type) {
    case GH_FIELD_FIGURE:
        if (!gh_is_measured(*(const uint64_t *)field))
            return sqlite3_bind_null(statement, index);
        return sqlite3_bind_int64(statement, index, *(const int64_t *)field);
    case GH_FIELD_SIGNED:
        return sqlite3_bind_int64(statement, index, *(const int64_t *)field);
    case GH_FIELD_INT:
        return sqlite3_bind_int64(statement, index, *(const uint32_t *)field);
    case GH_FIELD_BOOL:
        return sqlite3_bind_int(statement, index, *(const bool *)field);
    case GH_FIELD_REAL:
        return sqlite3_bind_double(statement, index, *(const double *)field);
    case GH_FIELD_LETTER:
    case GH_FIELD_CHARS:
        return sqlite3_bind_text(statement, index, field, (int)strnlen(field, column->bytes), SQLITE_STATIC);
    case GH_FIELD_TEXT:
        return sqlite3_bind_text(statement, index, *(const char *const *)field, -1, SQLITE_STATIC);
    case GH_FIELD_NAME:
        return sqlite3_bind_text(statement, index, column->name_of(*(const unsigned *)field), -1,
                                 SQLITE_STATIC);
    }
    return SQLITE_MISUSE;
}

void gh_database_put(struct gh_database *database, const struct gh_table *table, const void *head,
                     const void *body) {
    sqlite3_stmt *statement = prepare(database, table, NULL);
    if (statement == NULL)
        return;
    int index = 1;
    for (const struct gh_model_field *column = table->head; is_column(column); column++)
        gh_database_check(database, bind(statement, index++, column, (const char *)head + column->offset));
    for (const struct gh_model_field *column = table->body; is_column(column); column++)
        gh_database_check(database, bind(statement, index++, column, (const char *)body + column->offset));
    if (database->error == 0)
        gh_database_check(database, sqlite3_step(statement));
    sqlite3_reset(statement);
}

/* ---- Reading ---- */

struct gh_rows gh_database_select(struct gh_database *database, const struct gh_table *table,
                                  const char *clause, uint64_t first, uint64_t second) {
    sqlite3_stmt *statement = prepare(database, table, clause);
    const uint64_t parameters[] = {first, second};
    for (int i = 0; i < sqlite3_bind_parameter_count(statement) && i < (int)GH_COUNT_OF(parameters); i++)
        sqlite3_bind_int64(statement, i + 1, (int64_t)parameters[i]);
    return (struct gh_rows){database, table, statement};
}

static void read_text(struct gh_database *database, const char *text, const struct gh_model_field *column,
                      void *field) {
    if (column->type == GH_FIELD_TEXT) {
        char *copy = text != NULL ? xstrdup(text) : NULL;
        if (copy != NULL)
            *GH_APPEND(database->texts, database->text_count, database->text_capacity) = copy;
        *(const char **)field = copy;
        return;
    }
    text = text != NULL ? text : "";
    if (column->type == GH_FIELD_LETTER) {
        *(char *)field = text[0];
    } else if (column->type == GH_FIELD_CHARS) {
        snprintf(field, column->bytes, "%s", text);
    } else {
        unsigned value = 0;
        while (column->name_of(value) != NULL && strcmp(column->name_of(value), text) != 0)
            value++;
        bool known = column->name_of(value) != NULL;
        gh_database_check(database, known ? SQLITE_OK : SQLITE_CORRUPT);
        *(unsigned *)field = known ? value : 0;
    }
}

static void read_field(struct gh_rows *rows, int index, const struct gh_model_field *column, void *field) {
    sqlite3_stmt *statement = rows->statement;
    switch (column->type) {
    case GH_FIELD_FIGURE:
        *(uint64_t *)field = sqlite3_column_type(statement, index) == SQLITE_NULL
                                 ? GH_UNMEASURED
                                 : (uint64_t)sqlite3_column_int64(statement, index);
        break;
    case GH_FIELD_SIGNED:
        *(int64_t *)field = sqlite3_column_int64(statement, index);
        break;
    case GH_FIELD_INT:
        *(uint32_t *)field = (uint32_t)sqlite3_column_int64(statement, index);
        break;
    case GH_FIELD_BOOL:
        *(bool *)field = sqlite3_column_int(statement, index) != 0;
        break;
    case GH_FIELD_REAL:
        *(double *)field = sqlite3_column_double(statement, index);
        break;
    default:
        read_text(rows->database, (const char *)sqlite3_column_text(statement, index), column, field);
    }
}

/* Gives the index after the last column. */
static int read_record(struct gh_rows *rows, int index, const struct gh_model_field *columns, char *record) {
    for (const struct gh_model_field *column = columns; is_column(column); column++) {
        if (record != NULL)
            read_field(rows, index, column, record + column->offset);
        index++;
    }
    return index;
}

bool gh_database_next(struct gh_rows *rows, void *head, void *body) {
    if (rows->statement == NULL)
        return false;
    int code = sqlite3_step(rows->statement);
    if (code == SQLITE_ROW)
        read_record(rows, read_record(rows, 0, rows->table->head, head), rows->table->body, body);
    if (gh_database_check(rows->database, code) && code == SQLITE_ROW)
        return true;
    gh_database_stop(rows);
    return false;
}

void gh_database_stop(struct gh_rows *rows) {
    sqlite3_reset(rows->statement);
    rows->statement = NULL;
}

void gh_database_free_last_text(struct gh_database *database) {
    free(database->texts[--database->text_count]);
}

bool gh_database_get(struct gh_rows rows, void *head, void *body) {
    bool found = gh_database_next(&rows, head, body);
    gh_database_stop(&rows);
    return found;
}
