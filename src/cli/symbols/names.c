#include "cli/symbols/names.h"

#include "base/compiler.h"
#include "cli/common/memory.h"

#include <dwarf.h>
#include <libiberty/demangle.h>

/* Bounds the walks through DWARF that is damaged. */
enum { MAX_STEPS = 32 };

static bool is_mangled(const char *name) {
    return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

char *gh_name_of_symbol(const char *symbol) {
    static const char *const suffixes[] = {"@",      ".cold.",   ".constprop.", ".isra.",     ".part.",
                                           ".llvm.", ".__uniq.", ".lto_priv.",  ".localalias"};
    char *name = xstrdup(symbol);
    for (size_t i = 0; i < GH_COUNT_OF(suffixes); i++) {
        char *suffix = strstr(name, suffixes[i]);
        /* Rust writes :: as two dots. */
        if (suffix && suffix != name && suffix[-1] != '.')
            *suffix = '\0';
    }
    char *last = strrchr(name, '.');
    if (last && last != name && strcmp(last, ".cold") == 0)
        *last = '\0';
    char *demangled = is_mangled(name) ? cplus_demangle(name, DMGL_AUTO) : NULL;
    if (!demangled)
        return name;
    free(name);
    return demangled;
}

static const char *text_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Die declaration_of(Dwarf_Die die) {
    for (int step = 0; step < MAX_STEPS; step++) {
        Dwarf_Attribute link;
        Dwarf_Die next;
        if (!dwarf_attr(&die, DW_AT_abstract_origin, &link) && !dwarf_attr(&die, DW_AT_specification, &link))
            break;
        if (!dwarf_formref_die(&link, &next))
            break;
        die = next;
    }
    return die;
}

/* Moves `scope` to its child that is, or holds, the entry at `offset`. Entries lie in the order of the tree.
 */
static bool step_towards(Dwarf_Die *scope, Dwarf_Off offset) {
    Dwarf_Die child;
    if (dwarf_child(scope, &child) != 0)
        return false;
    do
        *scope = child;
    while (dwarf_siblingof(scope, &child) == 0 && dwarf_dieoffset(&child) <= offset);
    return true;
}

static const char *scope_name(Dwarf_Die *scope) {
    const char *name = text_of(scope, DW_AT_name);
    if (name || dwarf_tag(scope) == DW_TAG_lexical_block)
        return name;
    return dwarf_tag(scope) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}";
}

/* gcc gives no mangled name to a function that other units cannot see, such as a template of the standard
 * library for a local type. Its scopes are then the entries around its declaration. */
static char *name_with_scopes(Dwarf_Die *function, const char *name) {
    Dwarf_Die declaration = declaration_of(*function), scope;
    if (!dwarf_diecu(&declaration, &scope, NULL, NULL))
        return xstrdup(name);
    int language = dwarf_srclang(&scope);
    if (language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
        language == DW_LANG_C11)
        return xstrdup(name);

    Dwarf_Off offset = dwarf_dieoffset(&declaration);
    char *text = xstrdup("");
    for (int step = 0; step < MAX_STEPS && step_towards(&scope, offset); step++) {
        if (dwarf_dieoffset(&scope) >= offset)
            break;
        const char *outer = scope_name(&scope);
        if (outer)
            text = reconcat(text, text, outer, "::", NULL);
    }
    return reconcat(text, text, name, NULL);
}

char *gh_name_of_function(Dwarf_Die *function, const char *symbol) {
    const char *linkage = text_of(function, DW_AT_linkage_name);
    if (!linkage)
        linkage = text_of(function, DW_AT_MIPS_linkage_name);
    if (is_mangled(linkage))
        return gh_name_of_symbol(linkage);
    const char *name = text_of(function, DW_AT_name);
    /* glibc defines __strdup and exports it as strdup, which is the name that people know. */
    bool is_alias = name && symbol && name[0] == '_' && symbol[0] != '_';
    if (symbol && (!name || is_alias || is_mangled(symbol)))
        return gh_name_of_symbol(symbol);
    return name ? name_with_scopes(function, name) : NULL;
}
