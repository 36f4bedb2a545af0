/* Where each version of CPython keeps what a stack needs. No state.
 *
 * From 3.13 the interpreter publishes its offsets. Those of 3.9 to 3.12 are listed, and hold for every patch
 * release on both processors. tests/python/long_versions.py compares all of them with the headers. */
#ifndef GH_PROFILE_PYTHON_LAYOUT_H
#define GH_PROFILE_PYTHON_LAYOUT_H

#include "base/compiler.h"

/* Offsets in bytes, named after CPython's fields. One that a version lacks is 0. */
struct gh_python_layout {
    uint16_t minor;
    uint16_t finalizing;                  /* in _PyRuntime */
    uint16_t thread_id, cframe;           /* in a thread's state */
    uint16_t current_frame;               /* in the cframe, or without one in the thread's state */
    uint16_t previous, code, instruction; /* in a frame */
    uint16_t entry_mark, tlbc_index;      /* in a frame; the first is `is_entry` or `owner` */
    uint16_t name, filename, firstlineno; /* in a code object; from 3.11 the name is the qualified one */
    uint16_t linetable, bytecode, tlbc;   /* in a code object */
    uint16_t version;                     /* in a code object: its serial number, from 3.12 */
    uint16_t least_entry_mark;            /* that an entry frame has; before 3.11, every frame is one */
    uint16_t ob_type, tp_name, ob_size, ob_sval;
    uint16_t length, state, kind_shift;  /* of a string; its flags `compact` and `ascii` follow `kind` */
    uint16_t frame_bytes, code_bytes;    /* of each, enough to hold those fields */
    uint16_t ascii_bytes, compact_bytes; /* the sizes of a string's two headers */
};

/* For CPython 3.`minor`, given the addresses of its _PyRuntime and PyCode_Type. False if the version is not
 * known, or was built with other structures. */
bool gh_python_find_layout(unsigned minor, uintptr_t runtime, uintptr_t code_type,
                           struct gh_python_layout *layout);

#endif
