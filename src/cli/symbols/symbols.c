#include "cli/symbols/symbols.h"

#include "base/clock.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/symbols/image.h"

#include <errno.h>
#include <inttypes.h>
#include <libiberty/hashtab.h>
#include <signal.h>
#include <unistd.h>

enum { PROGRESS_AFTER_MS = 500, PROGRESS_EVERY_MS = 100, PLAIN_NOTICE_AFTER_MS = 3000 };
enum { TIDY_MS = 1000, UNUSED_MS = 10000 };
/* Opening a file this large can be slow, and cannot be interrupted to say so. */
#define LARGE_FILE_BYTES (64 << 20)

/* What tells files without a build id apart. All zeroes with one, and if the file was not found. */
struct identity {
    uint64_t device, inode, bytes, changed_ns;
};

struct module {
    const char *path, *build_id; /* interned */
    struct identity identity;
    struct gh_module_files files;
    struct gh_inflated inflated, shared_inflated;
    struct gh_image *image; /* NULL before the first look-up */
    size_t use_count;
    uint64_t used_ms; /* when the last use ended */
    bool is_deleted;  /* at the last tidying */
};

/* A module as one process has it loaded. */
struct use {
    pid_t pid;
    uintptr_t start;
    const char *path, *build_id;
    struct module *module;
    bool is_over; /* at the last tidying, with no look-up since */
};

/* In one allocation, followed by the frames that `frames` points to. */
struct resolved {
    const struct module *module;
    uint64_t address;
    size_t count;
    const struct gh_frame *frames[];
};

struct gh_symbols {
    htab_t texts, modules, uses, addresses, named;
    uint64_t tidied_ms;
    bool show_progress, on_terminal, progress_shown;
    uint64_t batch_ms, batch_count, shown_at_ms; /* the time spent, and the addresses looked up */
};

static int same_text(const void *a, const void *b) {
    return strcmp(a, b) == 0;
}

static hashval_t hash_module(const void *entry) {
    const struct module *module = entry;
    return htab_hash_pointer(module->path) ^ (hashval_t)((uintptr_t)module->build_id >> 4) ^
           (hashval_t)module->identity.inode;
}

static int same_module(const void *left, const void *right) {
    const struct module *a = left, *b = right;
    return a->path == b->path && a->build_id == b->build_id &&
           memcmp(&a->identity, &b->identity, sizeof a->identity) == 0;
}

static hashval_t hash_use(const void *entry) {
    const struct use *use = entry;
    return (hashval_t)(use->start >> 12) ^ (hashval_t)use->pid * 0x9e3779b9U;
}

static int same_use(const void *left, const void *right) {
    const struct use *a = left, *b = right;
    return a->pid == b->pid && a->start == b->start && a->path == b->path && a->build_id == b->build_id;
}

static void close_files(struct module *module) {
    gh_image_close(module->image);
    module->image = NULL;
    gh_module_files_close(&module->files);
    gh_inflated_free(&module->inflated);
    gh_inflated_free(&module->shared_inflated);
}

static void free_module(void *module) {
    close_files(module);
    free(module);
}

static hashval_t hash_resolved(const void *entry) {
    const struct resolved *resolved = entry;
    return (hashval_t)(((resolved->address ^ (uintptr_t)resolved->module) * 0x9e3779b97f4a7c15U) >> 32);
}

static int same_resolved(const void *left, const void *right) {
    const struct resolved *a = left, *b = right;
    return a->module == b->module && a->address == b->address;
}

struct named {
    struct gh_frame frame;
    const struct gh_frame *self;
};

static hashval_t hash_named(const void *entry) {
    const struct gh_frame *frame = entry;
    return htab_hash_pointer(frame->function) ^ (hashval_t)((uintptr_t)frame->file >> 4) ^
           frame->line * 0x9e3779b9U;
}

static int same_named(const void *left, const void *right) {
    const struct gh_frame *a = left, *b = right;
    return a->function == b->function && a->file == b->file && a->line == b->line &&
           a->language == b->language;
}

struct gh_symbols *gh_symbols_open(bool show_progress) {
    struct gh_symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->texts = htab_create(1024, htab_hash_string, same_text, free);
    symbols->modules = htab_create(64, hash_module, same_module, free_module);
    symbols->uses = htab_create(64, hash_use, same_use, free);
    symbols->addresses = htab_create(1024, hash_resolved, same_resolved, free);
    symbols->named = htab_create(64, hash_named, same_named, free);
    symbols->show_progress = show_progress;
    symbols->on_terminal = isatty(STDERR_FILENO);
    return symbols;
}

