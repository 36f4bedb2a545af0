/* The host's C++ runtime, which the library does not link: it may be absent, linked statically, or loaded
 * later by a plugin. `caller` is an address in the code that used the operator. */
#ifndef GH_ENTRY_CXX_RUNTIME_H
#define GH_ENTRY_CXX_RUNTIME_H

typedef void (*gh_function)(void);

/* What std::get_new_handler gives, or NULL. */
gh_function gh_cxx_new_handler(const void *caller);
/* Returns only if there is no runtime to throw with. */
void gh_cxx_throw_bad_alloc(const void *caller);
/* The runtime's own definition of a symbol, or NULL. */
void *gh_cxx_symbol(const char *name, const void *caller);

#endif
