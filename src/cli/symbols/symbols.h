/* Turns the return addresses of a target into functions, files and lines.
 *
 * One table serves any number of processes. It knows a module by its build id, or else by its file, so a file
 * is opened and each address looked up only once. It never reads a file whose build id differs from that of
 * the module that was loaded, and only local ones unless debuginfod.h has allowed more. Frames and their
 * texts stay valid until the table is closed. The texts are the target's own bytes: clean them before they
 * reach a terminal or a page. One thread at a time. */
#ifndef GH_CLI_SYMBOLS_SYMBOLS_H
#define GH_CLI_SYMBOLS_SYMBOLS_H

#include "cli/common/memory.h"
#include "profile/layout.h"

#include <sys/types.h>

/* The values of `why_unnamed`. docs/names.md explains them. */
#define GH_NO_SYMBOL "no_symbol"
#define GH_NO_FILE "no_file"
#define GH_OTHER_BUILD "other_build"
#define GH_NO_MAP "no_map"
#define GH_MAP_REFUSED "map_refused"
#define GH_NOT_IN_MAP "not_in_map"

struct gh_frame {
    const char *function;    /* demangled; NULL if unknown */
    const char *file;        /* NULL if unknown */
    const char *module;      /* its path in the target; NULL for generated code */
    const char *build_id;    /* of the module, in hexadecimal; NULL if it has none */
    const char *language;    /* "python", "java", "javascript" or "go"; NULL for other native code */
    const char *why_unnamed; /* NULL if it has a function, and in a recording of format 1 */
    uint64_t address;        /* of the call: in the module's file, or in memory if there is no module */
    uint32_t line;           /* 0 if unknown */
    bool inlined;            /* into the next frame, which has the same address */
};

struct gh_stack {
    const struct gh_frame *const *frames; /* innermost first */
    size_t count;
};

/* A file that a target has loaded, or once had. */
struct gh_symbol_module {
    const char *path;     /* as the target sees it */
    uintptr_t start, end; /* in memory */
    uintptr_t bias;       /* address in memory minus address in the file */
    const uint8_t *build_id;
    size_t build_id_bytes;
    bool is_doubted; /* it has no build id, and the file that has its path here may be another */
};

/* More places for programs and libraries, as --binaries gives them: folders, or the files themselves. */
extern struct gh_text_list gh_binary_places;

struct gh_symbols;

/* With `show_progress`, slow look-ups are announced on standard error. */
struct gh_symbols *gh_symbols_open(bool show_progress);
/* For a table that outlasts any number of processes, with gh_symbols_forget. */
struct gh_symbols *gh_symbols_open_lasting(void);
/* Names the frames of libc and the loader without their DWARF, which would be the dearest to read. */
void gh_symbols_spare_libc(struct gh_symbols *symbols);
void gh_symbols_close(struct gh_symbols *symbols);

/* Opens the module's file and reads none of its symbols, which is quick. Call it while `pid` lives, and the
 * look-ups can wait until it is gone, even if the file was deleted or lies in another mount namespace. */
void gh_symbols_hold(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *module);

/* The frames of one return address in memory, innermost first: one, after any that were inlined into it.
 * `module` is NULL for generated code. Gives their number, which is at least 1. */
size_t gh_symbols_resolve(struct gh_symbols *symbols, pid_t pid, const struct gh_symbol_module *module,
                          uintptr_t return_address, const struct gh_frame *const **frames);

/* The same for a frame that process `pid` has named itself, as an interpreter does. It takes `function`,
 * `file`, `line` and `language`, and copies the texts. Gives 1. */
size_t gh_symbols_intern(struct gh_symbols *symbols, pid_t pid, const struct gh_frame *named,
                         const struct gh_frame *const **frames);

/* A frame of generated code starts without a name, since a JIT compiler may list its code only later. This
 * reads the perf maps that have news, though unless it `is_last`, a slow one only now and then. */
void gh_symbols_read_maps(struct gh_symbols *symbols, bool is_last);
/* Changes the frames in place to what has been read, which is quick. `listener` may be NULL. */
typedef void gh_frame_listener(void *context, const struct gh_frame *changed);
void gh_symbols_rename(struct gh_symbols *symbols, gh_frame_listener *listener, void *context);

/* Frees those frames of a lasting table that lie in no module and that no kept process was given. */
typedef bool gh_process_filter(const void *context, pid_t pid);
void gh_symbols_forget(struct gh_symbols *symbols, gh_process_filter *is_kept, const void *context);

/* Reads the perf maps, and closes the files that no running process uses: deleted ones within a few calls,
 * and others after some more. Whatever was to be looked up for a process at one call must be done by the
 * next. It acts once a second. */
void gh_symbols_tidy(struct gh_symbols *symbols);

/* Takes the progress line off the terminal. Call it after a batch of look-ups. */
void gh_symbols_end_progress(struct gh_symbols *symbols);

#endif
