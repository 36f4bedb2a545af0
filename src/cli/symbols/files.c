#include "cli/symbols/files.h"

#include "cli/common/memory.h"
#include "cli/symbols/debuginfod.h"

#include <dirent.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct gh_text_list gh_binary_places;

/* A search for one file, which ends at the first candidate that is the right one. */
struct search {
    struct gh_elf_file *found;
    pid_t pid;
    const uint8_t *build_id;
    size_t build_id_bytes;
    bool by_checksum; /* for a debug file where there is no build id */
    uint32_t checksum;
    bool (*take)(void *context, Elf *elf); /* optional: decides in place of those */
    void *context;
};

char *gh_hexadecimal(const uint8_t *bytes, size_t count) {
    char *text = xcalloc(2 * count + 1, 1);
    for (size_t i = 0; i < 2 * count; i++)
        text[i] = "0123456789abcdef"[(bytes[i / 2] >> (i % 2 ? 0 : 4)) & 15];
    return text;
}

Elf_Scn *gh_elf_section(Elf *elf, const char *name) {
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *its_name = elf_strptr(elf, names, header.sh_name);
        if (its_name && strcmp(its_name, name) == 0)
            return section;
    }
    return NULL;
}

/* Depending on its version, libdw asks for the raw data or the converted data. */
bool gh_elf_replace_content(Elf_Scn *section, void *start, size_t bytes) {
    Elf_Data *raw = elf_rawdata(section, NULL), *converted = elf_getdata(section, NULL);
    GElf_Shdr header;
    if (!raw || !converted || !gelf_getshdr(section, &header))
        return false;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    header.sh_size = bytes;
    if (!gelf_update_shdr(section, &header))
        return false;
    raw->d_buf = converted->d_buf = start;
    raw->d_size = converted->d_size = bytes;
    raw->d_type = converted->d_type = ELF_T_BYTE;
    return true;
}

static bool has_dwarf(Elf *elf) {
    return gh_elf_section(elf, ".debug_info") || gh_elf_section(elf, ".zdebug_info");
}

const struct gh_elf_file *gh_module_dwarf_file(const struct gh_module_files *files) {
    if (has_dwarf(files->debug.elf))
        return &files->debug;
    return has_dwarf(files->code.elf) ? &files->code : NULL;
}

static bool is_wanted(const struct search *search, Elf *elf) {
    if (elf_kind(elf) != ELF_K_ELF)
        return false;
    if (search->take)
        return search->take(search->context, elf);
    if (search->by_checksum) {
        size_t bytes = 0;
        const char *content = elf_rawfile(elf, &bytes);
        return content && crc32_z(0, (const Bytef *)content, bytes) == search->checksum;
    }
    const void *build_id = NULL;
    ssize_t bytes = dwelf_elf_gnu_build_id(elf, &build_id);
    if (bytes <= 0 || search->build_id_bytes == 0)
        return bytes <= 0 && search->build_id_bytes == 0;
    /* The profiler keeps only the start of a very long id. */
    return GH_MIN((size_t)bytes, (size_t)GH_MAX_BUILD_ID_BYTES) ==
               GH_MIN(search->build_id_bytes, (size_t)GH_MAX_BUILD_ID_BYTES) &&
           memcmp(build_id, search->build_id, GH_MIN((size_t)bytes, search->build_id_bytes)) == 0;
}

/* The path comes from the target, so it may name a device or a pipe, which must not be opened. */
static Elf *map_regular_file(const char *path, struct stat *status) {
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return NULL;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return NULL;
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL);
    if (elf)
        elf_cntl(elf, ELF_C_FDDONE);
    close(descriptor);
    return elf;
}

static void try_path(const struct search *search, const char *path) {
    if (search->found->elf)
        return;
    struct stat status;
    Elf *elf = map_regular_file(path, &status);
    if (!elf || !is_wanted(search, elf)) {
        elf_end(elf);
        return;
    }
    /* A name under /proc ends with the process. Keep the file's own name if it is the same file here. */
    char *own = realpath(path, NULL);
    struct stat here;
    bool same = own && stat(own, &here) == 0 && here.st_dev == status.st_dev && here.st_ino == status.st_ino;
    *search->found = (struct gh_elf_file){.elf = elf, .path = xstrdup(same ? own : path), .status = status};
    free(own);
}

