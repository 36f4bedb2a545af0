/* pprof's profile.proto. It needs two of protobuf's wire types, and the entries of a repeated field may come
 * between other fields, so each table entry is written when it is first used. */
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/outputs/export/export.h"
#include "cli/outputs/report/report.h"

#include <errno.h>
#include <libdeflate.h>
#include <unistd.h>

/* The field numbers of each message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME_NANOS = 9,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14
};
enum { PAIR_FIRST = 1, PAIR_SECOND }; /* of a value type and a label */
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { ENTRY_ID = 1 }; /* of a mapping, a location and a function */
enum {
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_INLINE_FRAMES = 10
};
enum { LOCATION_MAPPING = 2, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_NAME = 2, FUNCTION_SYSTEM_NAME, FUNCTION_FILE };

/* The first four are Go's, in its order: profile stores know a heap profile by them. */
static const struct sample_type {
    enum gh_measure measure;
    const char *name, *unit;
} sample_types[] = {
    {GH_MEASURE_ALLOCATED_BLOCKS, "alloc_objects", "count"},
    {GH_MEASURE_ALLOCATED, "alloc_space", "bytes"},
    {GH_MEASURE_LIVE_BLOCKS, "inuse_objects", "count"},
    {GH_MEASURE_LIVE, "inuse_space", "bytes"},
    {GH_MEASURE_PINNED, "pinned_space", "bytes"},
    {GH_MEASURE_COLD, "cold_space", "bytes"},
    {GH_MEASURE_RESIDENT, "resident_space", "bytes"},
    {GH_MEASURE_LOST, "lost_space", "bytes"},
};

struct encoder {
    struct gh_bytes profile;
    struct gh_key_table strings, mappings, functions, locations;
    bool has_measure[GH_MEASURE_COUNT];
};

static void add_varint(struct gh_bytes *message, uint64_t value) {
    uint8_t bytes[10];
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[length++] = (uint8_t)(value | 0x80);
    bytes[length++] = (uint8_t)value;
    gh_bytes_add(message, bytes, length);
}

static void add_number(struct gh_bytes *message, unsigned field, uint64_t value) {
    add_varint(message, field << 3);
    add_varint(message, value);
}

static void add_bytes(struct gh_bytes *message, unsigned field, const void *data, size_t length) {
    add_varint(message, field << 3 | 2);
    add_varint(message, length);
    gh_bytes_add(message, data, length);
}

/* Frees `inner`. */
static void add_message(struct gh_bytes *message, unsigned field, struct gh_bytes inner) {
    add_bytes(message, field, inner.data, inner.length);
    free(inner.data);
}

/* NULL is the empty string. */
static size_t string_index(struct encoder *encoder, const char *text) {
    char *safe = gh_safe_text(text ? text : "");
    size_t known = encoder->strings.count;
    size_t index = gh_key_index(&encoder->strings, safe, strlen(safe));
    if (index == known)
        add_bytes(&encoder->profile, PROFILE_STRING, safe, strlen(safe));
    free(safe);
    return index;
}

static void add_string(struct encoder *encoder, struct gh_bytes *message, unsigned field, const char *text) {
    add_number(message, field, string_index(encoder, text));
}

/* The id of the entry with these fields, which is written if it is new. Frees `entry`. */
static uint64_t entry_id(struct encoder *encoder, struct gh_key_table *table, unsigned field,
                         struct gh_bytes entry) {
    size_t known = table->count;
    uint64_t id = gh_key_index(table, entry.data, entry.length) + 1;
    if (id > known) {
        add_number(&entry, ENTRY_ID, id);
        add_bytes(&encoder->profile, field, entry.data, entry.length);
    }
    free(entry.data);
    return id;
}

/* Addresses are those of the file, so that profiles of different runs compare. A mapping of the whole address
 * space tells pprof that they need no adjusting. */
static uint64_t mapping_id(struct encoder *encoder, const struct gh_frame *frame) {
    struct gh_bytes mapping = {0};
    add_number(&mapping, MAPPING_LIMIT, UINT64_MAX);
    add_string(encoder, &mapping, MAPPING_FILE, frame->module);
    add_string(encoder, &mapping, MAPPING_BUILD_ID, frame->build_id);
    for (unsigned flag = MAPPING_HAS_FUNCTIONS; flag <= MAPPING_HAS_INLINE_FRAMES; flag++)
        add_number(&mapping, flag, true);
    return entry_id(encoder, &encoder->mappings, PROFILE_MAPPING, mapping);
}

