/* The tarball's bin/glassheap. It is static, and starts the command on the loader and the libraries that came
 * with it, so that it runs whatever the system has. A shell script would change the environment and the
 * signal settings that `glassheap run` passes on.
 *
 * The loader is libexec/glassheap: its name becomes the process's, and the command finds the tree from it. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int fail(const char *what) {
    (void)fprintf(stderr,
                  "glassheap: cannot start %s: %s; is /proc mounted, and the tarball unpacked whole?\n", what,
                  strerror(errno));
    return 1;
}

int main(int count, char **arguments) {
    char *folder = realpath("/proc/self/exe", NULL);
    if (!folder)
        return fail("from /proc/self/exe");
    *strrchr(folder, '/') = '\0';
    char *loader = NULL, *command = NULL;
    if (asprintf(&loader, "%s/../libexec/glassheap", folder) < 0 ||
        asprintf(&command, "%s/../libexec/bundle/command", folder) < 0)
        exit(fail("the command"));
    char *first[] = {"glassheap", "--library-path", "$ORIGIN", "--argv0", "glassheap", command};
    char **words = (char **)calloc(sizeof first / sizeof *first + (size_t)count + 1, sizeof *words);
    if (!words)
        exit(fail("the command"));
    memcpy((void *)words, (void *)first, sizeof first);
    for (int i = 1; i < count; i++)
        words[sizeof first / sizeof *first + (size_t)i - 1] = arguments[i];
    execv(loader, words);
    exit(fail(loader));
}
