/* The bytes of a program's file as the loader would place them, and where its calls and pointers lead.
 *
 * Addresses are those in the file. Thread-local variables get made-up ones around GH_THREAD_POINTER. */
#ifndef GH_CLI_PROBES_FIELDS_BINARY_H
#define GH_CLI_PROBES_FIELDS_BINARY_H

#include "base/compiler.h"

#include <gelf.h>

#define GH_THREAD_POINTER (1ULL << 60)

/* A word that the loader fills in. */
struct gh_relocated_word {
    uint64_t address;
    uint64_t value;   /* 0 if it is in another file */
    const char *name; /* of its symbol, or NULL */
    bool is_in_got;
};

struct gh_binary {
    unsigned machine; /* EM_X86_64 and the like */
    /* The addresses of a file that is always loaded at the same place; both 0 for any other. */
    uint64_t fixed_start, fixed_end;
    uint64_t thread_locals; /* the address of the first; 0 if only the loader knows it */

    struct gh_segment {
        uint64_t address, size_bytes;
        const uint8_t *bytes;
    } *segments;
    size_t segment_count, segment_capacity;
    struct gh_relocated_word *words; /* by address */
    size_t word_count, word_capacity;
};

/* `binary` starts zeroed, and `elf` must outlive it. */
void gh_binary_open(struct gh_binary *binary, Elf *elf);
void gh_binary_close(struct gh_binary *binary);

/* NULL if the file does not have that many bytes there. */
const uint8_t *gh_bytes_at(const struct gh_binary *binary, uint64_t address, uint64_t bytes);
const struct gh_relocated_word *gh_relocated_word_at(const struct gh_binary *binary, uint64_t address);

#endif
