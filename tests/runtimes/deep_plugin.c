/* A plugin for RTLD_DEEPBIND. Its host defines `whose_name` too. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

extern char *dependency_text;

__attribute__((constructor)) static void start(void) {
    free(strdup("libc allocates this"));
}

__attribute__((destructor)) static void end(void) {
    free(strdup("and this"));
}

__attribute__((weak)) const char *whose_name(void) {
    return "plugin";
}

const char *plugin_name(void) {
    return whose_name();
}

char *plugin_text(void) {
    return dependency_text;
}

/* Frees the host's block, and gives one from each function that allocates. */
size_t plugin_exchange(void *block, size_t size, void **blocks) {
    if (malloc_usable_size(block) < size)
        abort();
    size_t count = 0;
    blocks[count++] = realloc(block, 2 * size);
    blocks[count++] = malloc(size);
    blocks[count++] = calloc(1, size);
    blocks[count++] = reallocarray(NULL, 1, size);
    blocks[count++] = memalign(64, size);
    blocks[count++] = aligned_alloc(8, size);
    blocks[count++] = valloc(size);
    blocks[count++] = pvalloc(size);
    return count + (posix_memalign(&blocks[count], 256, size) == 0);
}
