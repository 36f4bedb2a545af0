#include "profile/places.h"

#include "profile/books.h"

#include <string.h>

enum { FIRST_CAPACITY = 512, LONGEST_CHARACTER = 4 };

/* A hash table of what both logs hold. An entry is a hash, whose lowest bit tells the log, above an index. */
static struct {
    uint64_t *entries;
    size_t capacity, count;
} table GH_GUARDED_BY(gh_profile_log_lock);

static struct gh_script_books *const books = &gh_profile_books.scripts;

struct kind {
    struct gh_log *log;
    uint32_t entry_bytes, max_count;
    bool bit;
};

static const struct kind texts = {&gh_profile_books.scripts.texts, 1, GH_MAX_SCRIPT_TEXT_BYTES, 0};
static const struct kind places = {&gh_profile_books.scripts.places, sizeof(struct gh_script_place),
                                   GH_MAX_PLACES, 1};

static size_t home_of(uint64_t entry, size_t capacity) {
    return (entry >> 33) & (capacity - 1);
}

static bool make_room(void) GH_REQUIRES(gh_profile_log_lock) {
    if (table.count < table.capacity / 2)
        return true;
    size_t capacity = GH_MAX(2 * table.capacity, (size_t)FIRST_CAPACITY);
    uint64_t *entries = gh_profile_map(capacity * sizeof *entries);
    if (!entries)
        return false;
    for (const uint64_t *old = table.entries; old && old < table.entries + table.capacity; old++) {
        size_t at = home_of(*old, capacity);
        while (*old != 0 && entries[at] != 0)
            at = (at + 1) & (capacity - 1);
        entries[at] |= *old;
    }
    if (table.entries)
        gh_profile_unmap(table.entries);
    table.entries = entries;
    table.capacity = capacity;
    return true;
}

/* Stops at the first difference, so it never reads past the end of a shorter text. */
static bool is_same(const uint8_t *stored, const uint8_t *fresh, size_t bytes) {
    size_t at = 0;
    while (at < bytes && stored[at] == fresh[at])
        at++;
    return at == bytes;
}

/* `count` entries were written past the end of the log, at `*index`. Either they join the log, or `*index`
 * becomes that of their equal. False if they are new and there is no room. */
static bool keep(const struct kind *kind, uint64_t *index, size_t count) GH_REQUIRES(gh_profile_log_lock) {
    const uint8_t *fresh = gh_log_entry(kind->log, *index, kind->entry_bytes);
    size_t bytes = count * kind->entry_bytes;
    uint64_t hash = 0;
    for (size_t i = 0; i < bytes; i++)
        hash = gh_spread(hash ^ hash >> 32 ^ fresh[i]);
    hash = (hash >> 33 << 1 | kind->bit | 1U << 31) << 32;
    if (!make_room())
        return false;
    size_t at = home_of(hash, table.capacity);
    for (; table.entries[at] != 0; at = (at + 1) & (table.capacity - 1)) {
        uint32_t older = (uint32_t)table.entries[at];
        if (table.entries[at] == (hash | older) &&
            is_same(gh_log_entry(kind->log, older, kind->entry_bytes), fresh, bytes)) {
            *index = older;
            return true;
        }
    }
    if (*index + count > kind->max_count)
        return false;
    table.entries[at] = hash | *index;
    table.count++;
    GH_PUBLISH(kind->log->count, *index + count);
    return true;
}

static uint32_t point_at(struct gh_wide_text text, size_t index) {
    uint32_t point = 0;
    memcpy(&point, (const uint8_t *)text.points + index * text.width, text.width);
    return point;
}

static size_t encode(uint32_t point, uint8_t *out) {
    /* Python keeps a byte of a path that it cannot decode as one of these surrogates. */
    bool is_raw_byte = point >= 0xdc80 && point <= 0xdcff;
    if (!is_raw_byte && (point == 0 || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)))
        point = 0xfffd;
    if (point < 0x80 || is_raw_byte) {
        out[0] = (uint8_t)point;
        return 1;
    }
    size_t bytes = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = bytes - 1; i > 0; i--, point >>= 6)
        out[i] = (uint8_t)(0x80 | (point & 0x3f));
    out[0] = (uint8_t)(0xff00U >> bytes | point);
    return bytes;
}

static bool put_text(struct gh_wide_text text, uint32_t *at) GH_REQUIRES(gh_profile_log_lock) {
    uint64_t index = 0;
    size_t room = GH_MIN((size_t)text.length * LONGEST_CHARACTER + 1, (size_t)GH_PLACE_TEXT_BYTES), bytes = 0;
    uint8_t *out = gh_log_reserve(texts.log, room, 1, &index);
    if (!out)
        return false;
    for (size_t i = 0; i < text.length && bytes + LONGEST_CHARACTER < room; i++)
        bytes += encode(point_at(text, i), out + bytes);
    out[bytes] = '\0';
    bool is_kept = keep(&texts, &index, bytes + 1);
    *at = (uint32_t)index;
    return is_kept;
}

static uint32_t put_place(const struct gh_script_place *place) GH_REQUIRES(gh_profile_log_lock) {
    uint64_t index = 0;
    struct gh_script_place *out = gh_log_reserve(places.log, 1, sizeof *out, &index);
    if (!out)
        return 0;
    *out = *place;
    return keep(&places, &index, 1) ? (uint32_t)index + 1 : 0;
}

uint32_t gh_place_number(struct gh_wide_text function, struct gh_wide_text file, uint32_t line,
                         uint32_t unqualified_line) {
    struct gh_script_place place = {.line = line, .unqualified_line = unqualified_line};
    if (!gh_profile_lock_log())
        return 0;
    uint32_t number =
        put_text(function, &place.function_at) && put_text(file, &place.file_at) ? put_place(&place) : 0;
    gh_unlock(&gh_profile_log_lock);
    return number;
}

static void print_text(struct gh_printer *printer, uint32_t at) {
    const char *text = gh_log_entry(&books->texts, at, 1);
    gh_print_text(printer, text, strlen(text));
}

void gh_place_print(struct gh_printer *printer, uint32_t number) {
    if (number == 0 || number > GH_ACQUIRE(books->places.count)) {
        gh_print(printer, "Python code");
        return;
    }
    const struct gh_script_place *place = gh_log_entry(&books->places, number - 1, sizeof *place);
    print_text(printer, place->function_at);
    gh_print(printer, " (");
    print_text(printer, place->file_at);
    gh_print(printer, ":%u)", place->line);
}
