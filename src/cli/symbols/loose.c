#include "cli/symbols/loose.h"

#include "base/clock.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/symbols/perf_map.h"

#include <errno.h>
#include <libiberty/hashtab.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

/* After reading a map, it rests for so many times as long as that took. */
enum { READING_REST = 20 };

/* It owns `function` and `file`, and if an interpreter named it, `language`. */
struct entry {
    struct gh_frame frame;
    const struct gh_frame *self;
    bool is_generated;
    uint64_t family; /* of generated code: 0, or the number of the one process that it belongs to */
    size_t user_count;
};

struct renaming {
    struct entry *entry;
    struct gh_frame frame;
};

struct process {
    pid_t pid;
    htab_t entries; /* those that it has been given */
    bool is_over;   /* at the last tidying, with no look-up since */

    bool has_map; /* and the members below are set */
    struct gh_perf_map map;
    const char *language;
    uint64_t family;
    struct entry **unnamed;
    size_t unnamed_count, unnamed_capacity;
    bool has_news;
    uint64_t rests_until_ms;
};

struct gh_loose {
    htab_t entries, processes;
    bool counts_users;
    time_t opened;
    uint64_t last_family;
    struct renaming *renamings;
    size_t renaming_count, renaming_capacity;
};

static hashval_t hash_text(const char *text) {
    return text ? htab_hash_string(text) : 0;
}

static bool same_text(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static hashval_t hash_entry(const void *item) {
    const struct entry *entry = item;
    if (entry->is_generated)
        return (hashval_t)(gh_spread(entry->frame.address + entry->family) >> 32);
    return hash_text(entry->frame.function) ^ hash_text(entry->frame.file) ^ entry->frame.line * 0x9e3779b9U;
}

static int same_entry(const void *left, const void *right) {
    const struct entry *a = left, *b = right;
    if (a->is_generated || b->is_generated)
        return a->is_generated == b->is_generated && a->family == b->family &&
               a->frame.address == b->frame.address;
    return a->frame.line == b->frame.line && same_text(a->frame.function, b->frame.function) &&
           same_text(a->frame.file, b->frame.file) && same_text(a->frame.language, b->frame.language);
}

static void free_texts(const struct gh_frame *frame) {
    free((void *)frame->function);
    free((void *)frame->file);
}

static void free_entry(void *item) {
    struct entry *entry = item;
    free_texts(&entry->frame);
    if (!entry->is_generated)
        free((void *)entry->frame.language);
    free(entry);
}

static hashval_t hash_process(const void *item) {
    return (hashval_t)((const struct process *)item)->pid;
}

static int same_process(const void *a, const void *b) {
    return ((const struct process *)a)->pid == ((const struct process *)b)->pid;
}

static void close_map(struct process *process) {
    if (process->has_map)
        gh_perf_map_close(&process->map);
    free((void *)process->unnamed);
    *process = (struct process){.pid = process->pid, .entries = process->entries};
}

static void free_process(void *item) {
    struct process *process = item;
    close_map(process);
    htab_delete(process->entries);
    free(process);
}

struct gh_loose *gh_loose_open(bool counts_users) {
    struct gh_loose *loose = xmalloc(sizeof *loose);
    *loose = (struct gh_loose){.entries = htab_create(64, hash_entry, same_entry, free_entry),
                               .processes = htab_create(16, hash_process, same_process, free_process),
                               .counts_users = counts_users,
                               .opened = time(NULL)};
    return loose;
}

void gh_loose_close(struct gh_loose *loose) {
    gh_loose_rename(loose, NULL, NULL);
    htab_delete(loose->processes);
    htab_delete(loose->entries);
    free(loose->renamings);
    free(loose);
}

/* ---- Processes ---- */

static struct process *process_of(struct gh_loose *loose, pid_t pid) {
    struct process key = {.pid = pid};
    void **slot = htab_find_slot(loose->processes, &key, INSERT);
    if (!*slot) {
        key.entries = htab_create(16, htab_hash_pointer, htab_eq_pointer, NULL);
        *slot = xmemdup(&key, sizeof key, sizeof key);
    }
    struct process *process = *slot;
    process->is_over = false;
    return process;
}

/* The language that a module compiles, or NULL. */
static const char *language_of(const char *path) {
    const char *name = lbasename(path);
    if (strcmp(name, "libjvm.so") == 0)
        return "java";
    bool is_node = strcmp(name, "node") == 0 || strcmp(name, "nodejs") == 0 ||
                   strncmp(name, "libnode.so", strlen("libnode.so")) == 0;
    return is_node ? "javascript" : NULL;
}

static const char *language_mapped_by(pid_t pid) {
    char *mappings = gh_read_file(NULL, "/proc/%d/maps", pid), *rest = mappings;
    const char *language = NULL;
    for (const char *line = NULL; !language && (line = strsep(&rest, "\n"));)
        language = language_of(line);
    free(mappings);
    return language;
}

static void open_map(struct gh_loose *loose, struct process *process, const char *language) {
    process->has_map = true;
    gh_perf_map_open(&process->map, process->pid, geteuid(), loose->opened);
    process->language = language;
    /* Workers of one parent put different code at one address. Only frames that get no name are shared. */
    process->family = language || gh_perf_map_changed(&process->map) ? ++loose->last_family : 0;
}

void gh_loose_note_module(struct gh_loose *loose, pid_t pid, const char *path) {
    const char *language = language_of(path);
    struct process *process = language ? process_of(loose, pid) : NULL;
    if (process && !process->has_map)
        open_map(loose, process, language);
}

/* ---- Frames ---- */

static const char *copy_of(const char *text) {
    return text ? xstrdup(text) : NULL;
}

static struct entry *find_or_add(struct gh_loose *loose, struct entry key) {
    void **slot = htab_find_slot(loose->entries, &key, INSERT);
    if (*slot)
        return *slot;
    struct entry *entry = *slot = xmemdup(&key, sizeof key, sizeof key);
    entry->self = &entry->frame;
    entry->frame.function = copy_of(key.frame.function);
    entry->frame.file = copy_of(key.frame.file);
    if (!key.is_generated)
        entry->frame.language = copy_of(key.frame.language);
    return entry;
}

/* Gives whether it is new to the process. */
static bool give(struct process *process, struct entry *entry) {
    void **slot = htab_find_slot(process->entries, entry, INSERT);
    bool is_new = !*slot;
    *slot = entry;
    entry->user_count += is_new;
    return is_new;
}

const struct gh_frame *const *gh_loose_generated(struct gh_loose *loose, pid_t pid, uint64_t address) {
    struct process *process = process_of(loose, pid);
    if (!process->has_map)
        open_map(loose, process, language_mapped_by(pid));
    struct entry *entry = find_or_add(
        loose,
        (struct entry){.frame = {.address = address, .language = process->language, .why_unnamed = GH_NO_MAP},
                       .is_generated = true,
                       .family = process->family});
    if (give(process, entry) && !entry->frame.function) {
        *GH_APPEND(process->unnamed, process->unnamed_count, process->unnamed_capacity) = entry;
        process->has_news = true;
    }
    return &entry->self;
}

const struct gh_frame *const *gh_loose_named(struct gh_loose *loose, pid_t pid,
                                             const struct gh_frame *named) {
    struct entry *entry = find_or_add(loose, (struct entry){.frame = {.function = named->function,
                                                                      .file = named->file,
                                                                      .language = named->language,
                                                                      .line = named->line}});
    if (loose->counts_users)
        give(process_of(loose, pid), entry);
    return &entry->self;
}

/* ---- Names that come later ---- */

static int by_address(const void *left, const void *right) {
    uint64_t a = (*(struct entry *const *)left)->frame.address,
             b = (*(struct entry *const *)right)->frame.address;
    return (a > b) - (a < b);
}

static void read_map(struct gh_loose *loose, struct process *process, bool is_last) {
    uint64_t began_ms = gh_now_ms();
    size_t count = process->unnamed_count;
    if (count == 0 || (!is_last && began_ms < process->rests_until_ms) ||
        (!process->has_news && !gh_perf_map_changed(&process->map)))
        return;
    qsort((void *)process->unnamed, count, sizeof(void *), by_address);
    struct gh_frame *frames = xcalloc(count, sizeof *frames);
    for (size_t i = 0; i < count; i++)
        frames[i] =
            (struct gh_frame){.address = process->unnamed[i]->frame.address, .language = process->language};
    gh_perf_map_name(&process->map, frames, count);
    process->unnamed_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = process->unnamed[i];
        if (!frames[i].function)
            process->unnamed[process->unnamed_count++] = entry;
        if (!same_text(frames[i].why_unnamed, entry->frame.why_unnamed) || frames[i].function)
            *GH_APPEND(loose->renamings, loose->renaming_count, loose->renaming_capacity) =
                (struct renaming){entry, frames[i]};
    }
    free(frames);
    process->has_news = false;
    process->rests_until_ms = gh_now_ms() + READING_REST * (gh_now_ms() - began_ms);
}

