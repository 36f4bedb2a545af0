/* Values that are always valid JSON, and the printing of long lists of sites. */
#include "cli/common/memory.h"
#include "cli/outputs/report/report.h"

#include <libiberty/hashtab.h>

json_t *gh_json_figure(uint64_t figure) {
    return figure <= INT64_MAX ? json_integer((json_int_t)figure) : json_null();
}

static json_t *field_json(const struct gh_model_field *field, const void *record) {
    const void *value = gh_field_in(field, record);
    switch (field->type) {
    case GH_FIELD_SIGNED:
        return json_integer(*(const int64_t *)value);
    case GH_FIELD_INT:
        return json_integer(*(const uint32_t *)value);
    case GH_FIELD_BOOL:
        return json_boolean(*(const bool *)value);
    case GH_FIELD_CHARS:
        return gh_json_text(value);
    case GH_FIELD_TEXT:
        return gh_json_text(*(const char *const *)value);
    case GH_FIELD_NAME:
        return gh_json_text(field->name_of(*(const unsigned *)value));
    default:
        return gh_json_figure(gh_figure_in(field, record));
    }
}

json_t *gh_json_fields(json_t *object, const struct gh_model_field *fields, const void *record) {
    for (const struct gh_model_field *field = fields; field->column; field++) {
        json_t *holder = object;
        const char *key = field->key;
        for (const char *dot; key && (dot = strchr(key, '.')); key = dot + 1) {
            size_t length = (size_t)(dot - key);
            if (!json_object_getn(holder, key, length))
                json_object_setn_new_nocheck(holder, key, length, json_object());
            holder = json_object_getn(holder, key, length);
        }
        if (key)
            json_object_set_new_nocheck(holder, key, field_json(field, record));
    }
    return object;
}

/* jansson knows what is valid, so ask it for the length of each character. */
static size_t character_bytes(const char *text) {
    if ((unsigned char)text[0] < 0x80)
        return 1;
    for (size_t length = 2; length <= 4 && text[length - 1]; length++) {
        json_t *character = json_stringn(text, length);
        if (character) {
            json_decref(character);
            return length;
        }
    }
    return 0;
}

json_t *gh_json_text(const char *text) {
    static const char replacement[] = "\xef\xbf\xbd";
    if (!text)
        return json_null();
    json_t *value = json_string(text);
    if (value)
        return value;
    char *valid = xmalloc(strlen(text) * strlen(replacement) + 1), *end = valid;
    while (*text) {
        size_t length = character_bytes(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, replacement);
        text += length ? length : 1;
    }
    value = json_stringn(valid, (size_t)(end - valid));
    free(valid);
    return value;
}

/* Takes `value` over. Escaping all but ASCII keeps the control characters from U+0080 up off a terminal. */
static char *text_of(json_t *value, size_t flags) {
    char *text = json_dumps(value, flags | JSON_ENSURE_ASCII);
    if (!text)
        xmalloc_failed(0);
    json_decref(value);
    return text;
}

/* Prints all but the closing brace, so that more members can follow. */
static void print_open_object(FILE *out, json_t *object, size_t indent) {
    char *text = text_of(object, JSON_INDENT(indent));
    fwrite(text, 1, strlen(text) - strlen(indent ? "\n}" : "}"), out);
    free(text);
}

json_t *gh_frame_json(const struct gh_frame *frame) {
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:b, s:o, s:o}", "function", gh_json_text(frame->function),
                     "file", gh_json_text(frame->file), "line",
                     gh_json_figure(frame->line ? frame->line : GH_UNMEASURED), "module",
                     gh_json_text(frame->module), "address", gh_json_figure(frame->address), "inlined",
                     frame->inlined, "language", gh_json_text(frame->language), "why_unnamed",
                     gh_json_text(frame->why_unnamed));
}

/* Most frames are on thousands of stacks, so each is encoded once. */
struct encoded_frame {
    const struct gh_frame *frame;
    char *text;
};

static hashval_t hash_frame(const void *entry) {
    return htab_hash_pointer(((const struct encoded_frame *)entry)->frame);
}

static int same_frame(const void *a, const void *b) {
    return ((const struct encoded_frame *)a)->frame == ((const struct encoded_frame *)b)->frame;
}

static void free_frame(void *entry) {
    free(((struct encoded_frame *)entry)->text);
    free(entry);
}

static const char *encode_frame(htab_t encoded, const struct gh_frame *frame) {
    struct encoded_frame key = {.frame = frame};
    void **slot = htab_find_slot(encoded, &key, INSERT);
    if (!*slot) {
        key.text = text_of(gh_frame_json(frame), 0);
        *slot = xmemdup(&key, sizeof key, sizeof key);
    }
    return ((const struct encoded_frame *)*slot)->text;
}

static void print_site(FILE *out, json_t *figures, const struct gh_view_site *site, htab_t encoded) {
    json_object_set_new(figures, "own_frame",
                        gh_json_figure(site->frame_count ? site->own_frame : GH_UNMEASURED));
    print_open_object(out, figures, 0);
    fputs(", \"frames\": [", out);
    for (size_t i = 0; i < site->frame_count; i++) {
        fputs(i ? ", " : "", out);
        fputs(encode_frame(encoded, site->frames[i]), out);
    }
    fputs("]}", out);
}

/* As one tree, 50,000 sites would take gigabytes, so each is built and written alone, on a line of its own.
 */
void gh_print_json_with_sites(FILE *out, json_t *document, gh_site_maker *make_site, const void *context,
                              size_t count) {
    print_open_object(out, document, 2);
    if (!make_site) {
        fputs(",\n  \"sites\": null\n}\n", out);
        return;
    }
    htab_t encoded = htab_create(1024, hash_frame, same_frame, free_frame);
    fputs(",\n  \"sites\": [", out);
    for (size_t i = 0; i < count && !ferror(out); i++) {
        const struct gh_view_site *site;
        json_t *figures = make_site(context, i, &site);
        fputs(i ? ",\n    " : "\n    ", out);
        print_site(out, figures, site, encoded);
    }
    fputs("\n  ]\n}\n", out);
    htab_delete(encoded);
}