void gh_symbols_close(struct gh_symbols *symbols) {
    if (!symbols)
        return;
    gh_symbols_end_progress(symbols);
    htab_delete(symbols->named);
    htab_delete(symbols->addresses);
    htab_delete(symbols->uses);
    htab_delete(symbols->modules);
    htab_delete(symbols->texts);
    free(symbols);
}

/* ---- Progress ---- */

static void show_progress(struct gh_symbols *symbols, const struct module *module, bool will_be_slow) {
    if (!symbols->show_progress)
        return;
    if (!symbols->on_terminal) {
        if (!symbols->progress_shown && symbols->batch_ms >= PLAIN_NOTICE_AFTER_MS) {
            gh_say("still reading symbols, now those of %s", module->path);
            symbols->progress_shown = true;
        }
        return;
    }
    if (!will_be_slow &&
        (symbols->batch_ms < PROGRESS_AFTER_MS || gh_now_ms() - symbols->shown_at_ms < PROGRESS_EVERY_MS))
        return;
    char *short_name = xstrndup(lbasename(module->path), 32);
    char *name = gh_safe_text(short_name);
    fprintf(stderr, "\rglassheap: reading symbols: %llu done, now %s\033[K",
            (unsigned long long)symbols->batch_count, name);
    free(name);
    free(short_name);
    symbols->progress_shown = true;
    symbols->shown_at_ms = gh_now_ms();
}

void gh_symbols_end_progress(struct gh_symbols *symbols) {
    if (symbols->progress_shown && symbols->on_terminal)
        fputs("\r\033[K", stderr);
    symbols->progress_shown = false;
    symbols->batch_ms = symbols->batch_count = 0;
}

/* ---- Modules ---- */

static const char *intern(struct gh_symbols *symbols, const char *text) {
    void **slot = htab_find_slot(symbols->texts, text, INSERT);
    if (!*slot)
        *slot = xstrdup(text);
    return *slot;
}

static const char *intern_and_free(struct gh_symbols *symbols, char *text) {
    const char *kept = text ? intern(symbols, text) : NULL;
    free(text);
    return kept;
}

static const char *intern_build_id(struct gh_symbols *symbols, const struct gh_symbol_module *loaded) {
    size_t bytes = GH_MIN(loaded->build_id_bytes, (size_t)GH_MAX_BUILD_ID_BYTES);
    return bytes ? intern_and_free(symbols, gh_hexadecimal(loaded->build_id, bytes)) : NULL;
}

static struct module *find_module(struct gh_symbols *symbols, const struct use *use,
                                  const struct gh_symbol_module *loaded) {
    struct module key = {.path = use->path, .build_id = use->build_id};
    if (!key.build_id)
        gh_module_files_open(&key.files, use->pid, loaded);
    const struct stat *file = &key.files.code.status;
    key.identity =
        (struct identity){file->st_dev, file->st_ino, (uint64_t)file->st_size,
                          (uint64_t)file->st_mtim.tv_sec * 1000000000 + (uint64_t)file->st_mtim.tv_nsec};
    void **slot = htab_find_slot(symbols->modules, &key, INSERT);
    if (!*slot)
        *slot =
            xmemdup(&(struct module){.path = key.path, .build_id = key.build_id, .identity = key.identity},
                    sizeof key, sizeof key);
    struct module *module = *slot;
    if (module->files.code.elf || module->files.debug.elf) {
        gh_module_files_close(&key.files);
        return module;
    }
    /* What was out of reach through one process may be in reach through the next. */
    close_files(module);
    if (key.build_id)
        gh_module_files_open(&key.files, use->pid, loaded);
    module->files = key.files;
    return module;
}

static struct module *hold(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *loaded) {
    struct use key = {.pid = pid,
                      .start = loaded->start,
                      .path = intern(symbols, loaded->path),
                      .build_id = intern_build_id(symbols, loaded)};
    void **slot = htab_find_slot(symbols->uses, &key, INSERT);
    if (!*slot) {
        key.module = find_module(symbols, &key, loaded);
        key.module->use_count++;
        *slot = xmemdup(&key, sizeof key, sizeof key);
    }
    struct use *use = *slot;
    use->is_over = false;
    return use->module;
}

void gh_symbols_hold(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *module) {
    hold(symbols, pid, module);
}

/* ---- Tidying ---- */

/* It may have called exec or dlclose, or wait to be reaped. */
static bool is_still_mapped(const struct use *use) {
    char *mappings = gh_read_file(NULL, "/proc/%d/maps", use->pid), *rest = mappings;
    bool is_mapped = false;
    for (const char *line = NULL; !is_mapped && (line = strsep(&rest, "\n"));) {
        const char *path = strchr(line, '/');
        is_mapped = path && strtoull(line, NULL, 16) == use->start;
    }
    free(mappings);
    return is_mapped;
}

