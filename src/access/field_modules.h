/* The files that `glassheap cc --fields` linked. */
#ifndef GH_ACCESS_FIELD_MODULES_H
#define GH_ACCESS_FIELD_MODULES_H

#include "access/field_tables.h"

/* From a module's constructor, which the loader runs one at a time. */
void gh_fields_add_module(const void *inside);

/* Both give NULL if there is none. `pc` is the code that makes the access. */
const struct gh_access_module *gh_module_of_global(uintptr_t address, uintptr_t pc);
const struct gh_access_module *gh_module_of_thread_local(uintptr_t address, uintptr_t *offset);

#endif
