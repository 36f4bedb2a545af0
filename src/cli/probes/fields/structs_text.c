/* The field report as text. The JSON may come from a recording, so its texts are made safe again, and one
 * from an earlier version lacks some keys. Structs are shown in full while there is room, and then on a line
 * each. */
#include "cli/common/json.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/words.h"
#include "cli/probes/fields/fields.h"

enum {
    BAR_CELLS = 16,
    WIDEST_NAME = 32,
    COLUMNS = 100,
    LINES_IN_FULL = 64,
    LINES_BESIDE_MISSES = 32,
    BRIEF_ROWS = 8,
    FIELD_ROWS = 10,
    PLAIN_DECLARATION_LINES = 16, /* a longer one has several members on a line */
};

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static const char *text_of(const json_t *string) {
    return json_is_string(string) ? json_string_value(string) : "";
}

static const char *text_at(const json_t *object, const char *key) {
    return text_of(json_object_get(object, key));
}

static uint64_t accesses_of(const json_t *object) {
    return gh_number_at(object, "reads") + gh_number_at(object, "writes");
}

/* For a name whose end tells it from others. */
static char *clipped_in_middle(const char *text, size_t width) {
    char *safe = gh_safe_text(text);
    if (strlen(safe) <= width)
        return safe;
    const char *end = safe + strlen(safe) - width / 2;
    while ((*end & 0xc0) == 0x80)
        end++;
    char *start = gh_clipped_text(safe, width - width / 2), *whole = concat(start, end, NULL);
    free(start);
    free(safe);
    return whole;
}

/* Breaks the text at spaces. Lines after the first are indented by `hanging`. */
static GH_PRINTF(4, 5) void print_wrapped(FILE *out, int indent, int hanging, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments), *safe = gh_safe_text(text);
    va_end(arguments);
    for (const char *rest = safe; *rest != '\0'; indent = hanging) {
        size_t length = strlen(rest), room = (size_t)(COLUMNS - indent);
        const char *space = length > room ? memrchr(rest, ' ', room + 1) : NULL;
        if (length > room)
            length = space != NULL ? (size_t)(space - rest) : strcspn(rest, " ");
        fprintf(out, "%*s%.*s\n", indent, "", (int)length, rest);
        rest += length + strspn(rest + length, " ");
    }
    free(safe);
    free(text);
}

static char *joined(const json_t *names) {
    char *text = xstrdup("");
    for (size_t i = 0; i < json_array_size(names); i++)
        text = reconcat(text, text, i > 0 ? ", " : "", text_of(json_array_get(names, i)), NULL);
    return text;
}

/* ---- Fields ---- */

/* Bit-fields that share their bytes share their counts too, so in a long struct one row stands for them. */
static bool repeats_row(const json_t *fields, size_t index) {
    const json_t *field = json_array_get(fields, index), *before = json_array_get(fields, index - 1);
    return json_array_size(fields) > FIELD_ROWS + 1 && field != NULL && before != NULL &&
           gh_number_at(field, "offset") == gh_number_at(before, "offset") &&
           accesses_of(field) == accesses_of(before);
}

static bool is_among_busiest(const json_t *fields, size_t index) {
    uint64_t own = accesses_of(json_array_get(fields, index));
    size_t busier = 0;
    for (size_t i = 0; i < json_array_size(fields) && busier < FIELD_ROWS; i++) {
        uint64_t other = accesses_of(json_array_get(fields, i));
        busier += !repeats_row(fields, i) && (other > own || (other == own && i < index));
    }
    return json_array_size(fields) <= FIELD_ROWS + 1 || (own > 0 && busier < FIELD_ROWS);
}

static void print_fields(FILE *out, const json_t *fields) {
    uint64_t most = 1, other_accesses = 0;
    size_t name_width = strlen("field"), others = 0;
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        most = GH_MAX(most, accesses_of(field));
        size_t width = strlen(text_at(field, "name")) + (repeats_row(fields, i + 1) ? strlen(" +7") : 0);
        name_width = GH_MAX(name_width, GH_MIN(width, (size_t)WIDEST_NAME));
    }
    fprintf(out, "  %7s %6s  %-*s %13s %13s\n", "offset", "size", (int)name_width, "field", "reads",
            "writes");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        const json_t *field = json_array_get(fields, i);
        size_t sharers = 0;
        while (repeats_row(fields, i + sharers + 1))
            sharers++;
        bool is_shown = is_among_busiest(fields, i);
        i += sharers;
        if (!is_shown) {
            others += 1 + sharers;
            other_accesses += accesses_of(field);
            continue;
        }
        char *label = xasprintf(sharers > 0 ? "%s +%zu" : "%s", text_at(field, "name"), sharers);
        char *name = gh_clipped_text(label, name_width);
        free(label);
        fprintf(out, "  %7lu %6lu  %-*s %13lu %13lu", gh_number_at(field, "offset"),
                gh_number_at(field, "size"), (int)name_width, name, gh_number_at(field, "reads"),
                gh_number_at(field, "writes"));
        free(name);
        int cells = (int)((double)accesses_of(field) / (double)most * (double)BAR_CELLS + 0.5);
        if (json_is_true(json_object_get(field, "hot")))
            fprintf(out, "  hot %.*s", cells, "################");
        fputc('\n', out);
    }
    if (others > 0)
        fprintf(out, "  %14s  %zu other fields: %lu reads and writes\n", "", others, other_accesses);
}

