/* Splits a list of options into names and values. Private to src/base. */
#ifndef GH_BASE_OPTION_SCAN_H
#define GH_BASE_OPTION_SCAN_H

#include "base/option_table.h"

struct gh_setting {
    struct gh_text whole; /* as it was typed */
    struct gh_text name;
    struct gh_text value;           /* without its quotes; `start` is NULL after a bare name */
    const struct gh_option *option; /* NULL if the name is unknown */
    const char *problem;            /* with the way that it is written, or NULL */
};

/* Reads the setting at `*cursor` and moves past it. False at the end of the list. */
bool gh_scan_setting(const char **cursor, struct gh_setting *setting);

#endif
