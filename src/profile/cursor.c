#include "profile/cursor.h"

enum {
    ABSPTR = 0x00,
    ULEB128 = 0x01,
    UDATA2 = 0x02,
    UDATA4 = 0x03,
    UDATA8 = 0x04,
    SLEB128 = 0x09,
    SDATA2 = 0x0a,
    SDATA4 = 0x0b,
    SDATA8 = 0x0c,
};

struct gh_cursor gh_cursor_take(struct gh_cursor *cursor, uint64_t bytes) {
    if (bytes > gh_cursor_left(cursor)) {
        gh_cursor_fail(cursor);
        return *cursor;
    }
    cursor->next += bytes;
    return (struct gh_cursor){cursor->next - bytes, cursor->next, cursor->failed};
}

uint64_t gh_cursor_fixed(struct gh_cursor *cursor, unsigned bytes) {
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)gh_cursor_byte(cursor) << (8 * i);
    return value;
}

static uint64_t read_leb(struct gh_cursor *cursor, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = gh_cursor_byte(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) ? value | ~gh_low_bits(shift + 7) : value;
    }
    gh_cursor_fail(cursor);
    return 0;
}

uint64_t gh_cursor_uleb(struct gh_cursor *cursor) {
    return read_leb(cursor, false);
}

int64_t gh_cursor_sleb(struct gh_cursor *cursor) {
    return (int64_t)read_leb(cursor, true);
}

static uint64_t read_format(struct gh_cursor *cursor, unsigned format) {
    switch (format) {
    case ABSPTR:
    case UDATA8:
    case SDATA8:
        return gh_cursor_fixed(cursor, 8);
    case UDATA4:
        return gh_cursor_fixed(cursor, 4);
    case SDATA4:
        return (uint64_t)(int32_t)gh_cursor_fixed(cursor, 4);
    case UDATA2:
        return gh_cursor_fixed(cursor, 2);
    case SDATA2:
        return (uint64_t)(int16_t)gh_cursor_fixed(cursor, 2);
    case ULEB128:
    case SLEB128:
        return read_leb(cursor, format == SLEB128);
    default:
        gh_cursor_fail(cursor);
        return 0;
    }
}

uintptr_t gh_cursor_pointer(struct gh_cursor *cursor, unsigned encoding) {
    uintptr_t here = (uintptr_t)cursor->next;
    uint64_t value = read_format(cursor, encoding & GH_POINTER_FORMAT);
    unsigned base = encoding & ~(unsigned)GH_POINTER_FORMAT;
    if (base == GH_POINTER_PC_RELATIVE)
        return here + value;
    if (base != 0)
        gh_cursor_fail(cursor);
    return value;
}
