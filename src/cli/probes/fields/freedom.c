#include "cli/probes/fields/freedom.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"

#include <ctype.h>
#include <dwarf.h>
#include <stdarg.h>

enum { MAX_MEMBERS = 1024 };

/* A run that moves as one also stays as one. */
static void settle(struct gh_freedom *freedom) {
    while (freedom->first < freedom->members.count && freedom->follows[freedom->first])
        freedom->first++;
    while (freedom->end > 0 && freedom->end < freedom->members.count && freedom->follows[freedom->end])
        freedom->end--;
}

void gh_keep_before(struct gh_freedom *freedom, uint64_t offset, const char *why, ...) {
    size_t first = freedom->first;
    while (first < freedom->members.count && gh_member_start(&freedom->members.items[first]) < offset)
        first++;
    if (first == freedom->first)
        return;
    freedom->first = first;
    settle(freedom);
    va_list arguments;
    va_start(arguments, why);
    char *text = xvasprintf(why, arguments);
    va_end(arguments);
    free(freedom->why_first);
    freedom->why_first = gh_safe_text(text);
    free(text);
}

void gh_keep_after(struct gh_freedom *freedom, uint64_t offset, const char *why) {
    size_t end = freedom->end;
    while (end > 0 && gh_member_end(&freedom->members.items[end - 1]) > offset)
        end--;
    freedom->can_split = false;
    if (end == freedom->end)
        return;
    freedom->end = end;
    settle(freedom);
    free(freedom->why_end);
    freedom->why_end = xstrdup(why);
}

void gh_keep_together(struct gh_freedom *freedom, uint64_t start, uint64_t end) {
    const struct gh_member *items = freedom->members.items;
    for (size_t i = 1; i < freedom->members.count; i++)
        freedom->follows[i] |= gh_member_end(&items[i - 1]) > start && gh_member_start(&items[i]) < end;
    settle(freedom);
}

/* Both compilers name their own headers by absolute paths, some of them by way of /usr/bin/.. */
bool gh_is_from_system_header(Dwarf_Die *die) {
    static const char *const folders[] = {"/usr/include/",   "/usr/local/include/", "/lib/gcc/",
                                          "/lib/gcc-cross/", "/lib/clang/",         "/include/c++/"};
    const char *file = dwarf_decl_file(die);
    for (size_t i = 0; file != NULL && i < GH_COUNT_OF(folders); i++)
        if (strstr(file, folders[i]) != NULL)
            return true;
    return false;
}

/* C lets a pointer to a struct stand for one to its first member, and such a cast leaves no trace. Where a
 * base ends in padding, the debug information does not say whether another member would go there. */
static void keep_start(struct gh_freedom *freedom, const struct gh_shape *shape) {
    const struct gh_members *members = &freedom->members;
    uint64_t inherited_end = 0;
    for (size_t i = 0; i < members->count; i++)
        if (members->items[i].is_inherited)
            freedom->first = i + 1;
    for (size_t i = 0; i < shape->field_count; i++)
        if (shape->fields[i].is_fixed)
            inherited_end = GH_MAX(inherited_end, shape->fields[i].offset + shape->fields[i].size_bytes);
    if (freedom->first < members->count &&
        (inherited_end == 0 || inherited_end != gh_member_start(&members->items[freedom->first])))
        freedom->first++;
}

/* An array at the end may be longer than it is declared, also at the end of a struct at the end. */
static void keep_end(struct gh_freedom *freedom, const struct gh_shape *shape) {
    const struct gh_field *last = &shape->fields[shape->field_count - 1];
    Dwarf_Die bare;
    bool is_array = gh_bare_type(&freedom->members.items[freedom->end - 1].type, false, &bare) &&
                    dwarf_tag(&bare) == DW_TAG_array_type;
    while (last->inner != NULL && last->size_bytes == last->element_bytes)
        last = &last->inner->fields[last->inner->field_count - 1];
    bool is_library_class = shape->fields[shape->field_count - 1].inner != NULL &&
                            gh_is_standard_name(shape->fields[shape->field_count - 1].inner->name);
    if (is_array || (!is_library_class && (last->is_opaque || last->size_bytes != last->element_bytes)))
        freedom->end--;
    if (last->is_tail || (is_array && last->size_bytes == last->element_bytes))
        freedom->can_split = false;
}

/* An array of no length in the middle marks a place, for code that copies or clears from there. */
static bool has_marker(const struct gh_members *members) {
    for (size_t i = 0; i + 1 < members->count; i++)
        if (members->items[i].bits == 0 && !members->items[i].is_inherited)
            return true;
    return false;
}

/* `x, y, z` is often used as an array, and with constant indices that leaves no trace in the code. */
static bool are_coordinates(const struct gh_member *a, const struct gh_member *b) {
    if (a->name == NULL || b->name == NULL)
        return false;
    size_t same = 0;
    while (a->name[same] != '\0' && a->name[same] == b->name[same])
        same++;
    char pair[] = {(char)tolower((unsigned char)a->name[same]), (char)tolower((unsigned char)b->name[same]),
                   '\0'};
    return strlen(pair) == 2 && strstr("xyzw rgba", pair) != NULL &&
           strcmp(a->name + same + 1, b->name + same + 1) == 0 && gh_are_like_elements(a, b);
}

struct gh_freedom gh_freedom_of(struct gh_shapes *shapes, const struct gh_shape *shape) {
    Dwarf_Die type = shape->die;
    struct gh_freedom freedom = {.members = gh_read_members(shapes, &type), .can_split = true};
    const struct gh_members *members = &freedom.members;
    freedom.end = members->count;
    freedom.follows = xcalloc(members->count + 1, sizeof *freedom.follows);
    const char *obstacle = NULL;
    if (gh_is_standard_name(shape->name) || gh_is_from_system_header(&type))
        obstacle = "it comes from a system header";
    else if (members->has_virtual_base)
        obstacle = "it has a virtual base";
    else if (members->has_aligned_member)
        obstacle = "a member has an alignment of its own";
    else if (members->count > MAX_MEMBERS)
        obstacle = "it has too many members to search";
    else if (has_marker(members))
        obstacle = "a member of no size marks a place in it";
    else if (!gh_is_laid_out_plainly(members))
        obstacle = "it is packed, or padded by hand";
    if (obstacle != NULL || members->count == 0) {
        gh_keep_before(&freedom, GH_WHOLE_STRUCT, "%s", obstacle != NULL ? obstacle : "");
        return freedom;
    }
    for (size_t i = 1; i < members->count; i++)
        freedom.follows[i] = (members->items[i].is_bit_field && members->items[i - 1].is_bit_field) ||
                             are_coordinates(&members->items[i - 1], &members->items[i]);
    keep_start(&freedom, shape);
    keep_end(&freedom, shape);
    settle(&freedom);
    return freedom;
}

void gh_freedom_free(struct gh_freedom *freedom) {
    free(freedom->members.items);
    free(freedom->follows);
    free(freedom->why_first);
    free(freedom->why_end);
}
