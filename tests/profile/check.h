/* For test programs that are also built where cmocka is not: for another processor, or with a sanitizer. */
#ifndef GH_TESTS_PROFILE_CHECK_H
#define GH_TESTS_PROFILE_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(bool holds, int line, const char *condition) {
    if (holds)
        return;
    fprintf(stderr, "line %d: %s\n", line, condition);
    _Exit(1);
}

#define CHECK(condition) check((condition), __LINE__, #condition)

#endif
