#include "base/clock.h"

#include "base/sys.h"

#include <elf.h>
#include <sys/auxv.h>
#include <time.h>

#if defined(__x86_64__)
#define VDSO_CLOCK_NAME "__vdso_clock_gettime"
#else
#define VDSO_CLOCK_NAME "__kernel_clock_gettime"
#endif

typedef int (*clock_reader)(clockid_t, struct timespec *);

static int ask_kernel(clockid_t clock, struct timespec *time) {
    return (int)GH_SYSCALL(SYS_clock_gettime, clock, time);
}

static bool is_clock_name(const char *name) {
    for (size_t i = 0; i < sizeof VDSO_CLOCK_NAME; i++)
        if (name[i] != VDSO_CLOCK_NAME[i])
            return false;
    return true;
}

/* The kernel maps the vDSO's whole file, section headers included. */
static clock_reader find_reader(void) {
    const char *image = (const char *)getauxval(AT_SYSINFO_EHDR);
    if (!image)
        return ask_kernel;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
    for (unsigned i = 0; i < header->e_shnum; i++) {
        if (sections[i].sh_type != SHT_DYNSYM)
            continue;
        const Elf64_Sym *symbols = (const Elf64_Sym *)(image + sections[i].sh_offset);
        const char *names = image + sections[sections[i].sh_link].sh_offset;
        uintptr_t bias = (uintptr_t)symbols - sections[i].sh_addr;
        for (size_t k = 0; k < sections[i].sh_size / sizeof *symbols; k++)
            if (symbols[k].st_shndx != SHN_UNDEF && is_clock_name(names + symbols[k].st_name))
                return (clock_reader)(bias + symbols[k].st_value);
    }
    return ask_kernel;
}

static uint64_t read_ns(clockid_t clock) {
    static clock_reader known_reader;
    clock_reader reader = GH_LOAD(known_reader);
    if (GH_UNLIKELY(!reader)) {
        reader = find_reader();
        GH_STORE(known_reader, reader);
    }
    struct timespec time = {0};
    reader(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000U + (uint64_t)time.tv_nsec;
}

static uint64_t read_ms(clockid_t clock) {
    uint64_t now_ms = read_ns(clock) / 1000000U;
    return now_ms ? now_ms : 1;
}

uint64_t gh_now_ns(void) {
    return read_ns(CLOCK_MONOTONIC);
}

uint64_t gh_now_ms(void) {
    return read_ms(CLOCK_MONOTONIC);
}

uint64_t gh_coarse_ms(void) {
    return read_ms(CLOCK_MONOTONIC_COARSE);
}
