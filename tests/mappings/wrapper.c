/* Another preload that wraps the mapping calls. It maps in its constructor, and tells at exit what it saw. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int maps, unmaps, remaps, breaks;
void (*after_next_munmap)(char *address);

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

void *mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    maps++;
    return NEXT(mmap)(address, bytes, protection, flags, file, offset);
}

int munmap(void *address, size_t bytes) {
    unmaps++;
    int result = NEXT(munmap)(address, bytes);
    void (*hook)(char *) = after_next_munmap;
    after_next_munmap = NULL;
    if (hook)
        hook(address);
    return result;
}

void *mremap(void *address, size_t old_bytes, size_t bytes, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    void *target = flags & MREMAP_FIXED ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    remaps++;
    return NEXT(mremap)(address, old_bytes, bytes, flags, target);
}

void *sbrk(intptr_t change) {
    breaks++;
    return NEXT(sbrk)(change);
}

__attribute__((constructor)) static void map_early(void) {
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
}

__attribute__((destructor)) static void tell(void) {
    printf("%d %d %d %d\n", maps, unmaps, remaps, breaks);
}
