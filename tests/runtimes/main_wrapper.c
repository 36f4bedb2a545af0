/* A preload that gets in front of main, as agents and profilers do. */
#include <dlfcn.h>

typedef int start_main(void *, int, char **, void *, void *, void *, void *);

int wrap(void *entry, int count, char **arguments, void *a, void *b, void *c,
         void *d) __asm__("__libc_start_main");
int wrap(void *entry, int count, char **arguments, void *a, void *b, void *c, void *d) {
    return ((start_main *)dlsym(RTLD_NEXT, "__libc_start_main"))(entry, count, arguments, a, b, c, d);
}
