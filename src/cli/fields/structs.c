#include "cli/fields/fields.h"

struct gh_types *gh_types_open(void) {
    return NULL;
}
void gh_types_close(struct gh_types *types) {
    (void)types;
}
json_t *gh_structs_json(struct gh_types *types, const struct gh_access_snapshot *access, int pid) {
    (void)types, (void)access, (void)pid;
    return NULL;
}
void gh_print_structs(FILE *out, const json_t *structs, size_t limit) {
    (void)out, (void)structs, (void)limit;
}
