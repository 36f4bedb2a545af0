#include "entry/cxx_runtime.h"

#include "base/compiler.h"

#include <dlfcn.h>

/* Weak, so that a static program does not get the dynamic loader through us. */
#pragma weak dladdr
#pragma weak dlsym

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name in a declaration
#define RUNTIME_SYMBOL(name) extern __attribute__((weak, visibility("default"))) char name[]
RUNTIME_SYMBOL(_ZSt15get_new_handlerv);
RUNTIME_SYMBOL(__cxa_allocate_exception);
RUNTIME_SYMBOL(__cxa_throw);
RUNTIME_SYMBOL(_ZTISt9bad_alloc);
RUNTIME_SYMBOL(_ZTVSt9bad_alloc);
RUNTIME_SYMBOL(_ZNSt9bad_allocD1Ev);

/* What the linker found when we were loaded, or else what is there now. */
#define FIND(name, caller) ((name) ? (void *)(name) : gh_cxx_symbol(#name, caller))

/* The handle is never closed, so what is found through it stays loaded. */
static void *symbol_in(const char *file, const char *name) {
    /* By name, because the linker warns of any reference to it in a static program. */
    void *(*open_module)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_DEFAULT, "dlopen");
    void *handle = open_module && file && *file ? open_module(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *symbol = handle ? dlsym(handle, name) : NULL;
    /* A plugin that links the library leads back to us. */
    Dl_info found, own;
    bool is_ours = symbol && dladdr(symbol, &found) && dladdr((void *)symbol_in, &own) &&
                   found.dli_fbase == own.dli_fbase;
    return is_ours ? NULL : symbol;
}

void *gh_cxx_symbol(const char *name, const void *caller) {
    if (!dladdr || !dlsym)
        return NULL;
    Dl_info module;
    void *symbol = dlsym(RTLD_NEXT, name);
    if (!symbol && dladdr(caller, &module))
        symbol = symbol_in(module.dli_fname, name);
    /* After a tail call the caller is the plugin's host. */
    if (!symbol)
        symbol = symbol_in("libstdc++.so.6", name);
    return symbol ? symbol : symbol_in("libc++.so.1", name);
}

gh_function gh_cxx_new_handler(const void *caller) {
    gh_function (*get_new_handler)(void) = (gh_function(*)(void))FIND(_ZSt15get_new_handlerv, caller);
    return get_new_handler ? get_new_handler() : NULL;
}

void gh_cxx_throw_bad_alloc(const void *caller) {
    void *(*allocate_exception)(size_t) = (void *(*)(size_t))FIND(__cxa_allocate_exception, caller);
    void (*throw)(void *, void *, void *) = (void (*)(void *, void *, void *))FIND(__cxa_throw, caller);
    void *type = FIND(_ZTISt9bad_alloc, caller);
    void **virtual_table = FIND(_ZTVSt9bad_alloc, caller);
    void *destructor = FIND(_ZNSt9bad_allocD1Ev, caller);
    if (!allocate_exception || !throw || !type || !virtual_table || !destructor)
        return;
    /* In the Itanium ABI the object is one pointer, to the table's third word. */
    void ***exception = allocate_exception(sizeof *exception);
    *exception = virtual_table + 2;
    throw(exception, type, destructor);
}