struct reading {
    struct gh_loose *loose;
    bool is_last;
};

static int read_one(void **slot, void *argument) {
    const struct reading *reading = argument;
    read_map(reading->loose, *slot, reading->is_last);
    return true;
}

void gh_loose_read_maps(struct gh_loose *loose, bool is_last) {
    htab_traverse(loose->processes, read_one, &(struct reading){loose, is_last});
}

void gh_loose_rename(struct gh_loose *loose, gh_frame_listener *listener, void *context) {
    for (size_t i = 0; i < loose->renaming_count; i++) {
        struct renaming *renaming = &loose->renamings[i];
        if (renaming->entry->frame.function) {
            free_texts(&renaming->frame);
            continue;
        }
        renaming->entry->frame = renaming->frame;
        if (listener)
            listener(context, &renaming->entry->frame);
    }
    loose->renaming_count = 0;
}

/* ---- Tidying ---- */

static int tidy_one(void **slot, void *argument) {
    struct gh_loose *loose = argument;
    struct process *process = *slot;
    read_map(loose, process, process->is_over);
    if (!process->is_over)
        process->is_over = kill(process->pid, 0) != 0 && errno == ESRCH;
    else if (loose->counts_users)
        close_map(process);
    else
        htab_clear_slot(loose->processes, slot);
    return true;
}

void gh_loose_tidy(struct gh_loose *loose) {
    htab_traverse(loose->processes, tidy_one, loose);
}

static int release(void **slot, void *argument) {
    struct gh_loose *loose = argument;
    struct entry *entry = *slot;
    if (--entry->user_count == 0)
        htab_remove_elt(loose->entries, entry);
    return true;
}

struct forgetting {
    struct gh_loose *loose;
    gh_process_filter *is_kept;
    const void *context;
};

static int forget_one(void **slot, void *argument) {
    const struct forgetting *forgetting = argument;
    struct process *process = *slot;
    if (!forgetting->is_kept(forgetting->context, process->pid)) {
        htab_traverse_noresize(process->entries, release, forgetting->loose);
        htab_clear_slot(forgetting->loose->processes, slot);
    }
    return true;
}

void gh_loose_forget(struct gh_loose *loose, gh_process_filter *is_kept, const void *context) {
    gh_loose_rename(loose, NULL, NULL);
    if (loose->counts_users)
        htab_traverse(loose->processes, forget_one, &(struct forgetting){loose, is_kept, context});
}
