/* The loaded files that stacks pass through, and their log.
 *
 * profile/loader.h finds them without a lock. A module gets a number when it is first
 * seen, under gh_profile_log_lock. The number stands for that file at that address for ever: a different
 * file that takes the address gets another. */
#ifndef GH_PROFILE_MODULES_H
#define GH_PROFILE_MODULES_H

#include "base/dynamic_symbols.h"
#include "profile/books.h"
#include "profile/eh_frame.h"

/* A module that is loaded now. The pointers lead into its memory and the loader's. */
struct gh_loaded_module {
    uintptr_t start, end, bias;
    const char *path;
    const uint8_t *build_id;
    uint32_t build_id_bytes;
    struct gh_unwind_tables tables;
    const Elf64_Dyn *dynamic; /* NULL in a static program */
};

bool gh_module_at(uintptr_t address, struct gh_loaded_module *module);
/* True where that is known, so that a guess would only skip callers or follow data. */
bool gh_module_lacks_frame_pointers(const struct gh_loaded_module *module);
/* Its number in the log, or 0 if there is no room. */
uint32_t gh_module_number(const struct gh_loaded_module *module);

GH_INLINE const struct gh_profile_module *gh_logged_module(uint32_t number) {
    return gh_log_entry(&gh_profile_books.modules, number - 1, sizeof(struct gh_profile_module));
}

/* Without a build id, a rebuilt file that is loaded in its predecessor's place may look just the same. Python
 * never unloads its extensions, and conda's have no build id, so there its path and extents must do. */
bool gh_module_is_recognisable(const struct gh_profile_module *logged);

/* Whether this very build of a recognisable module is still what `address` lies in. */
bool gh_module_still_holds(const struct gh_profile_module *logged, uintptr_t address);

#endif
