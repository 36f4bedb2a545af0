/* An input is a count, that many pairs (place, byte) that damage valid tables, and a function's instructions.
 */
#include "profile/tables.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t damage_bytes = size > 0 ? 1 + 2 * (size_t)(data[0] % 16) : 1;
    if (size < damage_bytes)
        return 0;
    uint8_t *bytes = malloc(TABLES_BYTES + size - damage_bytes);
    struct gh_unwind_tables tables = make_tables(bytes, data + damage_bytes, size - damage_bytes);
    for (size_t i = 1; i < damage_bytes; i += 2)
        bytes[data[i] % TABLES_BYTES] = data[i + 1];
    for (uintptr_t offset = 0; offset <= FUNCTION_BYTES; offset += FUNCTION_BYTES / 2)
        if ((unsigned)gh_eh_frame_rule(&tables, tables.header + FUNCTION_AT + offset).kind > GH_RULE_END)
            abort();
    free(bytes);
    return 0;
}
