/* Makes a frame of a place in a target's Python code. Where the target gave a bare name, it is qualified from
 * the source file, if that still has such a definition at that line. Each file is read once. One thread at a
 * time. */
#ifndef GH_CLI_SYMBOLS_PYTHON_FRAMES_H
#define GH_CLI_SYMBOLS_PYTHON_FRAMES_H

#include "cli/symbols/symbols.h"
#include "inspect/scripts.h"

/* All zeroes is a new one. */
struct gh_python_frames {
    struct htab *sources;
};

/* As gh_symbols_intern, whose table keeps the frame. */
size_t gh_python_frames_resolve(struct gh_python_frames *known, struct gh_symbols *symbols, pid_t pid,
                                const struct gh_script_frame *place, const struct gh_frame *const **frames);
void gh_python_frames_free(struct gh_python_frames *known);

#endif
