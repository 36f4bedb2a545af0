#include "cli/symbols/symbols.h"

#include "base/clock.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/symbols/image.h"

#include <libiberty/hashtab.h>
#include <unistd.h>

enum { PROGRESS_AFTER_MS = 500, PROGRESS_EVERY_MS = 100, PLAIN_NOTICE_AFTER_MS = 3000 };
/* Opening a file this large can be slow, and cannot be interrupted to say so. */
#define LARGE_FILE_BYTES (64 << 20)

struct module {
    const char *path, *build_id; /* interned */
    pid_t pid; /* 0 with a build id; without one, a path means one file only in one process */
    struct gh_module_files files;
    pid_t searched_in;
    struct gh_inflated inflated, shared_inflated;
    struct gh_image *image; /* NULL before the first look-up */
};

/* In one allocation, followed by the frames that `frames` points to. */
struct resolved {
    const struct module *module;
    uint64_t address;
    size_t count;
    const struct gh_frame *frames[];
};

struct gh_symbols {
    htab_t texts, modules, addresses;
    bool show_progress, on_terminal, progress_shown;
    uint64_t batch_ms, batch_count, shown_at_ms; /* the time spent, and the addresses looked up */
};

static int same_text(const void *a, const void *b) {
    return strcmp(a, b) == 0;
}

static hashval_t hash_module(const void *entry) {
    const struct module *module = entry;
    return htab_hash_pointer(module->path) ^ (hashval_t)((uintptr_t)module->build_id >> 4) ^
           (hashval_t)module->pid;
}

static int same_module(const void *left, const void *right) {
    const struct module *a = left, *b = right;
    return a->path == b->path && a->build_id == b->build_id && a->pid == b->pid;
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

struct gh_symbols *gh_symbols_open(bool show_progress) {
    struct gh_symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->texts = htab_create(1024, htab_hash_string, same_text, free);
    symbols->modules = htab_create(64, hash_module, same_module, free_module);
    symbols->addresses = htab_create(1024, hash_resolved, same_resolved, free);
    symbols->show_progress = show_progress;
    symbols->on_terminal = isatty(STDERR_FILENO);
    return symbols;
}

void gh_symbols_close(struct gh_symbols *symbols) {
    if (!symbols)
        return;
    gh_symbols_end_progress(symbols);
    htab_delete(symbols->addresses);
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

static struct module *hold(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *loaded) {
    struct module key = {.path = intern(symbols, loaded->path), .build_id = intern_build_id(symbols, loaded)};
    key.pid = key.build_id ? 0 : pid;
    void **slot = htab_find_slot(symbols->modules, &key, INSERT);
    bool is_new = !*slot;
    if (is_new)
        *slot = xmemdup(&key, sizeof key, sizeof key);
    struct module *module = *slot;
    /* What was out of reach through one process may be in reach through the next. */
    if (is_new || (!module->files.code.elf && !module->files.debug.elf && module->searched_in != pid)) {
        close_files(module);
        gh_module_files_open(&module->files, pid, loaded);
        module->searched_in = pid;
    }
    return module;
}

void gh_symbols_hold(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *module) {
    hold(symbols, pid, module);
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
