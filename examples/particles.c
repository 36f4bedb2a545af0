/* A struct whose hot fields lie far apart, for `glassheap cc --fields`. docs/field-advice.md walks through
 * it.
 *
 * -DREORDERED gives the struct the order that the report suggests, and -DSPLIT moves its cold fields to an
 * array of their own. The argument is the number of steps. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(SPLIT)
struct particle {
    double position;
    double velocity;
    double mass;
    struct particle *next;
};

struct details {
    char name[56];
    char origin[56];
    char history[56];
    char notes[56];
};
#elif defined(REORDERED)
struct particle {
    double position;
    double velocity;
    double mass;
    struct particle *next;
    char name[56];
    char origin[56];
    char history[56];
    char notes[56];
};
#else
struct particle {
    double position;
    char name[56];
    double velocity;
    char origin[56];
    double mass;
    char history[56];
    struct particle *next;
    char notes[56];
};
#endif

#ifndef PARTICLES
#define PARTICLES 32768
#endif
enum { STRIDE = 12289 };

#ifdef SPLIT
static struct details details[PARTICLES];
#define NAME(all, i) details[i].name
#else
#define NAME(all, i) (all)[i].name
#endif

static struct particle *make_particles(void) {
    struct particle *all = aligned_alloc(64, PARTICLES * sizeof *all);
    if (!all)
        abort();
    memset(all, 0, PARTICLES * sizeof *all);
    for (size_t i = 0; i < PARTICLES; i++) {
        struct particle *particle = &all[i];
        snprintf(NAME(all, i), sizeof NAME(all, i), "particle %zu", i);
        particle->mass = (double)(1 + i % 7);
        particle->next = &all[(i + STRIDE) % PARTICLES];
    }
    return all;
}

static void step(struct particle *all) {
    for (size_t i = 0; i < PARTICLES; i++) {
        struct particle *particle = &all[i];
        particle->velocity += (particle->next->mass - particle->position) * 0.001 * particle->mass;
        particle->position += particle->velocity * 0.01;
    }
}

int main(int argc, char **argv) {
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 50;
    struct particle *all = make_particles();
    for (long i = 0; i < steps; i++)
        step(all);
    printf("%s is at %.6f\n", NAME(all, 7), all[7].position);
    free(all);
    return 0;
}
