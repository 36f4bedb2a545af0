/* The functions of jemalloc, tcmalloc and mimalloc that a program may mix with malloc and free. The library
 * exports none of them, because programs look for them to tell which allocator they have. */
#ifndef GH_ENTRY_OTHER_NAMES_H
#define GH_ENTRY_OTHER_NAMES_H

#include "entry/loaded_files.h"

/* Binds those that a displaced allocator defines to this heap, and fills in gh_displaced. It comes before the
 * file's malloc family is redefined. */
void gh_take_over_other_names(const struct gh_loaded_file *allocator);

#endif
