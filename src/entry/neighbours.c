#include "entry/neighbours.h"

#include "base/print.h"
#include "entry/loaded_files.h"
#include "entry/other_names.h"
#include "heap/common/mode.h"
#include "inspect/root.h"

#include <stdlib.h>

struct gh_allocator_ahead gh_ahead;
struct gh_displaced_allocator gh_displaced;

/* reallocarray is not here: libc's calls realloc by name. */
static const char malloc_family[][20] = {
    "malloc",
    "free",
    "calloc",
    "realloc",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "valloc",
    "pvalloc",
    "malloc_usable_size",
    "cfree",
    "free_sized",
    "free_aligned_sized",
    "malloc_trim",
    "mallopt",
    "mallinfo",
    "mallinfo2",
    "malloc_info",
    "malloc_stats",
    "__libc_malloc",
    "__libc_free",
    "__libc_calloc",
    "__libc_realloc",
    "__libc_memalign",
    "__libc_valloc",
    "__libc_pvalloc",
};

struct survey {
    bool is_past_the_program, is_past_us, is_past_libc;
    struct gh_loaded_file us;
};

static bool is_us(const struct gh_loaded_file *file) {
    return gh_file_holds(file, (uintptr_t)&gh_ahead);
}

static void set_name(char name[GH_ROOT_FILE_TEXT], const char *path) {
    for (const char *letter = path; *letter; letter++)
        path = *letter == '/' ? letter + 1 : path;
    if (!name[0])
        gh_format(name, GH_ROOT_FILE_TEXT, "%s", path);
}

static void redefine_malloc_family(const struct gh_loaded_file *file, const struct gh_loaded_file *us) {
    struct gh_definition definitions[GH_COUNT_OF(malloc_family)];
    for (size_t i = 0; i < GH_COUNT_OF(malloc_family); i++)
        definitions[i] = (struct gh_definition){malloc_family[i], gh_file_function(us, malloc_family[i])};
    gh_redefine(file, definitions, GH_COUNT_OF(definitions));
}

/* A program that links the library and has it preloaded too holds two copies, and the first must prevail. */
static void displace(const struct gh_loaded_file *file, const struct survey *survey, uintptr_t its_malloc) {
    if (gh_file_function(file, "glassheap_report") ||
        (gh_root.malloc_from[0] && !gh_file_holds(file, its_malloc)))
        return;
    if (!survey->is_past_libc && !gh_root.malloc_replaced[0]) {
        set_name(gh_root.malloc_replaced, file->path);
        gh_take_over_other_names(file);
    }
    redefine_malloc_family(file, &survey->us);
}

static bool meet(const struct gh_loaded_file *file, void *context) {
    struct survey *survey = context;
    uintptr_t its_malloc = gh_file_function(file, "malloc");
    survey->is_past_libc |= its_malloc && gh_file_is_libc(file);
    if (is_us(file)) {
        survey->is_past_us = true;
        survey->us = *file;
        /* A program that links the library and hides its malloc leaves other code to libc's. */
        if (!its_malloc)
            return false;
    } else if (survey->is_past_us && its_malloc) {
        displace(file, survey, its_malloc);
    } else if (!survey->is_past_us && (its_malloc || gh_file_function(file, "free"))) {
        set_name(gh_root.malloc_from, survey->is_past_the_program ? file->path : GH_THE_PROGRAM);
    }
    survey->is_past_the_program = true;
    return !survey->is_past_us || !survey->is_past_libc;
}

/* As the C++ library does it. */
static void *allocate_ahead(size_t size_bytes, size_t alignment) {
    size_bytes = GH_MAX(size_bytes, (size_t)1);
    if (alignment <= GH_MIN_ALIGNMENT)
        return malloc(size_bytes);
    size_t rounded_bytes = gh_align_up(size_bytes, alignment);
    return rounded_bytes < size_bytes ? NULL : aligned_alloc(alignment, rounded_bytes);
}

void gh_meet_neighbours(void) {
    struct survey survey = {0};
    gh_each_loaded_file(meet, &survey);
    /* A copy that came with a deep-bound plugin is bound to itself, wherever it is listed. */
    if (!gh_root.malloc_from[0] ||
        (gh_file_holds(&survey.us, (uintptr_t)malloc) && gh_file_holds(&survey.us, (uintptr_t)free)))
        return;
    gh_ahead = (struct gh_allocator_ahead){allocate_ahead, free};
    gh_mode_set_observed();
}

/* ---- C++'s operators ---- */

struct operator_search {
    struct gh_loaded_file us;
    bool is_bypassed;
};

static bool find_us(const struct gh_loaded_file *file, void *context) {
    *(struct gh_loaded_file *)context = *file;
    return !is_us(file);
}

static void check_reference(const struct gh_loaded_file *file, struct gh_reference reference, void *context) {
    struct operator_search *search = context;
    const char *name = reference.name;
    if (name[0] != '_' || name[1] != 'Z' || (name[2] != 'n' && name[2] != 'd') ||
        !gh_file_function(&search->us, name))
        return;
    uintptr_t target = GH_LOAD(*reference.word);
    bool is_unbound = !target || (gh_file_holds(file, target) && target != gh_file_function(file, name));
    search->is_bypassed |= !is_unbound && !gh_file_holds(&search->us, target);
}

static bool check_file(const struct gh_loaded_file *file, void *context) {
    if (!is_us(file))
        gh_each_reference(file, check_reference, context);
    return !((struct operator_search *)context)->is_bypassed;
}

bool gh_operators_are_bypassed(void) {
    static bool is_bypassed;
    if (GH_LOAD(is_bypassed))
        return true;
    struct operator_search search = {0};
    gh_each_loaded_file(find_us, &search.us);
    gh_each_loaded_file(check_file, &search);
    if (search.is_bypassed)
        GH_STORE(is_bypassed, true);
    return search.is_bypassed;
}
