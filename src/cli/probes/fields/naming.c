#include "cli/probes/fields/naming.h"

#include "base/parse.h"
#include "base/text.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"

enum { MAX_MADE_UP_FIELDS = 128, WIDEST_SCALAR_BYTES = 16 };

static char *trimmed(const char *start, size_t length) {
    struct gh_text text = gh_text_trim((struct gh_text){start, length});
    return xstrndup(text.start, text.length);
}

static struct gh_type *type_as_written(const struct gh_program *program, const char *name) {
    static const char *const keywords[] = {"struct ", "class "};
    for (size_t i = 0; i < GH_COUNT_OF(keywords); i++)
        if (strncmp(name, keywords[i], strlen(keywords[i])) == 0)
            name += strlen(keywords[i]) + strspn(name + strlen(keywords[i]), " ");
    Dwarf_Die *die = gh_struct_named(program->shapes, name);
    return die != NULL ? gh_type_from(program->table, die) : NULL;
}

/* Gives NULL, or what is wrong. */
static const char *read_entry(const struct gh_program *program, const char *entry,
                              struct gh_named_types *named) {
    const char *equals = strchr(entry, '=');
    if (equals == NULL || equals == entry)
        return "write FUNCTION=TYPE, FILE:LINE=TYPE or SIZE=TYPE";
    char *name = trimmed(equals + 1, strlen(equals + 1));
    struct gh_named_type type = {.type = type_as_written(program, name)};
    free(name);
    if (type.type == NULL)
        return "the debug information has no struct of that name; check it, or build with "
               "-fno-eliminate-unused-debug-types";
    if (gh_parse_size(entry, (size_t)(equals - entry), &type.size_bytes) != NULL)
        type.where = trimmed(entry, (size_t)(equals - entry));
    *GH_APPEND(named->items, named->count, named->capacity) = type;
    return NULL;
}

/* A comma between the brackets of a template is part of the name. */
static size_t entry_length(const char *text) {
    size_t length = 0;
    for (int depth = 0; text[length] != '\0' && (depth > 0 || strchr(",;\n", text[length]) == NULL); length++)
        depth += (text[length] == '<') - (text[length] == '>');
    return length;
}

void gh_read_named_types(const struct gh_program *program, bool explains, struct gh_named_types *named) {
    for (const char *next = getenv("GLASSHEAP_TYPES"); next != NULL && *next != '\0';) {
        size_t length = entry_length(next);
        char *entry = trimmed(next, length);
        const char *problem = entry[0] != '\0' ? read_entry(program, entry, named) : NULL;
        if (problem != NULL && explains)
            gh_say("ignoring '%s' in GLASSHEAP_TYPES: %s", entry, problem);
        free(entry);
        next += length + (next[length] != '\0');
    }
}

void gh_named_types_free(struct gh_named_types *named) {
    for (size_t i = 0; i < named->count; i++)
        free(named->items[i].where);
    free(named->items);
}

struct gh_type *gh_type_named_for(const struct gh_program *program, const struct gh_named_types *named,
                                  const struct gh_group *group) {
    for (size_t i = 0; i < named->count; i++) {
        const struct gh_named_type *type = &named->items[i];
        if (type->type->size_bytes <= group->size_bytes &&
            (type->where != NULL ? gh_group_passes(program, group, type->where)
                                 : type->size_bytes == group->size_bytes))
            return type->type;
    }
    return NULL;
}

/* ---- Unknown types ---- */

/* The stride of the instructions that walk through the blocks, if they make most of the accesses. */
static uint64_t element_bytes_of(const struct gh_group_use *use) {
    uint64_t stride = gh_common_divisor(use->group->size_bytes, use->group->size_step_bytes), walking = 0;
    for (size_t i = 0; i < use->count; i++) {
        if (use->instructions[i].spread != NULL) {
            stride = gh_common_divisor(stride, use->instructions[i].spread->stride_bytes);
            walking += use->instructions[i].total;
        }
    }
    return walking > use->total / 2 ? stride : use->group->size_bytes;
}

/* Keeps the fields by offset, each as narrow as its narrowest access. False if there are too many. */
static bool add_offset(struct gh_shape *shape, uint64_t offset, uint64_t width_bytes) {
    size_t at = 0;
    while (at < shape->field_count && shape->fields[at].offset < offset)
        at++;
    if (at == shape->field_count || shape->fields[at].offset != offset) {
        (void)GH_APPEND(shape->fields, shape->field_count, shape->field_capacity);
        memmove(&shape->fields[at + 1], &shape->fields[at],
                (shape->field_count - 1 - at) * sizeof *shape->fields);
        shape->fields[at] = (struct gh_field){
            .name = xasprintf("+%lu", offset), .offset = offset, .size_bytes = width_bytes, .alignment = 1};
    }
    shape->fields[at].size_bytes = GH_MIN(shape->fields[at].size_bytes, width_bytes);
    return shape->field_count <= MAX_MADE_UP_FIELDS;
}

static bool add_offsets(struct gh_shape *shape, const struct gh_instruction *instruction) {
    uint64_t width_bytes = instruction->counter->width_bytes;
    for (size_t p = 0; p < instruction->point_count && width_bytes <= WIDEST_SCALAR_BYTES; p++)
        if (!add_offset(shape, instruction->points[p].offset % shape->size_bytes, width_bytes))
            return false;
    return true;
}

struct gh_shape *gh_make_up_shape(const struct gh_group_use *use) {
    struct gh_shape *shape = xcalloc(1, sizeof *shape);
    shape->size_bytes = element_bytes_of(use);
    shape->name = xstrdup("(unknown type)");
    bool is_plausible = shape->size_bytes > 0;
    for (size_t i = 0; i < use->count && is_plausible; i++)
        is_plausible = add_offsets(shape, &use->instructions[i]);
    for (size_t i = 0; i < shape->field_count; i++) {
        struct gh_field *field = &shape->fields[i];
        uint64_t end = i + 1 < shape->field_count ? field[1].offset : shape->size_bytes;
        field->size_bytes = field->element_bytes = GH_MIN(field->size_bytes, end - field->offset);
    }
    if (is_plausible && shape->field_count >= 2)
        return shape;
    gh_shape_free(shape);
    return NULL;
}

char *gh_explain_unknown(const struct gh_program *program, const struct gh_group_use *use) {
    const char *cause = gh_why_untyped(program, use->instructions[0].counter->pc);
    return xstrdup(cause != NULL ? cause
                                 : "No variable of its code gives it a type. Name it with "
                                   "GLASSHEAP_TYPES=FUNCTION=TYPE, for a function that allocates it.");
}