/* In the target's mount namespace, and then in ours. Frees `path`. */
static void try_both_roots(const struct search *search, char *path) {
    char *inside = xasprintf("/proc/%d/%s/%s", search->pid, path[0] == '/' ? "root" : "cwd", path);
    try_path(search, inside);
    try_path(search, path);
    free(inside);
    free(path);
}

/* Tries `name` under each folder of GLASSHEAP_DEBUG_PATH, the system's and --binaries. Frees `name`. */
static void try_debug_folders(const struct search *search, char *name) {
    const char *chosen = getenv("GLASSHEAP_DEBUG_PATH");
    char *folders = xasprintf("%s:" SYSTEM_DEBUG_FOLDER, chosen ? chosen : "");
    char *rest = NULL;
    for (char *folder = strtok_r(folders, ":", &rest); folder; folder = strtok_r(NULL, ":", &rest))
        try_both_roots(search, xasprintf("%s/%s", folder, name));
    for (size_t i = 0; i < gh_binary_places.count; i++)
        try_both_roots(search, xasprintf("%s/%s", gh_binary_places.items[i], name));
    free(folders);
    free(name);
}

static void try_build_id(const struct search *search) {
    if (search->build_id_bytes < 2)
        return;
    char *text = gh_hexadecimal(search->build_id, search->build_id_bytes);
    try_debug_folders(search, xasprintf(".build-id/%.2s/%s.debug", text, text + 2));
    free(text);
}

/* The entry of /proc/PID/map_files for the mapping at `start`, to free, or NULL. */
static char *mapping_link(pid_t pid, uintptr_t start) {
    char *folder = xasprintf("/proc/%d/map_files", pid);
    char *link = NULL;
    DIR *entries = opendir(folder);
    for (struct dirent *entry; entries && !link && (entry = readdir(entries));)
        if (entry->d_name[0] != '.' && strtoull(entry->d_name, NULL, 16) == start)
            link = xasprintf("%s/%s", folder, entry->d_name);
    if (entries)
        closedir(entries);
    free(folder);
    return link;
}

/* Whether a link of /proc leads to `path` followed by `suffix`. */
static bool links_to(const char *link, const char *path, const char *suffix) {
    char target[PATH_MAX + 16] = "";
    if (!link || readlink(link, target, sizeof target - 1) < 0)
        return false;
    return strncmp(target, path, strlen(path)) == 0 && strcmp(target + strlen(path), suffix) == 0;
}

static bool note_replacement(void *files, Elf *elf) {
    (void)elf;
    ((struct gh_module_files *)files)->is_replaced = true;
    return false;
}

/* A copy of the target's files, or a folder that has the file under any name. */
static void try_place(const struct search *search, const char *place, const char *module_path) {
    enum { MOST_ENTRIES = 4096 };
    try_path(search, place);
    try_both_roots(search, xasprintf("%s/%s", place, module_path));
    try_both_roots(search, xasprintf("%s/%s", place, lbasename(module_path)));
    DIR *entries = search->found->elf ? NULL : opendir(place);
    const struct dirent *entry;
    for (int left = MOST_ENTRIES; entries && left > 0 && !search->found->elf && (entry = readdir(entries));
         left--) {
        char *path = xasprintf("%s/%s", place, entry->d_name);
        try_path(search, path);
        free(path);
    }
    if (entries)
        closedir(entries);
}

/* For a module with a build id, whose process may have run on another machine. */
static void try_elsewhere(const struct search *search, const char *module_path) {
    for (size_t i = 0; i < gh_binary_places.count; i++)
        try_place(search, gh_binary_places.items[i], module_path);
    try_debug_folders(search, xstrdup(module_path));
    try_debug_folders(search, xstrdup(lbasename(module_path)));
}

