/* In place of libiberty's own pair. They size their buffer with a parser that does not know the lengths z, j
 * and t, and so take the wrong argument for a %s that follows a %zu. */
#include "cli/common/memory.h"

#include <stdio.h>

char *xvasprintf(const char *format, va_list arguments) {
    char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        xmalloc_failed(strlen(format));
    return text;
}

char *xasprintf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}
