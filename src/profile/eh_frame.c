/* Finds the description of a function. The format is in the Linux Standard Base, "Exception Frames". */
#include "profile/eh_frame.h"

/* The one form of search table that linkers write: pairs of 32-bit offsets from the header. */
enum { TABLE_ENCODING = 0x3b, TABLE_ENTRY_BYTES = 8 };

static struct gh_cursor cursor_at(const struct gh_unwind_tables *tables, uintptr_t address) {
    struct gh_cursor cursor = {tables->begin, tables->end, false};
    gh_cursor_take(&cursor, address - (uintptr_t)tables->begin);
    return cursor;
}

static uintptr_t table_field(const struct gh_unwind_tables *tables, const uint8_t *field) {
    int32_t offset = 0;
    __builtin_memcpy(&offset, field, sizeof offset);
    return tables->header + (uintptr_t)offset;
}

/* Gives the address of the last entry that starts at or before `address`, or 0. */
static uintptr_t search(const struct gh_unwind_tables *tables, uintptr_t address) {
    struct gh_cursor header = cursor_at(tables, tables->header);
    unsigned version = gh_cursor_byte(&header);
    unsigned section_encoding = gh_cursor_byte(&header);
    unsigned count_encoding = gh_cursor_byte(&header);
    if (version != 1 || gh_cursor_byte(&header) != TABLE_ENCODING)
        return 0;
    gh_cursor_pointer(&header, section_encoding);
    size_t count = gh_cursor_pointer(&header, count_encoding);
    if (header.failed || count == 0 || count > gh_cursor_left(&header) / TABLE_ENTRY_BYTES)
        return 0;
    const uint8_t *entry = header.next;
    for (; count > 1; count -= count / 2) {
        const uint8_t *middle = entry + count / 2 * TABLE_ENTRY_BYTES;
        if (table_field(tables, middle) <= address)
            entry = middle;
    }
    return table_field(tables, entry + sizeof(int32_t));
}

static struct gh_cursor entry_at(const struct gh_unwind_tables *tables, uintptr_t address) {
    struct gh_cursor cursor = cursor_at(tables, address);
    uint64_t bytes = gh_cursor_fixed(&cursor, 4);
    if (bytes == UINT32_MAX)
        bytes = gh_cursor_fixed(&cursor, 8);
    return gh_cursor_take(&cursor, bytes);
}

static bool read_augmentation(struct gh_cursor letters, struct gh_cursor data,
                              struct gh_frame_description *description) {
    for (uint8_t letter = gh_cursor_byte(&letters); letter != 0; letter = gh_cursor_byte(&letters)) {
        if (letter == 'R')
            description->pointer_encoding = gh_cursor_byte(&data);
        else if (letter == 'P') /* the personality routine */
            gh_cursor_pointer(&data, gh_cursor_byte(&data) & GH_POINTER_FORMAT);
        else if (letter == 'L') /* the encoding of the exception table's address */
            gh_cursor_byte(&data);
        else if (letter == 'S')
            description->is_signal_frame = true;
        else if (letter != 'B' && letter != 'G') /* AArch64's second signing key and tagged stacks */
            return false;
    }
    return !data.failed;
}

static bool read_common_part(struct gh_cursor entry, struct gh_frame_description *description) {
    uint64_t id = gh_cursor_fixed(&entry, 4);
    unsigned version = gh_cursor_byte(&entry);
    if (id != 0 || (version != 1 && version != 3))
        return false;
    struct gh_cursor letters = entry;
    while (gh_cursor_byte(&entry) != 0) {
    }
    description->code_factor = gh_cursor_uleb(&entry);
    description->data_factor = (uint64_t)gh_cursor_sleb(&entry);
    description->return_register = version == 1 ? gh_cursor_byte(&entry) : gh_cursor_uleb(&entry);
    uint8_t first_letter = gh_cursor_byte(&letters);
    description->has_augmentation_data = first_letter == 'z';
    if (first_letter != 0 &&
        (first_letter != 'z' ||
         !read_augmentation(letters, gh_cursor_take(&entry, gh_cursor_uleb(&entry)), description)))
        return false;
    description->common_program = entry;
    return !entry.failed;
}

/* Not inlined, so that its variables are off the stack while the instructions run. */
GH_NOINLINE static bool describe(const struct gh_unwind_tables *tables, uintptr_t entry_address,
                                 struct gh_frame_description *description) {
    struct gh_cursor entry = entry_at(tables, entry_address);
    uintptr_t here = (uintptr_t)entry.next;
    uint64_t back_bytes = gh_cursor_fixed(&entry, 4);
    if (back_bytes == 0 || !read_common_part(entry_at(tables, here - back_bytes), description))
        return false;
    description->start = gh_cursor_pointer(&entry, description->pointer_encoding);
    description->bytes = gh_cursor_pointer(&entry, description->pointer_encoding & GH_POINTER_FORMAT);
    if (description->has_augmentation_data)
        gh_cursor_take(&entry, gh_cursor_uleb(&entry));
    description->program = entry;
    return !entry.failed;
}

union gh_rule gh_eh_frame_rule(const struct gh_unwind_tables *tables, uintptr_t address) {
    struct gh_frame_description description = {0};
    if (!describe(tables, search(tables, address), &description) ||
        address - description.start >= description.bytes)
        return (union gh_rule){.kind = GH_RULE_NONE};
    if (description.is_signal_frame)
        return (union gh_rule){.kind = GH_RULE_SIGNAL};
    return gh_cfi_rule(&description, address);
}

/* Its entry follows the function's own. Unlike another function, it has a frame at its first instruction. */
struct gh_code_range gh_eh_frame_cold_part(const struct gh_unwind_tables *tables, uintptr_t address) {
    struct gh_frame_description description = {0};
    struct gh_cursor own = entry_at(tables, search(tables, address));
    if (own.failed || !describe(tables, (uintptr_t)own.end, &description))
        return (struct gh_code_range){0};
    union gh_rule rule = gh_cfi_rule(&description, description.start);
    bool has_frame = rule.kind == GH_RULE_FROM_FP || rule.kind == GH_RULE_REALIGNED ||
                     (rule.kind == GH_RULE_FROM_SP && rule.cfa_words > 1);
    return (struct gh_code_range){description.start, has_frame ? description.bytes : 0};
}
