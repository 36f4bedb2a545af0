/* Which loaded file an address lies in. It takes no lock, the loader's included.
 *
 * From glibc 2.35 the loader has an index for this. Otherwise its list is walked, which another thread's
 * dlclose may change meanwhile. So an entry is checked to be readable before it is first followed, and it is
 * believed only if the file's own headers agree. A file that holds a return address stays loaded, and the
 * memory of the others is not read. A walk that such a change leads astray finds nothing. */
#ifndef GH_PROFILE_LOADER_H
#define GH_PROFILE_LOADER_H

#include "base/compiler.h"

#include <elf.h>

/* Only the first page is sure to be readable in whichever file is loaded at an address. */
#define GH_FIRST_PAGE_BYTES (4 * GH_KIB)

struct gh_segments {
    const Elf64_Phdr *headers;
    size_t count;
};

struct gh_loaded_file {
    uintptr_t start, end; /* these may cover only a part of it */
    uintptr_t bias;
    const char *path; /* empty for the main program */
    struct gh_segments segments;
};

bool gh_loaded_file_at(uintptr_t address, struct gh_loaded_file *file);
/* True for most files that the program started with, and never for one that can be unloaded. */
bool gh_file_came_at_start(const Elf64_Dyn *dynamic);
/* True if the first page of a file that was loaded from `path` at `start`, and held `address`, can be read.
 * It may be another build's now, or without the index anything else's, so the caller compares its content. */
bool gh_file_may_remain(uintptr_t start, const char *path, uintptr_t address);

#endif
