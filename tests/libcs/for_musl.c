/* What the test programs, and the host's libgcc and libsupc++, use of glibc and musl lacks. */
#include <link.h>
#include <stdint.h>
#include <ucontext.h>
#include <unwind.h>

char __libc_single_threaded;

/* No test has a thread_local object with a destructor. */
void __cxa_thread_atexit_impl(void) {
    __builtin_trap();
}

/* ---- For libgcc's unwinder, which is the control. Unlike ours, it may take the loader's lock. ---- */

struct found_object {
    uintptr_t flags, start, end, map, eh_frame;
};

static int look_in(struct dl_phdr_info *module, size_t bytes, void *result) {
    (void)bytes;
    struct found_object *found = result;
    int holds = 0;
    found->eh_frame = 0;
    for (const Elf64_Phdr *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum;
         segment++) {
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        holds |= segment->p_type == PT_LOAD && found->start - start < segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME)
            found->eh_frame = start;
    }
    return holds;
}

int find_object(uintptr_t address, struct found_object *found) __asm__("_dl_find_object");
int find_object(uintptr_t address, struct found_object *found) {
    found->start = address;
    return dl_iterate_phdr(look_in, found) ? 0 : -1;
}

struct trace {
    void **frames;
    int count, capacity;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
    struct trace *trace = argument;
    if (trace->count == trace->capacity || _Unwind_GetIP(context) == 0)
        return _URC_END_OF_STACK;
    if (trace->count >= 0)
        trace->frames[trace->count] = (void *)_Unwind_GetIP(context);
    trace->count++;
    return _URC_NO_REASON;
}

int backtrace(void **frames, int capacity) {
    struct trace trace = {frames, -1, capacity};
    _Unwind_Backtrace(add_frame, &trace);
    return trace.count;
}

/* ---- A coroutine that runs to its end at once ---- */

static void (*entry)(void);

int getcontext(ucontext_t *context) {
    (void)context;
    return 0;
}

void makecontext(ucontext_t *context, void (*function)(), int count, ...) {
    (void)context;
    (void)count;
    entry = function;
}

void call_on_stack(void (*function)(void), void *top);
__asm__(".pushsection .text\n"
        "call_on_stack: .cfi_startproc\n"
        ".cfi_undefined rip\n"
        "push %rbx; mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi; mov %rbx, %rsp; pop %rbx; ret\n"
        ".cfi_endproc\n"
        ".popsection");

int swapcontext(ucontext_t *outer, const ucontext_t *inner) {
    (void)outer;
    call_on_stack(entry, (char *)inner->uc_stack.ss_sp + inner->uc_stack.ss_size);
    return 0;
}
