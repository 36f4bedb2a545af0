/* Which loader the kernel would start for a file. It allocates nothing, leaves errno alone, and makes only
 * the calls that glibc's loader makes. */
#ifndef GH_BASE_PROGRAM_KIND_H
#define GH_BASE_PROGRAM_KIND_H

#include "base/compiler.h"

enum gh_program_kind {
    GH_PROGRAM_MISSING, /* or not to be run */
    GH_PROGRAM_OTHER,   /* a static one, one for musl, or one that cannot be read */
    GH_PROGRAM_PLAIN,   /* a 64-bit one with any other loader */
    GH_PROGRAM_32_BIT,
};

/* That of a script is its interpreter's. */
enum gh_program_kind gh_program_kind(const char *path);
/* This one calls pread, so as not to move the descriptor. */
enum gh_program_kind gh_program_kind_of_file(int file);
bool gh_is_executable(const char *path);
bool gh_has_32_bit_loader(void);

#endif
