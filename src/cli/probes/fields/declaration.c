#include "cli/probes/fields/declaration.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <dwarf.h>

/* Damaged DWARF may have a type that contains itself. */
enum { MAX_NESTING = 32, MAX_STEPS = 1 << 16 };

struct writer {
    Dwarf_Die outermost;
    bool is_cxx;
    int first_line, last_line; /* of the struct in its file */
    void **defined;            /* the types whose bodies have been written */
    size_t defined_count, defined_capacity;
    int nesting, steps;
};

/* Each function that takes a text to go on with frees it, and gives another to free. */
#define APPEND(text, ...) ((text) = reconcat(text, text, __VA_ARGS__, NULL))

static char *declare(struct writer *writer, Dwarf_Die *owner, char *declarator);

bool gh_is_cxx(Dwarf_Die *die) {
    Dwarf_Die unit;
    int language = dwarf_diecu(die, &unit, NULL, NULL) != NULL ? dwarf_srclang(&unit) : -1;
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

static const char *keyword_of(Dwarf_Die *type) {
    switch (dwarf_tag(type)) {
    case DW_TAG_structure_type:
        return "struct ";
    case DW_TAG_class_type:
        return "class ";
    case DW_TAG_union_type:
        return "union ";
    case DW_TAG_enumeration_type:
        return "enum ";
    default:
        return "";
    }
}

static void remove_all(char *text, const char *part) {
    for (char *at; (at = strstr(text, part)) != NULL;)
        memmove(at, at + strlen(part), strlen(at + strlen(part)) + 1);
}

/* With the namespaces and classes around it, up to the struct that is being declared. */
static char *scoped_name(struct writer *writer, Dwarf_Die *type) {
    char *name = xstrdup(dwarf_diename(type) != NULL ? dwarf_diename(type) : "");
    Dwarf_Die *scopes = NULL;
    int count = writer->is_cxx ? dwarf_getscopes_die(type, &scopes) : 0;
    for (int i = 1; i < count && scopes[i].addr != writer->outermost.addr; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_namespace && !gh_is_aggregate(&scopes[i]))
            break;
        if (dwarf_diename(&scopes[i]) != NULL)
            name = reconcat(name, dwarf_diename(&scopes[i]), "::", name, NULL);
    }
    free(scopes);
    remove_all(name, "(anonymous namespace)::");
    remove_all(name, "__cxx11::");
    return name;
}

static char *declare_member(struct writer *writer, Dwarf_Die *member) {
    char *text = declare(writer, member, xstrdup(dwarf_diename(member) != NULL ? dwarf_diename(member) : ""));
    char *width = xasprintf(" : %lu", gh_attribute_number(member, DW_AT_bit_size, 0));
    APPEND(text, dwarf_hasattr(member, DW_AT_bit_size) ? width : "", ";");
    free(width);
    return text;
}

static char *add_enumerator(char *text, Dwarf_Die *enumerator, int64_t *next) {
    Dwarf_Attribute attribute;
    Dwarf_Sword value = 0;
    dwarf_attr(enumerator, DW_AT_const_value, &attribute);
    if (dwarf_hasform(&attribute, DW_FORM_sdata) || dwarf_hasform(&attribute, DW_FORM_implicit_const))
        dwarf_formsdata(&attribute, &value);
    else
        value = (Dwarf_Sword)gh_attribute_number(enumerator, DW_AT_const_value, 0);
    char *assignment = xasprintf(" = %ld", value);
    APPEND(text, " ", dwarf_diename(enumerator), value != *next ? assignment : "", ",");
    free(assignment);
    *next = (int64_t)((uint64_t)value + 1);
    return text;
}

static char *add_body(struct writer *writer, char *text, Dwarf_Die *type) {
    Dwarf_Die child;
    int64_t next = 0;
    *GH_APPEND(writer->defined, writer->defined_count, writer->defined_capacity) = type->addr;
    APPEND(text, "{");
    GH_FOR_CHILDREN(child, type) {
        if (dwarf_tag(&child) == DW_TAG_enumerator && dwarf_diename(&child) != NULL &&
            dwarf_hasattr(&child, DW_AT_const_value)) {
            text = add_enumerator(text, &child, &next);
        } else if (dwarf_tag(&child) == DW_TAG_member && !dwarf_hasattr(&child, DW_AT_declaration)) {
            char *member = declare_member(writer, &child);
            APPEND(text, " ", member);
            free(member);
        }
    }
    if (text[strlen(text) - 1] == ',')
        text[strlen(text) - 1] = '\0';
    return APPEND(text, " }");
}

static bool was_defined(const struct writer *writer, Dwarf_Die *type) {
    for (size_t i = 0; i < writer->defined_count; i++)
        if (writer->defined[i] == type->addr)
            return true;
    return false;
}

/* In C, a type that is defined among the members belongs to the file, and only its line tells. */
static bool is_defined_inside(struct writer *writer, Dwarf_Die *type) {
    const char *file = dwarf_decl_file(type), *own_file = dwarf_decl_file(&writer->outermost);
    int line = 0;
    return !writer->is_cxx && !dwarf_hasattr(type, DW_AT_declaration) && file != NULL && own_file != NULL &&
           strcmp(file, own_file) == 0 && dwarf_decl_line(type, &line) == 0 && line > writer->first_line &&
           line <= writer->last_line;
}

