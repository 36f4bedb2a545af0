#include "profile/python_layout.h"

#include "profile/readable.h"

enum { OLDEST = 9, FIRST_THAT_PUBLISHES = 13, NEWEST = 14 };
/* From 3.12, the `owner` of an entry frame is this or more. */
enum { OWNED_BY_LOOP = 3 };

/* X(field, then its value in 3.9, 3.10, 3.11 and 3.12, then where in _Py_DebugOffsets 3.13 and 3.14 have it)
 */
#define FIELDS(X)                              \
    X(finalizing, 16, 16, 24, 24, 32, 32)      \
    X(thread_id, 176, 176, 152, 136, 192, 216) \
    X(cframe, 0, 0, 56, 56, 0, 0)              \
    X(current_frame, 24, 24, 8, 0, 184, 208)   \
    X(previous, 24, 24, 48, 8, 232, 256)       \
    X(code, 32, 32, 32, 0, 240, 264)           \
    X(instruction, 104, 96, 56, 56, 248, 272)  \
    X(entry_mark, 0, 0, 68, 70, 264, 288)      \
    X(tlbc_index, 0, 0, 0, 0, 0, 304)          \
    X(name, 112, 112, 128, 128, 296, 336)      \
    X(filename, 104, 104, 112, 112, 280, 320)  \
    X(firstlineno, 40, 40, 72, 68, 312, 352)   \
    X(linetable, 120, 120, 136, 136, 304, 344) \
    X(bytecode, 0, 0, 184, 192, 344, 384)      \
    X(tlbc, 0, 0, 0, 0, 0, 392)                \
    X(ob_type, 8, 8, 8, 8, 360, 408)           \
    X(tp_name, 24, 24, 24, 24, 376, 424)       \
    X(ob_size, 16, 16, 16, 16, 520, 600)       \
    X(ob_sval, 32, 32, 32, 32, 528, 608)       \
    X(length, 16, 16, 16, 16, 552, 632)        \
    X(state, 32, 32, 32, 32, 544, 624)         \
    X(ascii_bytes, 48, 48, 48, 40, 560, 640)

#define ROW(field, ...) {offsetof(struct gh_python_layout, field), {__VA_ARGS__}},
static const struct {
    uint16_t at, by_version[NEWEST - OLDEST + 1];
} fields[] = {FIELDS(ROW)};

/* A build with other object headers, such as one with Py_TRACE_REFS, fails this. */
static bool has_listed_structures(unsigned minor, uintptr_t code_type) {
    enum { TP_BASICSIZE = 32 };
    static const uint8_t code_bytes[FIRST_THAT_PUBLISHES - OLDEST] = {176, 176, 184, 192};
    return gh_object_word(code_type, TP_BASICSIZE) == code_bytes[minor - OLDEST];
}

/* _PyRuntime starts with them: the text "xdebugpy", the version, and whether it is free-threaded. */
#define COOKIE 0x7970677562656478U
enum { VERSION_AT = 8, FREE_THREADED_AT = 16 };

static bool publishes_offsets(unsigned minor, uintptr_t runtime) {
    return gh_object_word(runtime, 0) == COOKIE &&
           gh_object_word(runtime, VERSION_AT) >> 16 == (3 << 8 | minor);
}

bool gh_python_find_layout(unsigned minor, uintptr_t runtime, uintptr_t code_type,
                           struct gh_python_layout *layout) {
    bool publishes = minor >= FIRST_THAT_PUBLISHES;
    if (minor < OLDEST || minor > NEWEST ||
        !(publishes ? publishes_offsets(minor, runtime) : has_listed_structures(minor, code_type)))
        return false;
    for (size_t i = 0; i < GH_COUNT_OF(fields); i++) {
        uintptr_t value = fields[i].by_version[minor - OLDEST];
        if (publishes && value != 0)
            value = gh_object_word(runtime, value);
        if (value > UINT16_MAX)
            return false;
        *(uint16_t *)((char *)layout + fields[i].at) = (uint16_t)value;
    }
    /* It is not published, and follows five more counts. */
    layout->version = minor >= 12 ? (uint16_t)(layout->firstlineno + 6 * sizeof(int)) : 0;
    layout->least_entry_mark = minor >= 12 ? OWNED_BY_LOOP : minor == 11;
    layout->frame_bytes =
        (uint16_t)(GH_MAX(GH_MAX(layout->previous, layout->entry_mark),
                          GH_MAX(layout->instruction, GH_MAX(layout->code, layout->tlbc_index))) +
                   sizeof(uintptr_t));
    layout->code_bytes =
        (uint16_t)(GH_MAX(GH_MAX(layout->name, layout->filename),
                          GH_MAX(layout->linetable, GH_MAX(layout->firstlineno, layout->version))) +
                   sizeof(uintptr_t));
    layout->minor = (uint16_t)minor;
    layout->kind_shift = minor >= 14 && gh_object_word(runtime, FREE_THREADED_AT) ? 8 : 2;
    layout->compact_bytes = (uint16_t)(layout->ascii_bytes + (minor >= 12 ? 16 : 24));
    return true;
}
