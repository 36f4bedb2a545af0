/* Reading the JSON that a probe has made. */
#ifndef GH_CLI_COMMON_JSON_H
#define GH_CLI_COMMON_JSON_H

#include <jansson.h>
#include <stdint.h>

/* 0 if there is none. */
static inline uint64_t gh_number_at(const json_t *object, const char *key) {
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

#endif