static void find_code(struct gh_module_files *files, const struct search *search,
                      const struct gh_symbol_module *module) {
    bool checked = search->build_id_bytes != 0;
    if (checked)
        try_both_roots(search, xstrdup(module->path));
    if (search->found->elf)
        return;

    /* These links reach a file that was deleted or replaced, though only root may follow the second. */
    char *program = xasprintf("/proc/%d/exe", search->pid);
    char *mapping = mapping_link(search->pid, module->start);
    bool deleted = links_to(mapping, module->path, " (deleted)");
    if (checked || links_to(program, module->path, deleted ? " (deleted)" : ""))
        try_path(search, program);
    if (mapping && (checked || deleted))
        try_path(search, mapping);
    if (!checked && !deleted && !module->is_doubted)
        try_both_roots(search, xstrdup(module->path));
    free(mapping);
    free(program);
    if (checked && !search->found->elf)
        try_elsewhere(search, module->path);
    if (search->found->elf)
        return;
    if (search->pid != 0 && (checked || deleted))
        files->loaded = gh_loaded_symbols_read(search->pid, module);
    try_both_roots(
        &(struct search){
            .found = search->found, .pid = search->pid, .take = note_replacement, .context = files},
        xstrdup(module->path));
}

/* The search's build id must be that of what arrives. */
static void try_debuginfod(const struct search *search, bool wants_debug, const char *module_path) {
    char *path = search->found->elf ? NULL
                                    : gh_debuginfod_fetch(search->build_id, search->build_id_bytes,
                                                          wants_debug, module_path);
    if (path)
        try_path(search, path);
    free(path);
}

static char *folder_of(const char *path) {
    return xstrndup(path, (size_t)(lbasename(path) - path));
}

/* The places and their order are gdb's, but for the file's own name, which a build id can vouch for. */
static void find_debug(struct search *search, Elf *code, const char *module_path) {
    try_build_id(search);
    if (search->build_id_bytes != 0)
        try_debug_folders(search, xasprintf("%s.debug", lbasename(module_path)));
    const char *name = code ? dwelf_elf_gnu_debuglink(code, &search->checksum) : NULL;
    if (!name)
        return;
    search->by_checksum = search->build_id_bytes == 0;
    char *folder = folder_of(module_path);
    /* A link with the module's own name would find the module again. */
    if (strcmp(name, lbasename(module_path)) != 0)
        try_both_roots(search, xasprintf("%s%s", folder, name));
    try_both_roots(search, xasprintf("%s.debug/%s", folder, name));
    try_debug_folders(search, xasprintf("%s%s", folder, name));
    try_debug_folders(search, xstrdup(name));
    free(folder);
}

/* The section holds a path, a zero byte and a build id. */
static void find_shared_debug(struct gh_module_files *files, bool may_fetch) {
    const struct gh_elf_file *user = gh_module_dwarf_file(files);
    Elf_Scn *section = user ? gh_elf_section(user->elf, ".gnu_debugaltlink") : NULL;
    const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    const char *name = data ? data->d_buf : NULL;
    size_t name_bytes = name ? strnlen(name, data->d_size) + 1 : 0;
    if (!name || name_bytes >= data->d_size)
        return;
    struct search search = {.found = &files->shared_debug,
                            .pid = files->pid,
                            .build_id = (const uint8_t *)name + name_bytes,
                            .build_id_bytes = data->d_size - name_bytes};
    char *folder = folder_of(user->path);
    try_both_roots(&search, xasprintf("%s%s", name[0] == '/' ? "" : folder, name));
    try_build_id(&search);
    if (may_fetch)
        try_debuginfod(&search, true, name);
    free(folder);
}

