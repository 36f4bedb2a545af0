#include "cli/symbols/symbols.h"

#include "base/clock.h"
#include "cli/common/files.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/symbols/image.h"
#include "cli/symbols/loose.h"
#include "cli/symbols/missing.h"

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
    bool has_go;
    bool is_deleted; /* at the last tidying */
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
    htab_t texts, modules, uses, addresses;
    struct gh_loose *loose;
    uint64_t tidied_ms;
    bool spares_libc;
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
    return (hashval_t)(gh_spread(resolved->address ^ (uintptr_t)resolved->module) >> 32);
}

static int same_resolved(const void *left, const void *right) {
    const struct resolved *a = left, *b = right;
    return a->module == b->module && a->address == b->address;
}

static struct gh_symbols *open_table(bool show_progress, bool is_lasting) {
    struct gh_symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->texts = htab_create(1024, htab_hash_string, same_text, free);
    symbols->modules = htab_create(64, hash_module, same_module, free_module);
    symbols->uses = htab_create(64, hash_use, same_use, free);
    symbols->addresses = htab_create(1024, hash_resolved, same_resolved, free);
    symbols->loose = gh_loose_open(is_lasting);
    symbols->show_progress = show_progress;
    symbols->on_terminal = isatty(STDERR_FILENO);
    return symbols;
}

struct gh_symbols *gh_symbols_open(bool show_progress) {
    return open_table(show_progress, false);
}

struct gh_symbols *gh_symbols_open_lasting(void) {
    return open_table(false, true);
}

void gh_symbols_spare_libc(struct gh_symbols *symbols) {
    symbols->spares_libc = true;
}

void gh_symbols_close(struct gh_symbols *symbols) {
    if (!symbols)
        return;
    gh_symbols_end_progress(symbols);
    gh_loose_close(symbols->loose);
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
    if (key.build_id)
        gh_module_files_open(&key.files, use->pid, loaded);
    if (module->files.loaded.count != 0 && !key.files.code.elf && !key.files.debug.elf) {
        gh_module_files_close(&key.files);
        return module;
    }
    close_files(module);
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
        gh_loose_note_module(symbols->loose, pid, key.path);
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
    gh_loose_tidy(symbols->loose);
    htab_traverse(symbols->modules, note_deletion, NULL);
    htab_traverse(symbols->uses, end_use, symbols);
    htab_traverse(symbols->modules, close_if_unused, symbols);
}

/* ---- Addresses ---- */

static size_t look_up(struct gh_symbols *symbols, struct module *module,
                      const struct gh_symbol_module *loaded, uint64_t address,
                      struct gh_source_place places[GH_MAX_INLINE_DEPTH]) {
    uint64_t began_ms = gh_now_ms();
    if (gh_module_files_changed(&module->files)) {
        close_files(module);
        module->files.is_replaced = true;
    }
    if (!module->image && symbols->spares_libc && gh_is_libc(module->path))
        module->image = gh_image_open_symbols(&module->files);
    if (!module->image)
        gh_module_files_fetch(&module->files, loaded);
    const struct gh_elf_file *dwarf_file = module->image ? NULL : gh_module_dwarf_file(&module->files);
    show_progress(symbols, module, dwarf_file && dwarf_file->status.st_size >= LARGE_FILE_BYTES);
    if (dwarf_file) {
        gh_inflate_for_frames(&module->inflated, dwarf_file->elf, !module->files.shared_debug.elf);
        gh_inflate_for_frames(&module->shared_inflated, module->files.shared_debug.elf, false);
    }
    if (!module->image) {
        module->image = gh_image_open_inflated(&module->files, &module->inflated);
        module->has_go = gh_elf_section(module->files.code.elf, ".go.buildinfo") != NULL;
    }
    size_t count = gh_image_look_up(module->image, address, places);
    symbols->batch_ms += gh_now_ms() - began_ms;
    symbols->batch_count++;
    return count;
}

static const char *why_unnamed(const struct gh_module_files *files) {
    if (files->code.elf || files->debug.elf)
        return GH_NO_SYMBOL;
    return files->is_replaced ? GH_OTHER_BUILD : GH_NO_FILE;
}

/* Go's names have their package and a dot, and those of the C beside it have none. */
static bool is_go(const struct module *module, const struct gh_source_place *place) {
    const char *extension = place->file ? strrchr(place->file, '.') : NULL;
    return place->function && strchr(place->function, '.') &&
           (module->has_go || (extension && strcmp(extension, ".go") == 0));
}

static struct resolved *resolve(struct gh_symbols *symbols, struct module *module,
                                const struct gh_symbol_module *loaded, uint64_t address) {
    struct gh_source_place places[GH_MAX_INLINE_DEPTH] = {0};
    size_t count = look_up(symbols, module, loaded, address, places);
    struct resolved *resolved =
        xmalloc(sizeof *resolved + count * (sizeof(struct gh_frame *) + sizeof(struct gh_frame)));
    *resolved = (struct resolved){.module = module, .address = address, .count = count};
    struct gh_frame *frames = (struct gh_frame *)&resolved->frames[count];
    for (size_t i = 0; i < count; i++) {
        frames[i] = (struct gh_frame){.module = module->path,
                                      .build_id = module->build_id,
                                      .language = is_go(module, &places[i]) ? "go" : NULL,
                                      .why_unnamed = places[i].function ? NULL : why_unnamed(&module->files),
                                      .address = address,
                                      .line = places[i].line,
                                      .inlined = i + 1 < count};
        frames[i].function = intern_and_free(symbols, places[i].function);
        frames[i].file = intern_and_free(symbols, places[i].file);
        resolved->frames[i] = &frames[i];
    }
    return resolved;
}

size_t gh_symbols_resolve(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *module,
                          uintptr_t return_address, const struct gh_frame *const **frames) {
    /* A return address may belong to the next line, or even the next function; the call is just before it. */
    uint64_t call = return_address - 1;
    if (!module) {
        *frames = gh_loose_generated(symbols->loose, pid, call);
        return 1;
    }
    struct module *held = hold(symbols, pid, module);
    struct resolved key = {.module = held, .address = call - module->bias};
    void **slot = htab_find_slot(symbols->addresses, &key, INSERT);
    if (!*slot)
        *slot = resolve(symbols, held, module, key.address);
    const struct resolved *resolved = *slot;
    *frames = resolved->frames;
    return resolved->count;
}

/* ---- Frames without a module ---- */

size_t gh_symbols_intern(struct gh_symbols *symbols, pid_t pid, const struct gh_frame *named,
                         const struct gh_frame *const **frames) {
    *frames = gh_loose_named(symbols->loose, pid, named);
    return 1;
}

void gh_symbols_read_maps(struct gh_symbols *symbols, bool is_last) {
    gh_loose_read_maps(symbols->loose, is_last);
}

void gh_symbols_rename(struct gh_symbols *symbols, gh_frame_listener *listener, void *context) {
    gh_loose_rename(symbols->loose, listener, context);
}

void gh_symbols_forget(struct gh_symbols *symbols, gh_process_filter *is_kept, const void *context) {
    gh_loose_forget(symbols->loose, is_kept, context);
}