static char *specifier(struct writer *writer, Dwarf_Die *type) {
    const char *keyword = keyword_of(type), *name = dwarf_diename(type);
    if (*keyword != '\0' && name == NULL) {
        /* Enumerators cannot be declared twice. */
        if (dwarf_tag(type) == DW_TAG_enumeration_type && was_defined(writer, type))
            return declare(writer, type, xstrdup(""));
        return add_body(writer, xstrdup(keyword), type);
    }
    if (*keyword != '\0' && !was_defined(writer, type) && is_defined_inside(writer, type))
        return add_body(writer, concat(keyword, name, " ", NULL), type);
    if (name != NULL && gh_attribute_number(type, DW_AT_encoding, 0) == DW_ATE_complex_float) {
        int bytes = dwarf_bytesize(type);
        return concat("_Complex ", bytes == 8 ? "float" : bytes == 16 ? "double" : "long double", NULL);
    }
    char *scoped = scoped_name(writer, type);
    return reconcat(scoped, writer->is_cxx ? "" : keyword, scoped, NULL);
}

static char *add_bounds(char *declarator, Dwarf_Die *array) {
    Dwarf_Die range;
    GH_FOR_CHILDREN(range, array) {
        uint64_t count = gh_attribute_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1;
        char *bound = xasprintf("%lu", gh_attribute_number(&range, DW_AT_count, count));
        bool is_flexible = !dwarf_hasattr(&range, DW_AT_count) && !dwarf_hasattr(&range, DW_AT_upper_bound);
        APPEND(declarator, "[", is_flexible ? "" : bound, "]");
        free(bound);
    }
    return declarator;
}

static char *add_parameters(struct writer *writer, char *declarator, Dwarf_Die *function) {
    Dwarf_Die parameter, self, object;
    size_t count = 0;
    bool is_const = false, has_prototype = writer->is_cxx || dwarf_hasattr(function, DW_AT_prototyped);
    APPEND(declarator, "(");
    GH_FOR_CHILDREN(parameter, function) {
        if (dwarf_hasattr(&parameter, DW_AT_artificial)) {
            is_const = gh_type_of(&parameter, &self) && gh_type_of(&self, &object) &&
                       dwarf_tag(&object) == DW_TAG_const_type;
        } else if (has_prototype) {
            bool is_rest = dwarf_tag(&parameter) == DW_TAG_unspecified_parameters;
            char *text = is_rest ? xstrdup("...") : declare(writer, &parameter, xstrdup(""));
            APPEND(declarator, count++ > 0 ? ", " : "", text);
            free(text);
        }
    }
    return APPEND(declarator, count == 0 && has_prototype && !writer->is_cxx ? "void)" : ")",
                  is_const ? " const" : "");
}

static char *add_pointer(struct writer *writer, char *declarator, Dwarf_Die *pointer) {
    Dwarf_Attribute attribute;
    Dwarf_Die target, class;
    int tag = dwarf_tag(pointer);
    char *sign = xstrdup(tag == DW_TAG_reference_type          ? "&"
                         : tag == DW_TAG_rvalue_reference_type ? "&&"
                                                               : "*");
    if (dwarf_formref_die(dwarf_attr(pointer, DW_AT_containing_type, &attribute), &class) != NULL) {
        free(sign);
        sign = scoped_name(writer, &class);
        APPEND(sign, "::*");
    }
    bool has_target = gh_type_of(pointer, &target);
    for (int step = 0;
         has_target && step < MAX_NESTING &&
         (dwarf_tag(&target) == DW_TAG_const_type || dwarf_tag(&target) == DW_TAG_volatile_type);
         step++)
        has_target = gh_type_of(&target, &target);
    bool binds_less = has_target && (dwarf_tag(&target) == DW_TAG_array_type ||
                                     dwarf_tag(&target) == DW_TAG_subroutine_type);
    declarator = reconcat(declarator, binds_less ? "(" : "", sign, declarator, binds_less ? ")" : "", NULL);
    free(sign);
    return declarator;
}

static bool is_pointer(int tag) {
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type || tag == DW_TAG_ptr_to_member_type;
}