/* ---- Advice ---- */

static void print_declaration(FILE *out, const json_t *lines) {
    bool packs = json_array_size(lines) > PLAIN_DECLARATION_LINES;
    for (size_t i = 0; i < json_array_size(lines);) {
        const char *first = text_of(json_array_get(lines, i++));
        size_t indent = GH_MIN(strspn(first, " "), 4U);
        char *line = xstrdup(first + indent);
        for (; packs && indent == 4 && i < json_array_size(lines); i++) {
            const char *next = text_of(json_array_get(lines, i));
            if (strspn(next, " ") != indent || strlen(line) + strlen(next) + 5 > COLUMNS)
                break;
            line = reconcat(line, line, next + indent - 1, NULL);
        }
        print_wrapped(out, (int)indent + 4, 12, "%s", line);
        free(line);
    }
}

static void print_order(FILE *out, const json_t *entry) {
    uint64_t saved = gh_number_at(entry, "saved_misses");
    double lines = real_at(entry, "hot_lines"), new_lines = real_at(entry, "suggested_hot_lines");
    if (saved > 0) {
        print_wrapped(out, 2, 2,
                      "This order would save %s misses, %s of the program's:", gh_count_words(saved).text,
                      gh_share_words(saved, gh_number_at(entry, "program_misses")).text);
        print_declaration(out, json_object_get(entry, "declaration"));
        if (new_lines < lines)
            fprintf(out, "  The hot fields cover %g cache lines, and would cover %g.\n", lines, new_lines);
        print_wrapped(out, 2, 2, "%s", text_at(entry, "caution"));
    } else if (new_lines < lines) {
        char *order = joined(json_object_get(entry, "suggested_order"));
        fprintf(out, "  The hot fields cover %g cache lines, and would cover %g in this order:\n", lines,
                new_lines);
        print_wrapped(out, 4, 4, "%s", order);
        free(order);
    }
}

static void print_split(FILE *out, const json_t *entry) {
    uint64_t saved = gh_number_at(entry, "split_saved_misses");
    char *cold = joined(json_object_get(entry, "cold_fields"));
    if (*cold != '\0' && saved > 0)
        fprintf(out, "  A split would save %s misses, %s of the program's.\n", gh_count_words(saved).text,
                gh_share_words(saved, gh_number_at(entry, "program_misses")).text);
    if (*cold != '\0') {
        fprintf(out, "  It would shrink from %lu to %lu bytes with these cold fields %s:\n",
                gh_number_at(entry, "size"), gh_number_at(entry, "hot_size"),
                saved == 0                                              ? "split off"
                : json_is_true(json_object_get(entry, "split_pointer")) ? "behind a pointer"
                                                                        : "in an array of their own");
        print_wrapped(out, 4, 4, "%s", cold);
    }
    free(cold);
}

/* ---- Structs ---- */

static uint64_t best_saving(const json_t *entry) {
    return GH_MAX(gh_number_at(entry, "saved_misses"), gh_number_at(entry, "split_saved_misses"));
}

