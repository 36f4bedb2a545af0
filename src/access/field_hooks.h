/* Where the hooks of a program built with --fields enter the library. */
#ifndef GH_ACCESS_FIELD_HOOKS_H
#define GH_ACCESS_FIELD_HOOKS_H

/* From the constructor of each such module; `inside` is any address in it. The first starts the counting. */
void gh_count_fields_of_module(const void *inside);

#endif