void gh_module_files_open(struct gh_module_files *files, pid_t pid, const struct gh_symbol_module *module) {
    elf_version(EV_CURRENT);
    *files = (struct gh_module_files){.pid = pid, .module_path = xstrdup(module->path)};
    struct search search = {.found = &files->code,
                            .pid = pid,
                            .build_id = module->build_id,
                            .build_id_bytes = module->build_id_bytes};
    find_code(files, &search, module);
    search.found = &files->debug;
    if (!has_dwarf(files->code.elf))
        find_debug(&search, files->code.elf, module->path);
    find_shared_debug(files, false);
}

static void close_file(struct gh_elf_file *file) {
    elf_end(file->elf);
    free(file->path);
}

void gh_module_files_fetch(struct gh_module_files *files, const struct gh_symbol_module *module) {
    struct gh_elf_file fetched = {0};
    struct search search = {
        .found = &fetched, .build_id = module->build_id, .build_id_bytes = module->build_id_bytes};
    if (!gh_module_dwarf_file(files))
        try_debuginfod(&search, true, module->path);
    if (fetched.elf) {
        close_file(&files->debug);
        files->debug = fetched;
    }
    search.found = &files->code;
    if (!files->debug.elf)
        try_debuginfod(&search, false, module->path);
    if (!files->shared_debug.elf)
        find_shared_debug(files, true);
}

void gh_module_find_split(struct gh_module_files *files, const char *build_folder, const char *name,
                          bool (*take)(void *context, Elf *elf), void *context) {
    for (size_t i = 0; i < files->split_count; i++)
        if (gh_elf_section(files->split[i].elf, ".debug_cu_index") && take(context, files->split[i].elf))
            return;
    if (!files->module_path)
        return;
    struct gh_elf_file found = {0};
    struct search search = {.found = &found, .pid = files->pid, .take = take, .context = context};
    try_both_roots(&search, xasprintf("%s.dwp", files->module_path));
    if (files->debug.elf)
        try_both_roots(&search, xasprintf("%s.dwp", files->debug.path));
    try_debug_folders(&search, xasprintf("%s.dwp", files->module_path));
    try_debug_folders(&search, xasprintf("%s.dwp", lbasename(files->module_path)));
    if (name) {
        char *folder = folder_of(files->module_path);
        try_both_roots(&search, name[0] == '/' || !build_folder ? xstrdup(name)
                                                                : xasprintf("%s/%s", build_folder, name));
        try_both_roots(&search, xasprintf("%s%s", folder, lbasename(name)));
        try_debug_folders(&search, xstrdup(name));
        try_debug_folders(&search, xstrdup(lbasename(name)));
        free(folder);
    }
    if (found.elf)
        *GH_APPEND(files->split, files->split_count, files->split_capacity) = found;
}

static bool holds_for_any(const struct gh_module_files *files,
                          bool (*holds)(const struct gh_elf_file *file)) {
    for (size_t i = 0; i < files->split_count; i++)
        if (holds(&files->split[i]))
            return true;
    return holds(&files->code) || holds(&files->debug) || holds(&files->shared_debug);
}

static bool was_overwritten(const struct gh_elf_file *file) {
    const struct stat *then = &file->status;
    struct stat now;
    if (!file->elf || stat(file->path, &now) != 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
        return false;
    return now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
           now.st_mtim.tv_nsec != then->st_mtim.tv_nsec;
}

bool gh_module_files_changed(const struct gh_module_files *files) {
    return holds_for_any(files, was_overwritten);
}

static bool was_deleted(const struct gh_elf_file *file) {
    struct stat now;
    return file->elf && (stat(file->path, &now) != 0 || now.st_dev != file->status.st_dev ||
                         now.st_ino != file->status.st_ino);
}

bool gh_module_files_deleted(const struct gh_module_files *files) {
    return holds_for_any(files, was_deleted);
}

void gh_module_files_close(struct gh_module_files *files) {
    close_file(&files->code);
    close_file(&files->debug);
    close_file(&files->shared_debug);
    for (size_t i = 0; i < files->split_count; i++)
        close_file(&files->split[i]);
    free(files->split);
    gh_loaded_symbols_free(&files->loaded);
    free(files->module_path);
    *files = (struct gh_module_files){0};
}
