/* types OUT: writes the TypeScript types of the JSON's figures, from the tables of src/cli/model. */
#include "cli/model/model.h"

#include <stdio.h>
#include <string.h>

static const char *type_name(enum gh_field_type type) {
    if (type == GH_FIELD_FIGURE)
        return "Figure";
    if (type == GH_FIELD_TEXT)
        return "string | null";
    if (type == GH_FIELD_CHARS || type == GH_FIELD_NAME)
        return "string";
    return type == GH_FIELD_BOOL ? "boolean" : "number";
}

/* As an intersection with one member for each key, which TypeScript merges at every depth. */
static void write_type(FILE *out, const char *name, const struct gh_model_field *fields, bool of_library) {
    fprintf(out, "\nexport type %s =", name);
    for (const struct gh_model_field *field = fields; field->column; field++) {
        if (!field->key || field->of_library != of_library)
            continue;
        int depth = 0;
        fputs("\n    &", out);
        for (const char *key = field->key; *key; depth++) {
            size_t length = strcspn(key, ".");
            fprintf(out, " { %.*s:", (int)length, key);
            key += length + (key[length] == '.');
        }
        fprintf(out, " %s", type_name(field->type));
        while (depth-- > 0)
            fputs(" }", out);
    }
    fputs(";\n", out);
}

int main(int argc, char **argv) {
    FILE *out = argc == 2 ? fopen(argv[1], "we") : NULL;
    if (!out) {
        perror("cannot write the page's types");
        return 1;
    }
    fputs("// Generated from src/cli/model/model.c.\n\nexport type Figure = number | null;\n", out);
    write_type(out, "KernelFigures", gh_snapshot_fields, false);
    write_type(out, "LibraryFigures", gh_snapshot_fields, true);
    write_type(out, "ClassFigures", gh_class_fields, false);
    write_type(out, "CachedMappingFigures", gh_cached_mapping_fields, false);
    write_type(out, "SiteFigures", gh_site_fields, false);
    write_type(out, "MappingFigures", gh_mapping_row_fields, false);
    write_type(out, "ServiceFigures", gh_service_tick_fields, false);
    write_type(out, "LeaksFigures", gh_leaks_fields, false);
    write_type(out, "LostGroupFigures", gh_lost_group_fields, false);
    write_type(out, "HolderFigures", gh_holder_fields, false);
    write_type(out, "CrashFigures", gh_crash_fields, false);
    return fclose(out) != 0;
}
