#include "profile/python_frame.h"

#include "profile/places.h"
#include "profile/python_lines.h"
#include "profile/readable.h"

#include <string.h>

enum { CACHE_BITS = 11, MAX_TABLE_BYTES = 1 << 28, TAG_BITS = 3 };
/* Of frames, shown or not. It ends a chain that leads back to itself. */
enum { MAX_VISITS = 4 * GH_MAX_FRAMES };
/* In the place of a number, for a frame that runs no code of the program's. */
enum { NOT_SHOWN = GH_MAX_PLACES + 1 };

/* All that a place is made from. */
struct source {
    struct gh_wide_text function, file;
    const uint8_t *table;
    uint32_t table_bytes, first_line;
    int64_t offset;
};

/* `found` is the bytes of the table that were used, above the place's number. `seal` covers it too, so halves
 * from two different writers fit nothing. */
struct cached_place {
    uint64_t seal, found;
};

struct caches {
    uint64_t by_version[1 << CACHE_BITS]; /* a hash, XOR the place's number */
    struct cached_place by_text[1 << CACHE_BITS];
};

static void *mapped_caches;

/* These two are for an object that is known to be readable. */
GH_INLINE uintptr_t word_in(uintptr_t object, size_t offset) {
    uintptr_t word = 0;
    memcpy(&word, (const void *)(object + offset), sizeof word);
    return word;
}

GH_INLINE int32_t int_in(uintptr_t object, size_t offset) {
    int32_t value = 0;
    memcpy(&value, (const void *)(object + offset), sizeof value);
    return value;
}

/* The object is known to be readable. A program that embeds libpython may have its own copy of the type. */
GH_INLINE bool is_code(const struct gh_python *python, uintptr_t object) {
    uintptr_t type = word_in(object, python->layout.ob_type);
    if (GH_LIKELY(type == python->code_type))
        return true;
    uintptr_t name = gh_object_word(type, python->layout.tp_name);
    return name != 0 && name == gh_object_word(python->code_type, python->layout.tp_name);
}

/* It is quickest for bytes in the page of `object`, whose first byte is known to be readable. */
GH_INLINE bool can_read_on(uintptr_t object, uintptr_t start, size_t bytes) {
    return ((object ^ start) | (object ^ (start + bytes))) >> GH_KNOWN_PAGE_SHIFT == 0 ||
           gh_object_is_readable(start, bytes);
}

GH_INLINE bool read_string(const struct gh_python_layout *layout, uintptr_t string,
                           struct gh_wide_text *text) {
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    if (!gh_object_is_readable(string, layout->ascii_bytes))
        return false;
    uint32_t state = (uint32_t)int_in(string, layout->state) >> layout->kind_shift;
    uintptr_t points = string + layout->ascii_bytes;
    if (GH_UNLIKELY(~state & (COMPACT | ASCII)))
        points =
            state & COMPACT ? string + layout->compact_bytes : gh_object_word(string, layout->compact_bytes);
    uintptr_t length = GH_MIN(word_in(string, layout->length), (uintptr_t)GH_PLACE_TEXT_BYTES);
    *text = (struct gh_wide_text){(const void *)points, (uint32_t)length, state & KIND};
    return points != 0 && gh_is_power_of_two(text->width) &&
           can_read_on(string, points, length * text->width);
}

/* In free-threaded 3.14, each thread runs its own copy of the bytecode. An array of them follows its length.
 */
GH_INLINE uintptr_t bytecode_of(const struct gh_python_layout *layout, uintptr_t frame, uintptr_t code) {
    uint32_t copy = GH_UNLIKELY(layout->tlbc) ? (uint32_t)int_in(frame, layout->tlbc_index) : 0;
    if (GH_LIKELY(copy == 0))
        return code + layout->bytecode;
    return gh_object_word(gh_object_word(code, layout->tlbc), ((size_t)copy + 1) * sizeof(uintptr_t));
}

GH_INLINE int64_t offset_in(const struct gh_python_layout *layout, uintptr_t frame, uintptr_t code) {
    if (GH_UNLIKELY(layout->minor < 11))
        return (int64_t)int_in(frame, layout->instruction) * (layout->minor == 10 ? 2 : 1);
    uintptr_t offset = word_in(frame, layout->instruction) - bytecode_of(layout, frame, code);
    return offset <= INT32_MAX ? (int64_t)offset : -1;
}

