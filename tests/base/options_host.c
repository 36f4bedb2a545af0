/* Loads the options before libc's constructor has run, as a first malloc may, and prints each argument as a
 * warning from another directory. Fails if that changes errno or leaves a descriptor open. */
#include "base/options.h"
#include "base/print.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static int lowest_free_descriptor(void) {
    int descriptor = dup(STDOUT_FILENO);
    close(descriptor);
    return descriptor;
}

static int free_at_start;

static void load_early(void) {
    free_at_start = lowest_free_descriptor();
    errno = EDOM;
    gh_options_load(gh_environment("HOST_DEFAULTS"));
    if (errno != EDOM)
        _exit(3);
}

__attribute__((section(".preinit_array"), used)) static void (*const early)(void) = load_early;

int main(int count, char **arguments) {
    if (chdir("/") != 0)
        return 1;
    errno = EDOM;
    for (int i = 1; i < count; i++)
        gh_warn("%s", arguments[i]);
    if (errno != EDOM)
        return 3;
    return lowest_free_descriptor() == free_at_start ? 0 : 4;
}
