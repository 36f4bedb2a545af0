/* Closes its streams in an exit handler, as GNU's tools do. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void close_streams(void) {
    if (fclose(stdout) != 0 || fclose(stderr) != 0)
        _exit(1);
}

int main(void) {
    return atexit(close_streams);
}
