/* What more than one mode asks of the kernel. */
#ifndef GH_ACCESS_SYSTEM_H
#define GH_ACCESS_SYSTEM_H

#include "base/compiler.h"

/* Maps sparse zeroes at an address that hooks know. Gives 0, or the kernel's error code. Unlike
 * gh_map_at, it has no other place to try, so it insists, and its caller must tell the user the cause. */
int gh_reserve_exactly(uintptr_t start, size_t bytes);

/* Makes the loader's name of a module absolute now, because the program may change directory. `path` holds
 * zeroes. */
void gh_store_module_path(char *path, size_t capacity, const char *loader_path);

#endif
