/* What each option is called, takes and does. Private to src/base. */
#ifndef GH_BASE_OPTION_TABLE_H
#define GH_BASE_OPTION_TABLE_H

#include "base/print.h"
#include "base/text.h"

enum gh_option_kind {
    GH_OPTION_BOOL,
    GH_OPTION_HARDENING,
    GH_OPTION_PATH,
    /* The rest are 64-bit numbers. The name of the kind is what a bare number counts. */
    GH_OPTION_COUNT,
    GH_OPTION_POWER_OF_TWO,
    GH_OPTION_BYTES,
    GH_OPTION_KIB,
    GH_OPTION_MS,
};

struct gh_option {
    const char *name;
    size_t offset; /* in struct gh_options */
    enum gh_option_kind kind;
    int64_t lowest;
    int64_t highest;
    const char *help;
};

/* In the order of the help; NULL past the last. */
const struct gh_option *gh_option_at(size_t index);
/* By its name or by another that Scudo has had for it. Case, and - for _, do not matter. NULL if unknown. */
const struct gh_option *gh_option_named(struct gh_text name);
/* The option that a misspelt name most likely means, or NULL if none is close. */
const struct gh_option *gh_option_nearest(struct gh_text name);
/* For an option of Scudo's or ESan's that does nothing here, why that is. Else NULL. */
const char *gh_option_why_foreign(struct gh_text name);

void gh_option_print_value(struct gh_printer *printer, const struct gh_option *option);
void gh_option_print_help(struct gh_printer *printer);

#endif
