/* For `glassheap cc --fields`: a struct whose two hot fields lie on different cache lines. */
#include <stdlib.h>
#include <unistd.h>

struct particle {
    double position;
    char kind;
    char name[100];
    long created;
    double speed;
    int flags;
};

enum { PARTICLES = 20000, ROUNDS = 40, ROUND_US = 10000 };

int main(void) {
    volatile struct particle *particles = calloc(PARTICLES, sizeof *particles);
    if (particles == NULL)
        return 1;
    for (int round = 1; round <= ROUNDS; round++) {
        for (int i = 0; i < PARTICLES * round / ROUNDS; i++)
            particles[i].position += particles[i].speed;
        particles[round].flags = round;
        usleep(ROUND_US);
    }
    free((void *)particles);
    return 0;
}
