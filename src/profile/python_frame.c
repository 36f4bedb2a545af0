#include "profile/python_frame.h"

#include "profile/places.h"
#include "profile/python_lines.h"
#include "profile/readable.h"

#include <string.h>

enum { CACHE_BITS = 11, MAX_TABLE_BYTES = 1 << 28, TAG_BITS = 3 };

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

static void *cache; /* struct cached_place[1 << CACHE_BITS] */

/* A program that embeds libpython may have its own copy of the type. */
static bool is_code(const struct gh_python *python, uintptr_t object) {
    uintptr_t type = gh_object_word(object, python->layout.ob_type);
    if (GH_LIKELY(type == python->code_type))
        return true;
    uintptr_t name = gh_object_word(type, python->layout.tp_name);
    return name != 0 && name == gh_object_word(python->code_type, python->layout.tp_name);
}

static bool read_string(const struct gh_python_layout *layout, uintptr_t string, struct gh_wide_text *text) {
    enum { KIND = 7, COMPACT = 8, ASCII = 16 };
    uint32_t state = (uint32_t)gh_object_int(string, layout->state) >> layout->kind_shift;
    uintptr_t points = !(state & COMPACT) ? gh_object_word(string, layout->compact_bytes)
                       : state & ASCII    ? string + layout->ascii_bytes
                                          : string + layout->compact_bytes;
    uintptr_t length = gh_object_word(string, layout->length);
    *text = (struct gh_wide_text){(const void *)points,
                                  (uint32_t)GH_MIN(length, (uintptr_t)GH_PLACE_TEXT_BYTES), state & KIND};
    return gh_is_power_of_two(text->width) &&
           gh_object_is_readable(points, (size_t)text->length * text->width);
}

/* In free-threaded 3.14, each thread runs its own copy of the bytecode. An array of them follows its length.
 */
static uintptr_t bytecode_of(const struct gh_python_layout *layout, uintptr_t frame, uintptr_t code) {
    uint32_t copy = layout->tlbc ? (uint32_t)gh_object_int(frame, layout->tlbc_index) : 0;
    if (copy == 0)
        return code + layout->bytecode;
    return gh_object_word(gh_object_word(code, layout->tlbc), ((size_t)copy + 1) * sizeof(uintptr_t));
}

static int64_t offset_in(const struct gh_python_layout *layout, uintptr_t frame, uintptr_t code) {
    if (layout->minor < 11)
        return (int64_t)gh_object_int(frame, layout->instruction) * (layout->minor == 10 ? 2 : 1);
    uintptr_t offset = gh_object_word(frame, layout->instruction) - bytecode_of(layout, frame, code);
    return offset <= INT32_MAX ? (int64_t)offset : -1;
}

static bool read_source(const struct gh_python_layout *layout, uintptr_t frame, uintptr_t code,
                        struct source *source) {
    uintptr_t name = gh_object_word(code, layout->name), file = gh_object_word(code, layout->filename);
    uintptr_t table = gh_object_word(code, layout->linetable),
              table_bytes = gh_object_word(table, layout->ob_size);
    source->table = (const uint8_t *)(table + layout->ob_sval);
    source->table_bytes = (uint32_t)table_bytes;
    source->first_line = (uint32_t)gh_object_int(code, layout->firstlineno);
    source->offset = offset_in(layout, frame, code);
    /* From 3.13, the interpreter has such a frame of its own around a call of __init__. */
    bool is_trampoline = source->first_line == 0 && name == file;
    return !is_trampoline && table_bytes <= MAX_TABLE_BYTES &&
           gh_object_is_readable((uintptr_t)source->table, table_bytes) &&
           read_string(layout, name, &source->function) && read_string(layout, file, &source->file);
}

/* The two halves of a product, folded. */
GH_INLINE uint64_t mix(uint64_t hash, uint64_t first, uint64_t second) {
    __extension__ unsigned __int128 product =
        (unsigned __int128)(first ^ 0x9e3779b97f4a7c15U) * (hash ^ second ^ 0xd6e8feb86659fd93U);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t mix_bytes(uint64_t hash, const uint8_t *bytes, size_t count) {
    uint64_t pair[2] = {0, 0};
    if (count < sizeof pair) {
        for (size_t i = 0; i < count; i++) {
            pair[1] = pair[1] << 8 | pair[0] >> 56;
            pair[0] = pair[0] << 8 | bytes[i];
        }
        return mix(hash, pair[0], pair[1]);
    }
    /* The last two words overlap those before. */
    for (size_t at = 0; at < count; at += sizeof pair) {
        memcpy(pair, bytes + GH_MIN(at, count - sizeof pair), sizeof pair);
        hash = mix(hash, pair[0], pair[1]);
    }
    return hash;
}

static uint64_t mix_text(uint64_t hash, struct gh_wide_text text) {
    return mix_bytes(mix(hash, text.length, text.width), text.points, (size_t)text.length * text.width);
}

static uint64_t seal_of(const struct source *source, uint64_t found) {
    size_t used_bytes = GH_MIN(found >> 32, (uint64_t)source->table_bytes);
    uint64_t hash =
        mix(found, (uint64_t)source->offset, (uint64_t)source->first_line << 32 | source->table_bytes);
    return mix_bytes(mix_text(mix_text(hash, source->function), source->file), source->table, used_bytes);
}

GH_NOINLINE static uint32_t look_up(unsigned minor, const struct source *source, struct cached_place *entry) {
    struct gh_cursor table = {source->table, source->table + source->table_bytes, false};
    uint32_t line = gh_python_line(minor, &table, source->first_line, source->offset);
    uint32_t number = gh_place_number(source->function, source->file, line <= INT32_MAX ? line : 0,
                                      minor < 11 ? source->first_line : 0);
    if (number != 0 && entry) {
        uint64_t found = (uint64_t)(table.next - source->table) << 32 | number;
        GH_STORE(entry->found, found);
        GH_PUBLISH(entry->seal, seal_of(source, found));
    }
    return number;
}

static uint32_t place_of(unsigned minor, uintptr_t code, const struct source *source) {
    struct cached_place *entry = GH_ACQUIRE(cache);
    if (GH_UNLIKELY(!entry))
        entry = gh_profile_map_once(&cache, sizeof *entry << CACHE_BITS);
    if (GH_LIKELY(entry)) {
        entry += gh_spread(code ^ (uint64_t)source->offset << 32) >> (64 - CACHE_BITS);
        uint64_t seal = GH_ACQUIRE(entry->seal), found = GH_LOAD(entry->found);
        if (found != 0 && seal == seal_of(source, found))
            return (uint32_t)found;
    }
    return look_up(minor, source, entry);
}

uint64_t gh_python_frame_word(const struct gh_python *python, uintptr_t frame) {
    uintptr_t code = gh_object_word(frame, python->layout.code) & ~(uintptr_t)TAG_BITS;
    struct source source;
    if (!is_code(python, code) || !read_source(&python->layout, frame, code, &source))
        return 0;
    return (uint64_t)GH_PYTHON_MODULE << GH_FRAME_ADDRESS_BITS |
           place_of(python->layout.minor, code, &source);
}
