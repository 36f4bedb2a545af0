/* sites [PLUGIN...]: allocates known amounts from known functions, and one block under each plugin, which it
 * then unloads. It prints a line, and waits for its input to end. */
#include "profile/check.h"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { THREADS = 4, SMALL_BLOCKS = 400000, LARGE_BLOCKS = 300, PASSING_BLOCKS = 200000 };

static void *volatile last;

static NOINLINE void *keep_small(void *argument) {
    for (int i = 0; i < SMALL_BLOCKS / THREADS; i++)
        last = malloc(40);
    return argument;
}

static NOINLINE void keep_large(void) {
    for (int i = 0; i < LARGE_BLOCKS; i++)
        last = calloc(1000, 300);
}

static NOINLINE void keep_every_fourth(void) {
    for (int i = 0; i < PASSING_BLOCKS; i++) {
        last = malloc(1000);
        if (i % 4 != 0)
            free(last);
    }
}

static NOINLINE void keep_under_plugin(void) {
    last = malloc(64 << 20);
}

int main(int argc, char **argv) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, keep_small, NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    keep_large();
    keep_every_fourth();
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        CHECK(plugin != NULL);
        ((int (*)(void (*)(void)))dlsym(plugin, "plugin_call"))(keep_under_plugin);
        CHECK(dlclose(plugin) == 0);
    }
    char letter = '\n';
    return write(STDOUT_FILENO, &letter, 1) != 1 || read(STDIN_FILENO, &letter, 1) != 0;
}
