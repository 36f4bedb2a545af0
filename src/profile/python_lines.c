#include "profile/python_lines.h"

/* Pairs of bytes: how far the bytecode advances, then the line. */
static uint32_t line_in_3_9(struct gh_cursor *table, uint32_t line, int64_t offset) {
    while (gh_cursor_left(table) > 0) {
        offset -= gh_cursor_byte(table);
        if (offset < 0)
            break;
        line += (uint32_t)(int8_t)gh_cursor_byte(table);
    }
    return line;
}

/* Pairs of bytes: the length of a stretch of bytecode, and its change of line. */
static uint32_t line_in_3_10(struct gh_cursor *table, uint32_t line, int64_t offset) {
    enum { NO_LINE = -128 };
    while (offset >= 0 && gh_cursor_left(table) > 0) {
        offset -= gh_cursor_byte(table);
        int8_t change = (int8_t)gh_cursor_byte(table);
        line += change == NO_LINE ? 0 : (uint32_t)change;
    }
    return line;
}

/* Six bits to a byte, the lowest first, and the sign in the lowest bit of all. */
static uint32_t signed_number(struct gh_cursor *table) {
    enum { MORE = 64 };
    uint32_t bits = 0;
    uint8_t byte = MORE;
    for (unsigned shift = 0; byte & MORE && shift < 32; shift += 6) {
        byte = gh_cursor_byte(table);
        bits |= (uint32_t)(byte % MORE) << shift;
    }
    return bits & 1 ? -(bits >> 1) : bits >> 1;
}

/* Only an entry's first byte has the top bit. Below that are its form, and its instructions less one. */
static uint32_t line_from_3_11(struct gh_cursor *table, uint32_t line, int64_t offset) {
    enum { STARTS_ENTRY = 128, SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14 };
    while (offset >= 0 && table->next < table->end) {
        uint8_t head = *table->next++;
        if (head < STARTS_ENTRY)
            continue;
        unsigned form = head >> 3 & 15;
        offset -= 2 * (int64_t)(head % 8 + 1);
        if (form == NO_COLUMNS || form == LONG)
            line += signed_number(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
    }
    return line;
}

uint32_t gh_python_line(unsigned minor, struct gh_cursor *table, uint32_t first_line, int64_t offset) {
    if (minor >= 11)
        return line_from_3_11(table, first_line, offset);
    return minor == 10 ? line_in_3_10(table, first_line, offset) : line_in_3_9(table, first_line, offset);
}
