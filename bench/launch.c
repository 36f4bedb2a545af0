/* Usage: launch REPORT [NAME=VALUE...] COMMAND...
 *
 * Runs a command and writes what it used to the file REPORT. A child's peak RSS starts at that of the process
 * that forked it, so a harness of any size needs a small go-between. The variables are set for the command
 * only, so a preload does not enter this program. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double seconds_of(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static _Noreturn void become(char **words) {
    while (words[1] && strchr(*words, '='))
        putenv(*words++);
    execvp(*words, words);
    perror(*words);
    _exit(127);
}

int main(int argc, char **argv) {
    if (argc < 3) {
        fputs("usage: launch REPORT [NAME=VALUE...] COMMAND...\n", stderr);
        return 2;
    }
    double start = now_seconds();
    pid_t child = fork();
    if (child == 0)
        become(argv + 2);
    int status;
    struct rusage used;
    if (child < 0 || wait4(child, &status, 0, &used) < 0) {
        perror("launch");
        return 1;
    }
    double wall = now_seconds() - start;

    FILE *report = fopen(argv[1], "w");
    if (!report) {
        perror(argv[1]);
        return 1;
    }
    fprintf(report, "%f %f %ld %ld %ld\n", wall, seconds_of(used.ru_utime) + seconds_of(used.ru_stime),
            used.ru_maxrss * 1024, used.ru_minflt, used.ru_nvcsw);
    fclose(report);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
