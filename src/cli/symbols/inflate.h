/* Compressed DWARF, as distributions ship it.
 *
 * libdw inflates every section when it opens a file, which for libc would be most of what a short `run`
 * costs. Here it is done first, and only for the sections that name frames. Where the file lists the
 * addresses of its units, the two largest sections are inflated only as far as the units that are asked for.
 */
#ifndef GH_CLI_SYMBOLS_INFLATE_H
#define GH_CLI_SYMBOLS_INFLATE_H

#include "cli/symbols/ranges.h"

#include <elfutils/libdw.h>
#include <gelf.h>

struct gh_inflated_section {
    uint8_t *start;
    size_t bytes, ready_bytes; /* the rest reads as zeroes */
    const uint8_t *packed;
    size_t packed_bytes;
    struct z_stream_s *stream; /* while a part is ready */
};

/* Of one file. Starts zeroed, and must outlive the file. */
struct gh_inflated {
    struct gh_inflated_section *sections;
    size_t count, capacity;
    struct gh_inflated_section info, lines; /* empty unless they are put off */
    struct gh_address_ranges units;         /* to offsets in `info` */
};

/* Changes `elf`, which may be NULL, in memory: compressed sections that frames do not need become empty, so
 * variables can no longer be located. A section that cannot be inflated here is left to libdw. */
void gh_inflate_for_frames(struct gh_inflated *inflated, Elf *elf, bool may_put_off);
/* Finds the unit that holds the address, and inflates all that it takes to read it. If that cannot be done
 * for the one unit, it inflates the rest and gives false. Until then, libdw must be asked for no other unit.
 */
bool gh_inflate_unit_at(struct gh_inflated *inflated, Dwarf *dwarf, uint64_t address, Dwarf_Die *unit);
void gh_inflated_free(struct gh_inflated *inflated);

#endif