static void print_struct(FILE *out, const json_t *entry) {
    char *name = gh_clipped_text(text_at(entry, "name"), COLUMNS - 20);
    uint64_t instances = gh_number_at(entry, "instances");
    char *counted =
        instances > 0 ? xasprintf(" %lu instance%s,", instances, instances == 1 ? "" : "s") : NULL;
    fputc('\n', out);
    print_wrapped(out, 0, 2, "%s: %lu byte%s,%s %lu reads, %lu writes, fragmentation ratio %lu", name,
                  gh_number_at(entry, "size"), gh_number_at(entry, "size") == 1 ? "" : "s",
                  counted != NULL ? counted : "", gh_number_at(entry, "reads"), gh_number_at(entry, "writes"),
                  gh_number_at(entry, "fragmentation_ratio"));
    free(counted);
    free(name);
    const json_t *sites = json_object_get(entry, "sites"), *kept = json_object_get(entry, "kept");
    for (size_t i = 0; i < json_array_size(sites); i++) {
        char *site = gh_clipped_text(text_of(json_array_get(sites, i)), COLUMNS - strlen("  where: "));
        fprintf(out, "%s%s\n", i == 0 ? "  where: " : "         ", site);
        free(site);
    }
    print_wrapped(out, 2, 2, "%s", text_at(entry, "note"));
    print_fields(out, json_object_get(entry, "fields"));
    uint64_t misses = gh_number_at(entry, "misses"), all = gh_number_at(entry, "program_misses");
    if (best_saving(entry) == 0 && misses > all / 100)
        fprintf(out, "  It has %s of the program's misses.\n", gh_share_words(misses, all).text);
    print_order(out, entry);
    print_split(out, entry);
    for (size_t i = 0; i < json_array_size(kept); i++)
        print_wrapped(out, 2, 2, "%s", text_of(json_array_get(kept, i)));
}

/* Gives false, and prints nothing, if it would take more than `lines` lines. The first is always printed. */
static bool print_if_it_fits(FILE *out, const json_t *entry, bool is_first, size_t *lines) {
    char *text = NULL;
    size_t length = 0, needed = 0;
    FILE *draft = open_memstream(&text, &length);
    if (draft == NULL)
        xmalloc_failed(BUFSIZ);
    print_struct(draft, entry);
    fclose(draft);
    for (size_t i = 0; i < length; i++)
        needed += text[i] == '\n';
    bool fits = needed <= *lines || is_first;
    if (fits) {
        fputs(text, out);
        *lines -= GH_MIN(needed, *lines);
    }
    free(text);
    return fits;
}

static void print_briefly(FILE *out, const json_t *structs, size_t first, size_t end) {
    fprintf(out, "\n%-36s %7s %10s %13s %13s %7s %7s\n", "struct", "bytes", "instances", "reads", "writes",
            "misses", "saving");
    for (size_t i = first; i < end; i++) {
        const json_t *entry = json_array_get(structs, i);
        uint64_t all = gh_number_at(entry, "program_misses"), instances = gh_number_at(entry, "instances");
        char *name = clipped_in_middle(text_at(entry, "name"), 36);
        fprintf(out, "%-36s %7lu %10s %13lu %13lu %7s %7s\n", name, gh_number_at(entry, "size"),
                instances > 0 ? gh_count_words(instances).text : "-", gh_number_at(entry, "reads"),
                gh_number_at(entry, "writes"),
                all > 0 ? gh_share_words(gh_number_at(entry, "misses"), all).text : "-",
                best_saving(entry) > 0 ? gh_share_words(best_saving(entry), all).text : "-");
        free(name);
    }
}

static void print_heading(FILE *out, const json_t *structs) {
    size_t count = json_array_size(structs);
    const json_t *first = json_array_get(structs, 0), *cache = json_object_get(first, "cache");
    fprintf(out, "Field heat: %zu struct%s, %s first\n", count, count == 1 ? "" : "s",
            best_saving(first) > 0 ? "the largest saving" : "the busiest");
    if (cache != NULL)
        fprintf(out, "The program misses a %lu KiB, %lu-way cache about %s times.%s\n",
                gh_number_at(cache, "size") / GH_KIB, gh_number_at(cache, "ways"),
                gh_count_words(gh_number_at(first, "program_misses")).text,
                best_saving(first) > 0 ? "" : " No safe change of a layout saves much.");
}

void gh_print_structs(FILE *out, const json_t *structs, bool follows_misses) {
    if (!json_is_array(structs))
        return;
    size_t count = json_array_size(structs), shown = 0,
           lines = follows_misses ? LINES_BESIDE_MISSES : LINES_IN_FULL;
    if (count == 0) {
        fputs("Field heat: no struct was counted report_threshold times (in ESAN_OPTIONS). gcc instruments "
              "no local\n"
              "variable whose address is never taken; clang does. Structs also need debug information.\n",
              out);
        return;
    }
    print_heading(out, structs);
    while (shown < count && print_if_it_fits(out, json_array_get(structs, shown), shown == 0, &lines))
        shown++;
    size_t end = GH_MIN(count, shown + BRIEF_ROWS);
    if (shown < count) {
        print_briefly(out, structs, shown, end);
        fprintf(out, "Under `glassheap run`, `glassheap report --json` has all %zu in full.\n", count);
    }
}