/* Qualifiers gather until they meet the pointer or the name that they belong to. */
static char *declare_type(struct writer *writer, Dwarf_Die *owner, char *declarator) {
    static const struct {
        int tag;
        const char *word;
    } qualifiers[] = {{DW_TAG_const_type, "const "},
                      {DW_TAG_volatile_type, "volatile "},
                      {DW_TAG_restrict_type, "__restrict "},
                      {DW_TAG_atomic_type, "_Atomic "}};
    char *pending = xstrdup(""), *name = NULL;
    Dwarf_Die type = *owner;
    while (name == NULL && ++writer->steps < MAX_STEPS && gh_type_of(&type, &type)) {
        Dwarf_Attribute attribute;
        dwarf_formref_die(dwarf_attr(&type, DW_AT_signature, &attribute), &type);
        int tag = dwarf_tag(&type);
        size_t qualifier = 0;
        while (qualifier < GH_COUNT_OF(qualifiers) && qualifiers[qualifier].tag != tag)
            qualifier++;
        if (qualifier < GH_COUNT_OF(qualifiers)) {
            if (strstr(pending, qualifiers[qualifier].word) == NULL)
                APPEND(pending, qualifiers[qualifier].word);
        } else if (is_pointer(tag)) {
            declarator = add_pointer(writer, reconcat(declarator, pending, declarator, NULL), &type);
            *pending = '\0';
        } else if (tag == DW_TAG_array_type) {
            declarator = add_bounds(declarator, &type);
        } else if (tag == DW_TAG_subroutine_type) {
            declarator = add_parameters(writer, declarator, &type);
        } else {
            name = specifier(writer, &type);
        }
    }
    APPEND(pending, name != NULL ? name : "void", *declarator != '\0' ? " " : "", declarator);
    free(name);
    free(declarator);
    return pending;
}

/* The declarator with the type of `owner`. */
static char *declare(struct writer *writer, Dwarf_Die *owner, char *declarator) {
    if (writer->nesting >= MAX_NESTING)
        return declarator;
    writer->nesting++;
    char *text = declare_type(writer, owner, declarator);
    writer->nesting--;
    return text;
}

static void add_line(json_t *lines, const char *indent, char *text) {
    char *safe = gh_safe_text(text);
    json_array_append_new(lines, json_sprintf("%s%s", indent, safe));
    free(safe);
    free(text);
}

static const char *access_of(struct writer *writer, Dwarf_Die *member) {
    bool is_class = dwarf_tag(&writer->outermost) == DW_TAG_class_type;
    uint64_t access = gh_attribute_number(member, DW_AT_accessibility, is_class ? DW_ACCESS_private : 0);
    return access == DW_ACCESS_private ? "private" : access == DW_ACCESS_protected ? "protected" : "public";
}

static char *heading(struct writer *writer, const struct gh_members *members) {
    Dwarf_Die *type = &writer->outermost;
    const char *name = dwarf_diename(type);
    char *text = concat(name == NULL                ? "typedef "
                        : strchr(name, '<') != NULL ? "template <> "
                                                    : "",
                        keyword_of(type), NULL);
    char *aligned = xasprintf("__attribute__((aligned(%lu))) ", members->alignment);
    APPEND(text, members->alignment > 1 ? aligned : "", name != NULL ? name : "");
    free(aligned);
    for (size_t i = 0, bases = 0; i < members->count; i++) {
        struct gh_member member = members->items[i];
        if (dwarf_tag(&member.die) != DW_TAG_inheritance)
            continue;
        char *base = declare(writer, &member.die, xstrdup(""));
        APPEND(text, bases++ > 0 ? ", " : " : ", access_of(writer, &member.die), " ", base);
        free(base);
    }
    remove_all(text, "(anonymous namespace)::");
    return APPEND(text, name != NULL ? " {" : "{");
}

static bool has_more_than_data(Dwarf_Die *type) {
    Dwarf_Die child;
    GH_FOR_CHILDREN(child, type) {
        int tag = dwarf_tag(&child);
        bool is_named_type = *keyword_of(&child) != '\0' && dwarf_diename(&child) != NULL;
        if (!dwarf_hasattr(&child, DW_AT_artificial) &&
            (is_named_type || tag == DW_TAG_typedef || dwarf_hasattr(&child, DW_AT_declaration)))
            return true;
    }
    return false;
}

json_t *gh_declaration_json(const struct gh_shape *shape, const struct gh_members *members,
                            const size_t *order) {
    struct writer writer = {.outermost = shape->die};
    writer.is_cxx = gh_is_cxx(&writer.outermost);
    dwarf_decl_line(&writer.outermost, &writer.first_line);
    Dwarf_Die last = members->items[members->count - 1].die;
    dwarf_decl_line(&last, &writer.last_line);

    json_t *lines = json_array();
    add_line(lines, "", heading(&writer, members));
    if (writer.is_cxx && has_more_than_data(&writer.outermost))
        add_line(lines, "    ", xstrdup("/* its types, functions and static members, as they are */"));
    const char *access = dwarf_tag(&writer.outermost) == DW_TAG_class_type ? "private" : "public";
    for (size_t i = 0; i < members->count; i++) {
        struct gh_member member = members->items[order[i]];
        if (member.is_inherited)
            continue;
        if (strcmp(access, access_of(&writer, &member.die)) != 0) {
            access = access_of(&writer, &member.die);
            add_line(lines, "  ", concat(access, ":", NULL));
        }
        add_line(lines, "    ", declare_member(&writer, &member.die));
    }
    const char *scope_end = strrchr(shape->name, ':'),
               *alias = scope_end != NULL ? scope_end + 1 : shape->name;
    add_line(lines, "",
             dwarf_diename(&writer.outermost) != NULL ? xstrdup("};") : concat("} ", alias, ";", NULL));
    free((void *)writer.defined);
    return lines;
}
