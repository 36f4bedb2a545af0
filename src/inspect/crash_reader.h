/* Reads the record of a misuse (inspect/misuse_record.h), which the target may have overwritten. */
#ifndef GH_INSPECT_CRASH_READER_H
#define GH_INSPECT_CRASH_READER_H

#include "inspect/snapshot.h"
#include "inspect/source.h"

struct gh_crash_reader {
    struct gh_misuse_record record;
    struct gh_crash crash;
};

/* NULL unless there is a complete record at that address. Read the profile afterwards, so that it has the
 * modules of the frames. */
const struct gh_crash *gh_crash_read(struct gh_crash_reader *reader, const struct gh_source *source,
                                     uintptr_t address);

#endif
