/* Built with _FORTIFY_SOURCE=3, under which memset knows the size that malloc was asked for. */
#include "scenario.h"

SCENARIO(fill_to_the_usable_size) {
    for (size_t bytes = 1; bytes < 10 * MIB; bytes += 1 + bytes / 8) {
        char *block = malloc(bytes);
        CHECK(block);
        memset(block, 1, malloc_usable_size(block));
        free(hide(block));
    }
}
