/* What the deep-bound plugin depends on. Its constructor mixes its own calls with libc's. */
#include <stdlib.h>
#include <string.h>

char *dependency_text;

__attribute__((constructor)) static void start(void) {
    char *text = strdup("made early");
    char *longer = realloc(text, 1000);
    if (!longer)
        abort();
    dependency_text = longer;
}
