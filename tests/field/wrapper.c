/* A preload that wraps calls which an allocator may make, and allocates in them, as tracers and sandboxes do.
 */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int wrapped_calls;

static void *allocate_and_find(const char *name) {
    free(strdup(name));
    free(calloc(1, 100000));
    __atomic_add_fetch(&wrapped_calls, 1, __ATOMIC_RELAXED);
    return dlsym(RTLD_NEXT, name);
}

#define NEXT(function) ((__typeof__(&(function)))allocate_and_find(#function))

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return NEXT(open)(path, flags, mode);
}

void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    return NEXT(mmap)(address, bytes, protection, flags, descriptor, offset);
}

int munmap(void *address, size_t bytes) {
    return NEXT(munmap)(address, bytes);
}

int madvise(void *address, size_t bytes, int advice) {
    return NEXT(madvise)(address, bytes, advice);
}

char *getenv(const char *name) {
    return NEXT(getenv)(name);
}

__attribute__((constructor)) static void start(void) {
    close(open("/dev/null", O_RDONLY));
}

__attribute__((destructor)) static void say_it_was_used(void) {
    if (wrapped_calls >= 3 && write(STDOUT_FILENO, "wrapped\n", 8) != 8)
        _exit(1);
}
