/* From an instruction to its line, by the table of a code object. Python 3.9, 3.10 and 3.11 each have a
 * format of their own. The table may hold anything. No state. */
#ifndef GH_PROFILE_PYTHON_LINES_H
#define GH_PROFILE_PYTHON_LINES_H

#include "profile/cursor.h"

/* `offset` is in bytes of bytecode. An instruction without a line gets that of the one before. `table` is
 * left after the last byte that the answer depends on. */
uint32_t gh_python_line(unsigned minor, struct gh_cursor *table, uint32_t first_line, int64_t offset);

#endif
