/* starter FUNCTION PROGRAM: starts the program, with the arguments "a b" and "", through that function of
 * libc. A function that searches PATH is given only the file's name. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BAD_USAGE = 2, FAILED = 99 };

#if defined(__x86_64__) && !defined(STATIC)
__typeof__(posix_spawn) old_posix_spawn;
__asm__(".symver old_posix_spawn, posix_spawn@GLIBC_2.2.5");
#else
#define old_posix_spawn posix_spawn
#endif

static int spawn(__typeof__(posix_spawn) *function, const char *path, char **words) {
    pid_t child = 0;
    int status = 0, error = function(&child, path, NULL, NULL, words, environ);
    if (error != 0)
        puts(strerror(error));
    return error == 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                                  : FAILED;
}

int main(int argc, char **argv) {
    if (argc != 3)
        return BAD_USAGE;
    const char *way = argv[1], *path = argv[2], *name = basename(path);
    char *words[] = {argv[2], "a b", "", NULL};
    if (strcmp(way, "posix_spawn") == 0)
        return spawn(posix_spawn, path, words);
    if (strcmp(way, "old_posix_spawn") == 0)
        return spawn(old_posix_spawn, path, words);
    if (strcmp(way, "posix_spawnp") == 0)
        return spawn(posix_spawnp, name, words);
    if (strcmp(way, "execve") == 0)
        execve(path, words, environ);
    else if (strcmp(way, "execv") == 0)
        execv(path, words);
    else if (strcmp(way, "execvp") == 0)
        execvp(name, words);
    else if (strcmp(way, "execvpe") == 0)
        execvpe(name, words, environ);
    else if (strcmp(way, "fexecve") == 0)
        fexecve(open(path, O_RDONLY), words, environ);
    else if (strcmp(way, "execl") == 0)
        execl(path, words[0], words[1], words[2], NULL);
    else if (strcmp(way, "execlp") == 0)
        execlp(name, words[0], words[1], words[2], NULL);
    else if (strcmp(way, "execle") == 0)
        execle(path, words[0], words[1], words[2], NULL, environ);
    else
        syscall(SYS_execve, path, words, environ);
    perror("starter");
    return FAILED;
}
