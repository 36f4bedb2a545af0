/* Steps aside for a sanitizer. A shared runtime such as gcc's libasan must be the one that serves malloc, and
 * behind a preloaded library it ends the program or misses its faults. No loaded library can be taken out of
 * the search order, so the program is started again without ours in LD_PRELOAD.
 *
 * That happens while the loader relocates us, which is before any code of the program or the sanitizer has
 * run. libc is not set up then, so nothing here calls it. Only glibc's loader has that hook, and such
 * runtimes. */
#include "base/sys.h"
#include "entry/preload_list.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#ifdef __GLIBC__

#define FOREIGN __attribute__((weak, visibility("default"))) extern
FOREIGN char __interceptor_malloc[];
FOREIGN uintptr_t *__libc_stack_end;
FOREIGN char **__environ;

/* What the kernel left on the stack. */
struct start {
    char **arguments, **environment;
    const char *file;
    const Elf64_Phdr *segments;
    size_t segment_count;
    bool is_by_loader; /* as in `ld.so --library-path lib PROGRAM` */
};

static struct start read_start(uintptr_t *stack) {
    struct start start = {.arguments = (char **)stack + 1, .environment = (char **)stack + stack[0] + 2};
    char **end = start.environment;
    while (*end != NULL)
        end++;
    for (const Elf64_auxv_t *entry = (const Elf64_auxv_t *)(end + 1); entry->a_type != AT_NULL; entry++) {
        if (entry->a_type == AT_EXECFN)
            start.file = (const char *)entry->a_un.a_val;
        else if (entry->a_type == AT_PHDR)
            start.segments = (const Elf64_Phdr *)entry->a_un.a_val;
        else if (entry->a_type == AT_PHNUM)
            start.segment_count = entry->a_un.a_val;
        else if (entry->a_type == AT_BASE)
            start.is_by_loader = entry->a_un.a_val == 0;
    }
    return start;
}

/* A runtime that is linked into the program comes before us anyway. */
static bool is_in_program(const struct start *start, uintptr_t address) {
    uintptr_t bias = 0;
    for (const Elf64_Phdr *at = start->segments; at < start->segments + start->segment_count; at++) {
        if (at->p_type == PT_PHDR)
            bias = (uintptr_t)start->segments - at->p_vaddr;
        if (at->p_type == PT_LOAD && address - bias - at->p_vaddr < at->p_memsz)
            return true;
    }
    return false;
}

/* It is not opened, as that would end an fcntl lock on it. */
static bool is_script(const struct start *start) {
    struct stat given, running;
    return GH_SYSCALL(SYS_newfstatat, AT_FDCWD, start->file, &given, 0) == 0 &&
           (GH_SYSCALL(SYS_newfstatat, AT_FDCWD, "/proc/self/exe", &running, 0) == 0 ||
            GH_SYSCALL(SYS_newfstatat, AT_FDCWD, start->arguments[0], &running, 0) == 0) &&
           (given.st_ino != running.st_ino || given.st_dev != running.st_dev);
}

/* For a script the kernel put its interpreter before the arguments, and will again. */
static char **arguments_as_given(const struct start *start) {
    for (char **at = start->arguments; *at != NULL; at++) {
        size_t length = gh_match_start(*at, start->file);
        if (length != 0 && (*at)[length] == '\0')
            return at == start->arguments || is_script(start) ? at : start->arguments;
    }
    return start->arguments;
}

/* The loader takes its own name and flags off the stack's list, but the kernel still has them. NULL on
 * failure. */
static char **read_command_line(long file, size_t *mapped_bytes) {
    char piece[256];
    size_t bytes = 0;
    for (long got = 0; (got = GH_SYSCALL(SYS_read, file, piece, sizeof piece)) > 0;)
        bytes += (size_t)got;
    *mapped_bytes = (bytes + 1) * (sizeof(char *) + 1);
    long memory =
        GH_SYSCALL(SYS_mmap, NULL, *mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory < 0)
        return NULL;
    char **arguments = (char **)memory, *text = (char *)(arguments + bytes + 1);
    long got = GH_SYSCALL(SYS_pread64, file, text, bytes, 0);
    for (long at = 0, count = 0; got == (long)bytes && at < got; at++)
        if (at == 0 || text[at - 1] == '\0')
            arguments[count++] = text + at;
    return arguments;
}

/* Repeats what the kernel ran. The link comes last, since it would name the process "exe". */
static void restart_through_proc(const struct start *start) {
    static const char link[] = "/proc/self/exe";
    long file = GH_SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    size_t mapped_bytes = 0;
    char **arguments = read_command_line(file, &mapped_bytes);
    GH_SYSCALL(SYS_close, file);
    if (arguments == NULL)
        return;
    char path[512];
    long length = start->is_by_loader ? GH_SYSCALL(SYS_readlinkat, AT_FDCWD, link, path, sizeof path) : 0;
    if (arguments[0] != NULL && length > 0 && length < (long)sizeof path) {
        path[length] = '\0';
        GH_SYSCALL(SYS_execve, path, arguments, start->environment);
    }
    if (arguments[0] != NULL)
        GH_SYSCALL(SYS_execve, link, arguments, start->environment);
    GH_SYSCALL(SYS_munmap, arguments, mapped_bytes);
}

/* By its own name where it can be, which keeps the process's name and needs no /proc. That name may be gone,
 * as after fexecve. */
static void restart(const struct start *start) {
    if (start->is_by_loader)
        restart_through_proc(start);
    GH_SYSCALL(SYS_execve, start->file, arguments_as_given(start), start->environment);
    restart_through_proc(start);
}

static void step_aside(void) {
    /* Once libc has its environment, we are being loaded by dlopen. */
    if (__interceptor_malloc == NULL || &__libc_stack_end == NULL || __libc_stack_end == NULL ||
        __environ != NULL)
        return;
    struct start start = read_start(__libc_stack_end);
    if (start.file == NULL || is_in_program(&start, (uintptr_t)__interceptor_malloc))
        return;
    bool was_preloaded = false;
    for (char **variable = start.environment; *variable != NULL; variable++) {
        size_t length = gh_match_start(*variable, "LD_PRELOAD=");
        was_preloaded |= length != 0 && gh_remove_from_preloads(*variable + length);
    }
    if (was_preloaded)
        restart(&start);
}

static void do_nothing(void) {}

__attribute__((used)) static void (*at_relocation(void))(void) {
    step_aside();
    return do_nothing;
}

GH_HIDDEN void gh_relocated(void) __attribute__((ifunc("at_relocation")));

/* The call is what makes the loader resolve it. */
__attribute__((constructor)) static void require_resolver(void) {
    gh_relocated();
}

#endif