GH_INLINE bool read_source(const struct gh_python_layout *layout, uintptr_t code, struct source *source) {
    uintptr_t name = word_in(code, layout->name), file = word_in(code, layout->filename);
    uintptr_t table = word_in(code, layout->linetable);
    source->first_line = (uint32_t)int_in(code, layout->firstlineno);
    /* From 3.13, the interpreter has such a frame of its own around a call of __init__. */
    bool is_trampoline = source->first_line == 0 && name == file;
    if (is_trampoline || !gh_object_is_readable(table, layout->ob_sval))
        return false;
    uintptr_t table_bytes = word_in(table, layout->ob_size);
    source->table = (const uint8_t *)(table + layout->ob_sval);
    source->table_bytes = (uint32_t)table_bytes;
    return table_bytes <= MAX_TABLE_BYTES && can_read_on(table, (uintptr_t)source->table, table_bytes) &&
           read_string(layout, name, &source->function) && read_string(layout, file, &source->file);
}

/* The two halves of a product, folded. */
GH_INLINE uint64_t mix(uint64_t hash, uint64_t first, uint64_t second) {
    __extension__ unsigned __int128 product =
        (unsigned __int128)(first ^ 0x9e3779b97f4a7c15U) * (hash ^ second ^ 0xd6e8feb86659fd93U);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The last words may overlap those before. */
GH_INLINE uint64_t hash_bytes(const void *bytes, size_t count) {
    uintptr_t at = (uintptr_t)bytes, end = at + count;
    uint64_t hash = gh_spread(count);
    if (count < 4)
        return count == 0
                   ? 0
                   : mix(hash, (uint64_t)*(const uint8_t *)at << 8 | *(const uint8_t *)(at + count / 2),
                         *(const uint8_t *)(end - 1));
    if (count < 8)
        return mix(hash, (uint32_t)int_in(at, 0), (uint32_t)int_in(end - 4, 0));
    for (; end - at > 16; at += 16)
        hash = mix(hash, word_in(at, 0), word_in(at, 8));
    return mix(hash, word_in(GH_MIN(at, end - 8), 0), word_in(end - 8, 0));
}

GH_INLINE uint64_t hash_text(struct gh_wide_text text) {
    return hash_bytes(text.points, (size_t)text.length * text.width) + text.width;
}

GH_INLINE uint64_t seal_of(const struct source *source, uint64_t found) {
    uint64_t figures = mix(gh_spread(found), (uint64_t)source->offset,
                           (uint64_t)source->first_line << 32 | source->table_bytes);
    uint64_t table = hash_bytes(source->table, GH_MIN(found >> 32, (uint64_t)source->table_bytes));
    return mix(figures, hash_text(source->function), 0) + mix(0, hash_text(source->file), table);
}

GH_NOINLINE static uint32_t look_up(unsigned minor, const struct source *source, struct cached_place *entry) {
    struct gh_cursor table = {source->table, source->table + source->table_bytes, false};
    uint32_t line = gh_python_line(minor, &table, source->first_line, source->offset);
    uint32_t number = gh_place_number(source->function, source->file, line <= INT32_MAX ? line : 0,
                                      minor < 11 ? source->first_line : 0);
    if (number != 0) {
        uint64_t found = (uint64_t)(table.next - source->table) << 32 | number;
        GH_STORE(entry->found, found);
        GH_PUBLISH(entry->seal, seal_of(source, found));
    }
    return number;
}

GH_NOINLINE static uint32_t place_by_text(const struct gh_python *python, struct caches *caches,
                                          uintptr_t code, int64_t offset) {
    struct source source = {.offset = offset};
    if (!is_code(python, code) || !read_source(&python->layout, code, &source))
        return NOT_SHOWN;
    struct cached_place *entry =
        &caches->by_text[gh_spread(code ^ (uint64_t)offset << 32) >> (64 - CACHE_BITS)];
    uint64_t seal = GH_ACQUIRE(entry->seal), found = GH_LOAD(entry->found);
    if (found != 0 && seal == seal_of(&source, found))
        return (uint32_t)found;
    return look_up(python->layout.minor, &source, entry);
}

/* Serial numbers start again in each interpreter, and one may get the addresses of another that has ended.
 * But that one has unmapped the pages of its frames, so the count of lost pages is part of the hash. */
GH_INLINE uint32_t place_of(const struct gh_python *python, struct caches *caches, uintptr_t code,
                            int64_t offset) {
    const struct gh_python_layout *layout = &python->layout;
    uint64_t version = layout->version ? (uint32_t)int_in(code, layout->version) : gh_era_of(code);
    if (GH_UNLIKELY(version == 0))
        return place_by_text(python, caches, code, offset);
    uint64_t hash = mix(gh_spread(word_in(code, layout->filename) + GH_LOAD(gh_known_page_state.losses)),
                        code, version << 32 | (uint32_t)offset);
    /* A module's code objects are close together, and each is larger than this, so their entries are too. */
    enum { CODE_SHIFT = 7 };
    size_t index = (code >> CODE_SHIFT) + (gh_spread((uint64_t)offset) >> (64 - CACHE_BITS));
    uint64_t *entry = &caches->by_version[index & gh_low_bits(CACHE_BITS)];
    uint64_t number = GH_LOAD(*entry) ^ hash;
    if (GH_LIKELY(number - 1 < GH_MAX_PLACES))
        return (uint32_t)number;
    number = place_by_text(python, caches, code, offset);
    GH_STORE(*entry, hash ^ number);
    return (uint32_t)number;
}

size_t gh_python_walk_on(struct gh_python_walk *walk, uint64_t *words, size_t room) {
    const struct gh_python *python = walk->python;
    const struct gh_python_layout *layout = &python->layout;
    struct caches *caches = GH_ACQUIRE(mapped_caches);
    if (GH_UNLIKELY(!caches))
        caches = gh_profile_map_once(&mapped_caches, sizeof *caches);
    uintptr_t frame = caches ? walk->next : 0, readable_frame = (uintptr_t)walk;
    uint64_t *next = words;
    unsigned visits = walk->visits;
    bool is_entry = false;
    for (; !is_entry && next < words + room; frame = word_in(frame, layout->previous)) {
        if (GH_UNLIKELY(frame == 0 || ++visits > MAX_VISITS ||
                        !can_read_on(readable_frame, frame, layout->frame_bytes))) {
            frame = 0;
            break;
        }
        readable_frame = frame;
        is_entry = *(const uint8_t *)(frame + layout->entry_mark) >= layout->least_entry_mark;
        if (GH_UNLIKELY(is_entry) && layout->minor >= 12)
            continue;
        uintptr_t code = word_in(frame, layout->code) & ~(uintptr_t)TAG_BITS;
        int64_t offset = offset_in(layout, frame, code);
        if (code != walk->last.code || offset != walk->last.offset) {
            if (GH_UNLIKELY(!gh_object_is_readable(code, layout->code_bytes)))
                continue;
            uint32_t number = place_of(python, caches, code, offset);
            if (GH_UNLIKELY(number == NOT_SHOWN))
                continue;
            walk->last = (struct gh_python_memo){
                code, offset, (uint64_t)GH_PYTHON_MODULE << GH_FRAME_ADDRESS_BITS | number};
        }
        if (GH_LIKELY(walk->last.word != 0))
            *next++ = walk->last.word;
    }
    walk->next = frame;
    walk->visits = visits;
    walk->is_in_call = !is_entry && frame != 0;
    return (size_t)(next - words);
}

uint64_t gh_python_digest(const struct gh_python *python, uintptr_t frame, uint64_t seed) {
    const struct gh_python_layout *layout = &python->layout;
    uint64_t hash = seed;
    uintptr_t readable_frame = (uintptr_t)&hash;
    for (unsigned visits = 0;
         frame != 0 && visits < MAX_VISITS && can_read_on(readable_frame, frame, layout->frame_bytes);
         visits++, frame = word_in(frame, layout->previous)) {
        readable_frame = frame;
        hash = mix(hash, word_in(frame, layout->code), (uint32_t)int_in(frame, layout->instruction));
    }
    return hash;
}
