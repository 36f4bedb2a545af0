/* Values as people type them, for options and for the command line. Case and surrounding white space do not
 * matter. Each function gives NULL, or a static phrase that says what is wrong and leaves `value` alone. */
#ifndef GH_BASE_PARSE_H
#define GH_BASE_PARSE_H

#include "base/compiler.h"

/* 4096, 512k, 1.5 GiB, 2MB. Every unit is a power of 1024. */
const char *gh_parse_size(const char *text, size_t length, uint64_t *value_bytes);
/* 100ms, 1.5 s, 2min, 1h, 7d. A bare number counts in `bare_unit_ms`; 0 there refuses one as ambiguous. */
const char *gh_parse_duration(const char *text, size_t length, uint64_t bare_unit_ms, uint64_t *value_ms);
/* 1, true, yes, on and their opposites. */
const char *gh_parse_bool(const char *text, size_t length, bool *value);
const char *gh_parse_integer(const char *text, size_t length, int64_t *value);

#endif
