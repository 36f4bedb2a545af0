/* The field report as text. The JSON may come from a recording, so its texts are made safe again. */
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/probes/fields/fields.h"

enum { BAR_CELLS = 16, LINE_BYTES = 64, WIDEST_NAME = 32, WRAP_COLUMN = 100 };

static uint64_t number_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

/* Gives the columns that it took. */
static int print_safely(FILE *out, const char *before, const char *text, int width, const char *after) {
    char *safe = gh_safe_text(text != NULL ? text : "");
    int columns = fprintf(out, "%s%-*s%s", before, width, safe, after);
    free(safe);
    return columns;
}

static void print_names(FILE *out, const json_t *names) {
    int column = fprintf(out, "    ");
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (column > WRAP_COLUMN)
            column = fprintf(out, "\n    ");
        column += print_safely(out, column > 5 ? " " : "", json_string_value(json_array_get(names, i)), 0,
                               i + 1 < json_array_size(names) ? "," : "\n");
    }
}

static void print_fields(FILE *out, const json_t *fields) {
    uint64_t most = 1;
    size_t name_width = strlen("field");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        most = GH_MAX(most, number_at(field, "reads") + number_at(field, "writes"));
        name_width = GH_MAX(name_width, GH_MIN(strlen(text_at(field, "name")), (size_t)WIDEST_NAME));
    }
    fprintf(out, "  %4s %7s %6s  %-*s %13s %13s\n", "line", "offset", "size", (int)name_width, "field",
            "reads", "writes");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        uint64_t reads = number_at(field, "reads"), writes = number_at(field, "writes");
        uint64_t offset = number_at(field, "offset");
        fprintf(out, "  %4lu %7lu %6lu", offset / LINE_BYTES, offset, number_at(field, "size"));
        print_safely(out, "  ", text_at(field, "name"), (int)name_width, " ");
        fprintf(out, "%13lu %13lu", reads, writes);
        int cells = (int)((double)(reads + writes) / (double)most * (double)BAR_CELLS + 0.5);
        if (json_is_true(json_object_get(field, "hot")))
            fprintf(out, "  hot %.*s", cells, "################");
        fputc('\n', out);
    }
}

static void print_advice(FILE *out, const json_t *entry) {
    uint64_t lines = number_at(entry, "hot_lines"), suggested_lines = number_at(entry, "suggested_hot_lines");
    const json_t *cold = json_object_get(entry, "cold_fields");
    if (suggested_lines < lines) {
        fprintf(out, "  The hot fields cover %lu cache lines, and would cover %lu in this order:\n", lines,
                suggested_lines);
        print_names(out, json_object_get(entry, "suggested_order"));
    }
    if (json_array_size(cold) > 0) {
        fprintf(out,
                "  It would shrink from %lu to %lu bytes, and cover %lu cache line%s, with these cold fields "
                "split off:\n",
                number_at(entry, "size"), number_at(entry, "hot_size"), suggested_lines,
                suggested_lines == 1 ? "" : "s");
        print_names(out, cold);
        if (suggested_lines < lines)
            fputs("  For a large array, split it: a new order leaves the elements as far apart as before.\n",
                  out);
    }
}

static void print_struct(FILE *out, const json_t *entry) {
    print_safely(out, "\n", text_at(entry, "name"), 0, "");
    fprintf(out, ": %lu bytes, %lu reads, %lu writes, fragmentation ratio %lu\n", number_at(entry, "size"),
            number_at(entry, "reads"), number_at(entry, "writes"), number_at(entry, "fragmentation_ratio"));
    const json_t *sites = json_object_get(entry, "sites");
    for (size_t i = 0; i < json_array_size(sites); i++)
        print_safely(out, i == 0 ? "  where: " : "         ", json_string_value(json_array_get(sites, i)), 0,
                     "\n");
    if (strcmp(text_at(entry, "certainty"), "likely") == 0)
        fputs("  The type is uncertain: it is the only struct in reach that fits these sizes and offsets.\n",
              out);
    if (*text_at(entry, "note") != '\0')
        print_safely(out, "  ", text_at(entry, "note"), 0, "\n");
    print_fields(out, json_object_get(entry, "fields"));
    print_advice(out, entry);
}

void gh_print_structs(FILE *out, const json_t *structs, size_t limit) {
    if (!json_is_array(structs))
        return;
    size_t count = json_array_size(structs), shown = limit != 0 ? GH_MIN(count, limit) : count;
    if (count == 0)
        fputs(
            "Field heat: no struct on the heap or in a global has enough accesses; lower report_threshold in "
            "ESAN_OPTIONS, and check that the program has debug information\n",
            out);
    else
        fprintf(out, "Field heat: %zu struct%s, the busiest first\n", count, count == 1 ? "" : "s");
    for (size_t i = 0; i < shown; i++)
        print_struct(out, json_array_get(structs, i));
    if (shown < count)
        fprintf(out, "\n%zu more are in the report's JSON.\n", count - shown);
}