static uint64_t function_id(struct encoder *encoder, const struct gh_frame *frame) {
    char *name = gh_frame_key(frame);
    struct gh_bytes function = {0};
    add_string(encoder, &function, FUNCTION_NAME, name);
    /* Where the two are equal, pprof takes the name for C++ and drops all that is in angle brackets. */
    add_string(encoder, &function, FUNCTION_SYSTEM_NAME, frame->language ? NULL : name);
    add_string(encoder, &function, FUNCTION_FILE, frame->file);
    free(name);
    return entry_id(encoder, &encoder->functions, PROFILE_FUNCTION, function);
}

/* One address: a frame, after those that were inlined into it. Equal frames are one object, so their pointers
 * are the key, and their texts are looked at only once. */
static uint64_t location_id(struct encoder *encoder, const struct gh_frame *const *frames, size_t count) {
    size_t known = encoder->locations.count;
    uint64_t id = gh_key_index(&encoder->locations, (const void *)frames, count * sizeof(void *)) + 1;
    if (id <= known)
        return id;
    struct gh_bytes location = {0};
    add_number(&location, ENTRY_ID, id);
    add_number(&location, LOCATION_MAPPING, frames[0]->module ? mapping_id(encoder, frames[0]) : 0);
    add_number(&location, LOCATION_ADDRESS, frames[0]->address);
    for (size_t i = 0; i < count; i++) {
        struct gh_bytes line = {0};
        add_number(&line, LINE_FUNCTION, function_id(encoder, frames[i]));
        add_number(&line, LINE_NUMBER, frames[i]->line);
        add_message(&location, LOCATION_LINE, line);
    }
    add_message(&encoder->profile, PROFILE_LOCATION, location);
    return id;
}

static struct gh_bytes encode_stack(struct encoder *encoder, const struct gh_view_site *site) {
    static const struct gh_frame unknown = {.function = GH_NO_STACK_NAME};
    static const struct gh_frame *const no_stack[] = {&unknown};
    struct gh_bytes ids = {0};
    if (site->frame_count == 0)
        add_varint(&ids, location_id(encoder, no_stack, 1));
    for (size_t first = 0, last = 0; last < site->frame_count; last++) {
        if (site->frames[last]->inlined && last + 1 < site->frame_count)
            continue;
        add_varint(&ids, location_id(encoder, site->frames + first, last + 1 - first));
        first = last + 1;
    }
    return ids;
}

static struct gh_bytes encode_values(const struct encoder *encoder, const struct gh_view_site *site) {
    struct gh_bytes values = {0};
    for (size_t i = 0; i < GH_COUNT_OF(sample_types); i++) {
        uint64_t figure = gh_exported_measure(site, sample_types[i].measure);
        if (encoder->has_measure[sample_types[i].measure])
            add_varint(&values, gh_is_measured(figure) ? figure : 0);
    }
    return values;
}

static struct gh_bytes encode_pair(struct encoder *encoder, const char *first, const char *second) {
    struct gh_bytes pair = {0};
    add_string(encoder, &pair, PAIR_FIRST, first);
    add_string(encoder, &pair, PAIR_SECOND, second);
    return pair;
}

static void add_samples(struct encoder *encoder, const struct gh_view *view, bool labelled) {
    struct gh_bytes labels = {0};
    if (labelled) {
        char pid[16];
        gh_format(pid, sizeof pid, "%d", view->snapshot->pid);
        add_message(&labels, SAMPLE_LABEL, encode_pair(encoder, "pid", pid));
        add_message(&labels, SAMPLE_LABEL, encode_pair(encoder, "process", view->snapshot->name));
    }
    for (size_t i = 0; i < view->site_count; i++) {
        struct gh_bytes sample = {0};
        add_message(&sample, SAMPLE_LOCATIONS, encode_stack(encoder, &view->sites[i]));
        add_message(&sample, SAMPLE_VALUES, encode_values(encoder, &view->sites[i]));
        gh_bytes_add(&sample, labels.data, labels.length);
        if (view->sites[i].totals.is_mapping)
            add_message(&sample, SAMPLE_LABEL, encode_pair(encoder, "kind", "mapping"));
        if (view->sites[i].file)
            add_message(&sample, SAMPLE_LABEL, encode_pair(encoder, "file", view->sites[i].file));
        add_message(&encoder->profile, PROFILE_SAMPLE, sample);
    }
    free(labels.data);
}