static int note_deletion(void **slot, void *unused) {
    (void)unused;
    struct module *module = *slot;
    module->is_deleted = gh_module_files_deleted(&module->files);
    return true;
}

static int end_use(void **slot, void *argument) {
    struct gh_symbols *symbols = argument;
    struct use *use = *slot;
    if (use->is_over) {
        use->module->use_count--;
        use->module->used_ms = symbols->tidied_ms;
        htab_clear_slot(symbols->uses, slot);
    } else {
        use->is_over =
            (kill(use->pid, 0) != 0 && errno == ESRCH) || (use->module->is_deleted && !is_still_mapped(use));
    }
    return true;
}

static int close_if_unused(void **slot, void *argument) {
    const struct gh_symbols *symbols = argument;
    struct module *module = *slot;
    if (module->use_count == 0 && (module->is_deleted || symbols->tidied_ms >= module->used_ms + UNUSED_MS))
        close_files(module);
    return true;
}

void gh_symbols_tidy(struct gh_symbols *symbols) {
    if (gh_now_ms() < symbols->tidied_ms + TIDY_MS)
        return;
    symbols->tidied_ms = gh_now_ms();
    htab_traverse(symbols->modules, note_deletion, NULL);
    htab_traverse(symbols->uses, end_use, symbols);
    htab_traverse(symbols->modules, close_if_unused, symbols);
}

/* ---- Addresses ---- */

static size_t look_up(struct gh_symbols *symbols, struct module *module, uint64_t address,
                      struct gh_source_place places[GH_MAX_INLINE_DEPTH]) {
    uint64_t began_ms = gh_now_ms();
    if (gh_module_files_changed(&module->files))
        close_files(module);
    const struct gh_elf_file *dwarf_file = module->image ? NULL : gh_module_dwarf_file(&module->files);
    show_progress(symbols, module, dwarf_file && dwarf_file->status.st_size >= LARGE_FILE_BYTES);
    if (dwarf_file) {
        gh_inflate_for_frames(&module->inflated, dwarf_file->elf, !module->files.shared_debug.elf);
        gh_inflate_for_frames(&module->shared_inflated, module->files.shared_debug.elf, false);
    }
    if (!module->image)
        module->image = gh_image_open_inflated(&module->files, &module->inflated);
    size_t count = gh_image_look_up(module->image, address, places);
    symbols->batch_ms += gh_now_ms() - began_ms;
    symbols->batch_count++;
    return count;
}

static struct resolved *resolve(struct gh_symbols *symbols, struct module *module, uint64_t address) {
    struct gh_source_place places[GH_MAX_INLINE_DEPTH] = {0};
    size_t count = module ? look_up(symbols, module, address, places) : 1;
    struct resolved *resolved =
        xmalloc(sizeof *resolved + count * (sizeof(struct gh_frame *) + sizeof(struct gh_frame)));
    *resolved = (struct resolved){.module = module, .address = address, .count = count};
    struct gh_frame *frames = (struct gh_frame *)&resolved->frames[count];
    for (size_t i = 0; i < count; i++) {
        frames[i] = (struct gh_frame){.function = intern_and_free(symbols, places[i].function),
                                      .file = intern_and_free(symbols, places[i].file),
                                      .module = module ? module->path : NULL,
                                      .build_id = module ? module->build_id : NULL,
                                      .address = address,
                                      .line = places[i].line,
                                      .inlined = i + 1 < count};
        resolved->frames[i] = &frames[i];
    }
    return resolved;
}

size_t gh_symbols_resolve(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *module,
                          uintptr_t return_address, const struct gh_frame *const **frames) {
    struct module *held = module ? hold(symbols, pid, module) : NULL;
    /* A return address may belong to the next line, or even the next function; the call is just before it. */
    struct resolved key = {.module = held, .address = return_address - 1 - (module ? module->bias : 0)};
    void **slot = htab_find_slot(symbols->addresses, &key, INSERT);
    if (!*slot)
        *slot = resolve(symbols, held, key.address);
    const struct resolved *resolved = *slot;
    *frames = resolved->frames;
    return resolved->count;
}

size_t gh_symbols_intern(struct gh_symbols *symbols, pid_t pid, const struct gh_frame *named,
                         const struct gh_frame *const **frames) {
    (void)pid;
    struct named key = {.frame = {.function = named->function ? intern(symbols, named->function) : NULL,
                                  .file = named->file ? intern(symbols, named->file) : NULL,
                                  .language = named->language ? intern(symbols, named->language) : NULL,
                                  .line = named->line}};
    void **slot = htab_find_slot(symbols->named, &key, INSERT);
    if (!*slot)
        *slot = xmemdup(&key, sizeof key, sizeof key);
    struct named *kept = *slot;
    kept->self = &kept->frame;
    *frames = &kept->self;
    return 1;
}
