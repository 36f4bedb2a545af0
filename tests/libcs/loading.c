/* loading PLUGIN OTHER: a program whose every block is sampled while the loader is busy. */
#include "profile/check.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef int (*plugin_call)(void (*)(void));

static sem_t holding, allocated;
static bool finished;
static void *volatile last;

static __attribute__((noinline)) void keep_while_locked(void) {
    last = malloc(1000);
}

static __attribute__((noinline)) void pass_while_unloading(void) {
    free(malloc(1000));
    __asm__ volatile("");
}

/* glibc holds the loader's lock during this call. */
static int wait_for_allocation(struct dl_phdr_info *module, size_t bytes, void *unused) {
    (void)module;
    (void)bytes;
    (void)unused;
    sem_post(&holding);
    sem_wait(&allocated);
    return 1;
}

static void *hold_the_lock_then_load(void *path) {
    dl_iterate_phdr(wait_for_allocation, NULL);
    for (int i = 0; i < 2000; i++) {
        void *other = dlopen(path, RTLD_NOW);
        CHECK(other != NULL && dlclose(other) == 0);
    }
    __atomic_store_n(&finished, true, __ATOMIC_RELAXED);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    alarm(120);
    plugin_call call = (plugin_call)dlsym(dlopen(argv[1], RTLD_NOW), "plugin_call");
    /* Generated code is in no module, so a search for it goes through the whole list. */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *page =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(call != NULL && page != MAP_FAILED);
    plugin_call generated = (plugin_call)memcpy(page, code, sizeof code);

    pthread_t loader;
    sem_init(&holding, 0, 0);
    sem_init(&allocated, 0, 0);
    CHECK(pthread_create(&loader, NULL, hold_the_lock_then_load, argv[2]) == 0);
    sem_wait(&holding);
    call(keep_while_locked);
    sem_post(&allocated);
    while (!__atomic_load_n(&finished, __ATOMIC_RELAXED))
        generated(pass_while_unloading);
    pthread_join(loader, NULL);
    char letter = '\n';
    return write(STDOUT_FILENO, &letter, 1) != 1 || read(STDIN_FILENO, &letter, 1) != 0;
}