static void add_header(struct encoder *encoder, const struct gh_snapshot *snapshot,
                       enum gh_measure shown_first) {
    struct gh_bytes *profile = &encoder->profile;
    string_index(encoder, ""); /* the table must begin with it */
    for (const struct sample_type *type = sample_types; type < sample_types + GH_COUNT_OF(sample_types);
         type++) {
        if (encoder->has_measure[type->measure])
            add_message(profile, PROFILE_SAMPLE_TYPE, encode_pair(encoder, type->name, type->unit));
        if (type->measure == shown_first)
            add_string(encoder, profile, PROFILE_DEFAULT_SAMPLE_TYPE, type->name);
    }
    add_message(profile, PROFILE_PERIOD_TYPE, encode_pair(encoder, "space", "bytes"));
    add_number(profile, PROFILE_PERIOD, snapshot->profile.sample_bytes);
    add_number(profile, PROFILE_TIME_NANOS, snapshot->unix_ms * 1000000);
}

/* pprof takes the first mapping for the program itself. */
static void add_main_mapping(struct encoder *encoder, const struct gh_view *view) {
    for (const struct gh_view_site *site = view->sites; site < view->sites + view->site_count; site++) {
        for (size_t i = site->frame_count; i-- > 0;) {
            const char *module = site->frames[i]->module;
            const char *suffix = module ? strstr(lbasename(module), ".so") : NULL;
            if (module && *module && !(suffix && (suffix[3] == '\0' || suffix[3] == '.'))) {
                mapping_id(encoder, site->frames[i]);
                return;
            }
        }
    }
    mapping_id(encoder, &(struct gh_frame){.module = view->snapshot->name});
}

static struct gh_bytes gzip(struct gh_bytes plain) {
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (compressor == NULL)
        xmalloc_failed(plain.length);
    struct gh_bytes packed = {.capacity = libdeflate_gzip_compress_bound(compressor, plain.length)};
    packed.data = xmalloc(packed.capacity);
    packed.length =
        libdeflate_gzip_compress(compressor, plain.data, plain.length, packed.data, packed.capacity);
    libdeflate_free_compressor(compressor);
    return packed;
}

struct gh_bytes gh_encode_pprof(const struct gh_view *const *views, size_t count,
                                enum gh_measure shown_first) {
    struct encoder encoder = {0};
    for (size_t i = 0; i < count; i++)
        for (enum gh_measure measure = 0; measure < GH_MEASURE_COUNT; measure++)
            encoder.has_measure[measure] |= gh_view_has_measure(views[i], measure);
    add_header(&encoder, views[0]->snapshot, shown_first);
    add_main_mapping(&encoder, views[0]);
    for (size_t i = 0; i < count; i++)
        add_samples(&encoder, views[i], count > 1);
    struct gh_bytes packed = gzip(encoder.profile);
    free(encoder.profile.data);
    gh_key_table_free(&encoder.strings);
    gh_key_table_free(&encoder.mappings);
    gh_key_table_free(&encoder.functions);
    gh_key_table_free(&encoder.locations);
    return packed;
}

static bool write_file(const char *path, struct gh_bytes content) {
    if (strcmp(path, "-") == 0)
        return fwrite(content.data, 1, content.length, stdout) == content.length;
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    bool written = fwrite(content.data, 1, content.length, file) == content.length;
    return fclose(file) == 0 && written;
}

int gh_export_pprof(const struct gh_view *const *views, size_t count, const char *path) {
    while (count > 1 && gh_why_no_profile(views[0]->snapshot)) {
        views++;
        count--;
    }
    const struct gh_view *view = views[0];
    const char *problem = gh_why_no_profile(view->snapshot);
    if (problem)
        return gh_fail("no profile to export for process %d: %s", view->snapshot->pid, problem);
    if (strcmp(path, "-") == 0 && isatty(STDOUT_FILENO))
        return gh_fail("a pprof profile is not text; give --pprof a file name, or redirect the output");
    struct gh_bytes profile = gh_encode_pprof(views, count, GH_MEASURE_LIVE);
    int status =
        write_file(path, profile)
            ? GH_EXIT_OK
            : gh_fail("cannot write the profile to %s: %s; choose another path", path, strerror(errno));
    free(profile.data);
    return status;
}
