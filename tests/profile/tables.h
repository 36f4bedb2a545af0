/* A minimal .eh_frame_hdr and .eh_frame, for one function whose instructions the caller appends. */
#ifndef GH_TESTS_PROFILE_TABLES_H
#define GH_TESTS_PROFILE_TABLES_H

#include "profile/eh_frame.h"
#include "profile/machine.h"

#include <string.h>

/* The function is at an offset from the tables. On entry, CFA = sp + 8 and the return address is below it. */
enum { FUNCTION_AT = 0x1000, FUNCTION_BYTES = 0x100, RETURN_REGISTER = 16, TABLES_BYTES = 59 };

/* `bytes` has room for TABLES_BYTES and the program. */
static inline struct gh_unwind_tables make_tables(uint8_t *bytes, const uint8_t *program, size_t length) {
    enum { CIE_AT = 20, FDE_AT = 42 };
    static const uint8_t encodings[] = {1, 0x1b, 0x03, 0x3b};
    static const uint32_t header[] = {CIE_AT - 4, 1, FUNCTION_AT, FDE_AT, FDE_AT - CIE_AT - 4, 0};
    static const uint8_t cie[] = {
        1, 'z', 'R', 0, 1, 0x78, RETURN_REGISTER, 1, 0x1b, 0x0c, GH_DWARF_SP, 8, 0x80 | RETURN_REGISTER, 1};
    const uint32_t fde[] = {(uint32_t)(TABLES_BYTES + length - FDE_AT - 4), FDE_AT + 4 - CIE_AT,
                            FUNCTION_AT - FDE_AT - 8, FUNCTION_BYTES};
    memcpy(bytes, encodings, sizeof encodings);
    memcpy(bytes + sizeof encodings, header, sizeof header);
    memcpy(bytes + CIE_AT + 8, cie, sizeof cie);
    memcpy(bytes + FDE_AT, fde, sizeof fde);
    bytes[FDE_AT + sizeof fde] = 0;
    memcpy(bytes + TABLES_BYTES, program, length);
    return (struct gh_unwind_tables){bytes, bytes + TABLES_BYTES + length, (uintptr_t)bytes};
}

#endif
