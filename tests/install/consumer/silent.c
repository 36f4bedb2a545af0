/* Knows nothing of glassheap, and allocates only through libc. */
#include <stdio.h>

int main(void) {
    return puts("hello") == EOF;
}
