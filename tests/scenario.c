#include "scenario.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

static struct {
    const char *name;
    void (*run)(size_t size);
} scenarios[128];
static size_t scenario_count;

void scenario_register(const char *name, void (*run)(size_t size)) {
    CHECK(scenario_count < COUNT_OF(scenarios));
    scenarios[scenario_count].name = name;
    scenarios[scenario_count++].run = run;
}

void scenario_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _exit(1);
}

void scenario_check_at_most(const char *file, int line, const char *what, size_t value, size_t limit) {
    if (value <= limit)
        return;
    fprintf(stderr, "%s:%d: failed: %s is %zu, above %zu\n", file, line, what, value, limit);
    _exit(1);
}

char *hide(const void *pointer) {
    __asm__ volatile("" : "+r"(pointer) : : "memory");
    return (char *)pointer;
}

size_t hide_size(size_t size) {
    __asm__ volatile("" : "+r"(size));
    return size;
}

char *announce(const void *pointer) {
    printf("%p\n", pointer);
    return hide(pointer);
}

char *filled(size_t size, int fill) {
    char *block = malloc(size);
    CHECK(block);
    return memset(block, fill, size);
}

bool is_filled(const void *block, size_t size, int fill) {
    const unsigned char *bytes = block;
    return size == 0 || (bytes[0] == (unsigned char)fill && memcmp(bytes, bytes + 1, size - 1) == 0);
}

char **pointer_array(size_t count) {
    void *array = mmap(NULL, count * sizeof(char *), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(array != MAP_FAILED);
    return array;
}

size_t status_number(const char *label) {
    char text[8192] = "";
    int file = open("/proc/self/status", O_RDONLY);
    CHECK(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    const char *line = strstr(text, label);
    CHECK(line);
    return strtoul(line + strlen(label), NULL, 10);
}

size_t resident_bytes(void) {
    return status_number("VmRSS:") * KIB;
}

uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

size_t random_size(uint64_t *state, size_t limit) {
    unsigned doublings = 63 - (unsigned)__builtin_clzll(limit | 16) - 3;
    return 1 + next_random(state) % (limit >> (next_random(state) % doublings));
}

pthread_t start_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, argument) == 0);
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

bool child_succeeds(pid_t child) {
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

int main(int argc, char **argv) {
    /* Unbuffered, it allocates nothing and loses nothing to an abort. */
    setvbuf(stdout, NULL, _IONBF, 0);
    for (size_t i = 0; argc > 1 && i < scenario_count; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run(argc > 2 ? strtoul(argv[2], NULL, 10) : 0);
            return 0;
        }
    }
    for (size_t i = 0; i < scenario_count; i++)
        puts(scenarios[i].name);
    return argc > 1 ? 2 : 0;
}
