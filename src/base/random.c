#include "base/random.h"

#include "base/clock.h"
#include "base/sys.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>

static uint64_t rotate(uint64_t word, unsigned by) {
    return (word << by) | (word >> (64 - by));
}

GH_INLINE void sip_round(uint64_t v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

uint64_t gh_random_next(struct gh_random *random) {
    /* The message is the counter's low seven bytes, which share one block with their length. */
    uint64_t block = (random->counter++ & gh_low_bits(56)) | (uint64_t)7 << 56;
    uint64_t v[4] = {random->key[0] ^ 0x736f6d6570736575U, random->key[1] ^ 0x646f72616e646f6dU,
                     random->key[0] ^ 0x6c7967656e657261U, random->key[1] ^ 0x7465646279746573U ^ block};
    sip_round(v);
    v[0] ^= block;
    v[2] ^= 0xff;
    sip_round(v);
    sip_round(v);
    sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

void gh_random_split(struct gh_random *parent, struct gh_random *child) {
    child->key[0] = gh_random_next(parent);
    child->key[1] = gh_random_next(parent);
    child->counter = 0;
}

void gh_random_seed(struct gh_random *random) {
    random->counter = 0;
    if (GH_SYSCALL(SYS_getrandom, random->key, sizeof random->key, GRND_NONBLOCK) == sizeof random->key)
        return;
    /* Early in boot, or in a sandbox. The bytes that exec gave us are libc's secrets too, so they only key a
     * stream; the clock tells forked children apart. */
    struct gh_random from_exec = {.counter = gh_now_ns()};
    const void *exec_bytes = (const void *)getauxval(AT_RANDOM);
    if (exec_bytes)
        memcpy(from_exec.key, exec_bytes, sizeof from_exec.key);
    gh_random_split(&from_exec, random);
}

double gh_random_exponential(struct gh_random *random) {
    /* -ln(u) for u = mantissa * 2^(top - 64), by the series ln(m) = 2 atanh((m - 1) / (m + 1)). */
    uint64_t bits = gh_random_next(random) | 1;
    unsigned top = gh_highest_bit(bits);
    double mantissa = (double)bits / (double)((uint64_t)1 << top);
    double z = (mantissa - 1) / (mantissa + 1);
    double zz = z * z;
    double series = 1 + zz * (1.0 / 3 + zz * (1.0 / 5 + zz * (1.0 / 7 + zz * (1.0 / 9 + zz * (1.0 / 11)))));
    return (64 - top) * 0.6931471805599453 - 2 * z * series;
}
