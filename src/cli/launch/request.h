/* What a compiler's command line asks for. */
#ifndef GH_CLI_LAUNCH_REQUEST_H
#define GH_CLI_LAUNCH_REQUEST_H

#include "base/compiler.h"
#include "cli/common/memory.h"

struct gh_cc_request {
    struct gh_text_list arguments; /* to pass on: without EfficiencySanitizer's flags */
    bool has_input;                /* without one it only asks the compiler a question */
    bool links;                    /* a program or a shared library */
    bool links_partly;             /* -r */
    bool is_shared, is_static;
    bool wants_assembly;
    bool has_c, has_cxx;  /* among the inputs */
    bool refuses_prelude; /* a flag or an input rules out a header of ours before the source */
    bool optimises;
    bool wants_fields;
    bool names_linker;
    const char *lto_flag; /* the last -flto... or -fno-lto, or NULL */
    const char *conflict; /* a flag that instrumentation cannot be combined with, or NULL */
};

/* `words` is the compiler and its arguments, and ends with NULL. Response files are read. What the result
 * points to lasts until the program ends. */
void gh_cc_read_request(char **words, struct gh_cc_request *request);

static inline void gh_add_word(struct gh_text_list *list, const char *word) {
    *GH_APPEND(list->items, list->count, list->capacity) = word;
}

#endif
