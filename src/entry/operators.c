/* C++'s operators new and delete, under their mangled names.
 *
 * A program may replace any of them, and the standard says which form each other one then calls. So every
 * operator is a static function here and a weak exported name for it: the two differ if it was replaced. */
#include "base/options.h"
#include "entry/allocate.h"
#include "entry/cxx_runtime.h"

/* X(our function, exported name, result, parameters). A std::nothrow_t is passed by reference. */
#define OPERATORS(X)                                                                                         \
    X(new_one, _Znwm, void *, (size_t))                                                                      \
    X(new_array, _Znam, void *, (size_t))                                                                    \
    X(new_one_aligned, _ZnwmSt11align_val_t, void *, (size_t, size_t))                                       \
    X(new_array_aligned, _ZnamSt11align_val_t, void *, (size_t, size_t))                                     \
    X(new_one_nothrow, _ZnwmRKSt9nothrow_t, void *, (size_t, const void *))                                  \
    X(new_array_nothrow, _ZnamRKSt9nothrow_t, void *, (size_t, const void *))                                \
    X(new_one_aligned_nothrow, _ZnwmSt11align_val_tRKSt9nothrow_t, void *, (size_t, size_t, const void *))   \
    X(new_array_aligned_nothrow, _ZnamSt11align_val_tRKSt9nothrow_t, void *, (size_t, size_t, const void *)) \
    X(delete_one, _ZdlPv, void, (void *))                                                                    \
    X(delete_array, _ZdaPv, void, (void *))                                                                  \
    X(delete_one_sized, _ZdlPvm, void, (void *, size_t))                                                     \
    X(delete_array_sized, _ZdaPvm, void, (void *, size_t))                                                   \
    X(delete_one_aligned, _ZdlPvSt11align_val_t, void, (void *, size_t))                                     \
    X(delete_array_aligned, _ZdaPvSt11align_val_t, void, (void *, size_t))                                   \
    X(delete_one_sized_aligned, _ZdlPvmSt11align_val_t, void, (void *, size_t, size_t))                      \
    X(delete_array_sized_aligned, _ZdaPvmSt11align_val_t, void, (void *, size_t, size_t))                    \
    X(delete_one_nothrow, _ZdlPvRKSt9nothrow_t, void, (void *, const void *))                                \
    X(delete_array_nothrow, _ZdaPvRKSt9nothrow_t, void, (void *, const void *))                              \
    X(delete_one_aligned_nothrow, _ZdlPvSt11align_val_tRKSt9nothrow_t, void, (void *, size_t, const void *)) \
    X(delete_array_aligned_nothrow, _ZdaPvSt11align_val_tRKSt9nothrow_t, void, (void *, size_t, const void *))

/* `linked_NAME` is whichever definition the program uses. */
// NOLINTBEGIN(bugprone-macro-parentheses): these are types and parameter lists
#define DECLARE(ours, exported, result, parameters)                           \
    static result ours parameters;                                            \
    GH_EXPORT __attribute__((weak, alias(#ours))) result exported parameters; \
    static result(*const volatile linked_##ours) parameters = exported;
// NOLINTEND(bugprone-macro-parentheses)
OPERATORS(DECLARE)

#define IS_REPLACED(ours) GH_UNLIKELY(linked_##ours != (ours))

bool gh_operators_are_replaced(void) {
#define OR_REPLACED(ours, exported, result, parameters) || IS_REPLACED(ours)
    return false OPERATORS(OR_REPLACED);
}

GH_INLINE struct gh_call new_call(enum gh_family family, const void *caller) {
    return (struct gh_call){family == GH_FAMILY_NEW ? "operator new" : "operator new[]", caller};
}

/* ---- new ---- */

GH_COLD static void *new_when_short(struct gh_call call, size_t size_bytes, size_t alignment,
                                    enum gh_family family) {
    for (gh_function handler; gh_is_power_of_two(alignment) && (handler = gh_cxx_new_handler(call.caller));) {
        handler();
        void *block = gh_allocate(call, size_bytes, alignment, family, false);
        if (block)
            return block;
    }
    if (!gh_options.may_return_null)
        gh_report_refusal(call, size_bytes, "out of memory", "may_return_null is off.");
    gh_cxx_throw_bad_alloc(call.caller);
    gh_report_refusal(call, size_bytes, "out of memory", "The program has no std::bad_alloc to throw.");
}

GH_INLINE void *new_or_null(struct gh_call call, size_t size_bytes, size_t alignment, enum gh_family family) {
    return gh_is_power_of_two(alignment) ? gh_allocate_somehow(call, size_bytes, alignment, family) : NULL;
}

GH_INLINE void *new_or_throw(size_t size_bytes, size_t alignment, enum gh_family family, const void *caller) {
    struct gh_call call = new_call(family, caller);
    void *block = new_or_null(call, size_bytes, alignment, family);
    return GH_LIKELY(block) ? block : new_when_short(call, size_bytes, alignment, family);
}

GH_NOINLINE static void *new_slowly(size_t size_bytes, enum gh_family family, const void *caller) {
    return new_or_throw(size_bytes, 1, family, caller);
}

GH_INLINE void *new_plain(size_t size_bytes, enum gh_family family) {
    void *block;
    if (GH_LIKELY(gh_allocate_fast(size_bytes, family, &block)))
        return block;
    return new_slowly(size_bytes, family, __builtin_return_address(0));
}

static void *new_one(size_t size_bytes) {
    return new_plain(size_bytes, GH_FAMILY_NEW);
}

static void *new_array(size_t size_bytes) {
    return IS_REPLACED(new_one) ? linked_new_one(size_bytes) : new_plain(size_bytes, GH_FAMILY_NEW_ARRAY);
}

static void *new_one_aligned(size_t size_bytes, size_t alignment) {
    return new_or_throw(size_bytes, alignment, GH_FAMILY_NEW, __builtin_return_address(0));
}

static void *new_array_aligned(size_t size_bytes, size_t alignment) {
    if (IS_REPLACED(new_one_aligned))
        return linked_new_one_aligned(size_bytes, alignment);
    return new_or_throw(size_bytes, alignment, GH_FAMILY_NEW_ARRAY, __builtin_return_address(0));
}

/* ---- new (std::nothrow) ---- */

/* It must call the throwing form and catch, which C cannot do. So where a replacement or a new-handler could
 * throw, the C++ runtime's own nothrow form does that for us. */
struct nothrow_form {
    const char *name;
    enum gh_family family;
    bool aligned;
    void *in_runtime;
};

static void *new_nothrow(struct nothrow_form *form, bool replaced, size_t size_bytes, size_t alignment,
                         const void *tag, const void *caller) {
    if (!replaced) {
        void *block = new_or_null(new_call(form->family, caller), size_bytes, alignment, form->family);
        if (GH_LIKELY(block) || (gh_options.may_return_null && !gh_cxx_new_handler(caller)))
            return block;
    }
    void *function = GH_LOAD(form->in_runtime);
    if (!function) {
        function = gh_cxx_symbol(form->name, caller);
        GH_STORE(form->in_runtime, function);
    }
    if (function && form->aligned)
        return ((void *(*)(size_t, size_t, const void *))function)(size_bytes, alignment, tag);
    if (function)
        return ((void *(*)(size_t, const void *))function)(size_bytes, tag);
    if (!replaced)
        return NULL;
    if (form->aligned)
        return (form->family == GH_FAMILY_NEW ? linked_new_one_aligned : linked_new_array_aligned)(size_bytes,
                                                                                                   alignment);
    return (form->family == GH_FAMILY_NEW ? linked_new_one : linked_new_array)(size_bytes);
}

static void *new_one_nothrow(size_t size_bytes, const void *tag) {
    static struct nothrow_form form = {"_ZnwmRKSt9nothrow_t", GH_FAMILY_NEW, false, NULL};
    return new_nothrow(&form, IS_REPLACED(new_one), size_bytes, 1, tag, __builtin_return_address(0));
}

static void *new_array_nothrow(size_t size_bytes, const void *tag) {
    static struct nothrow_form form = {"_ZnamRKSt9nothrow_t", GH_FAMILY_NEW_ARRAY, false, NULL};
    return new_nothrow(&form, IS_REPLACED(new_one) || IS_REPLACED(new_array), size_bytes, 1, tag,
                       __builtin_return_address(0));
}

static void *new_one_aligned_nothrow(size_t size_bytes, size_t alignment, const void *tag) {
    static struct nothrow_form form = {"_ZnwmSt11align_val_tRKSt9nothrow_t", GH_FAMILY_NEW, true, NULL};
    return new_nothrow(&form, IS_REPLACED(new_one_aligned), size_bytes, alignment, tag,
                       __builtin_return_address(0));
}

static void *new_array_aligned_nothrow(size_t size_bytes, size_t alignment, const void *tag) {
    static struct nothrow_form form = {"_ZnamSt11align_val_tRKSt9nothrow_t", GH_FAMILY_NEW_ARRAY, true, NULL};
    return new_nothrow(&form, IS_REPLACED(new_one_aligned) || IS_REPLACED(new_array_aligned), size_bytes,
                       alignment, tag, __builtin_return_address(0));
}

/* ---- delete ---- */

GH_INLINE struct gh_call delete_call(enum gh_family family, const void *caller) {
    return (struct gh_call){family == GH_FAMILY_NEW ? "operator delete" : "operator delete[]", caller};
}

GH_NOINLINE static void delete_slowly(void *pointer, bool sized, size_t size_bytes, size_t alignment,
                                      enum gh_family family, const void *caller) {
    gh_deallocate_somehow(delete_call(family, caller), pointer,
                          (struct gh_claim){family, sized, size_bytes, alignment});
}

GH_INLINE void delete_block(void *pointer, bool sized, size_t size_bytes, size_t alignment,
                            enum gh_family family) {
    bool aligned = alignment == 0 || (((uintptr_t)pointer | alignment) & (alignment - 1)) == 0;
    enum gh_fast_free result =
        aligned ? gh_deallocate_fast(pointer, family, sized, size_bytes) : GH_NOT_FREED;
    if (GH_UNLIKELY(result == GH_NOT_FREED))
        delete_slowly(pointer, sized, size_bytes, alignment, family, __builtin_return_address(0));
    else if (GH_UNLIKELY(result == GH_HALF_FREED))
        gh_finish_free(delete_call(family, __builtin_return_address(0)));
}

static void delete_one(void *pointer) {
    delete_block(pointer, false, 0, 0, GH_FAMILY_NEW);
}

static void delete_array(void *pointer) {
    if (IS_REPLACED(delete_one))
        linked_delete_one(pointer);
    else
        delete_block(pointer, false, 0, 0, GH_FAMILY_NEW_ARRAY);
}

static void delete_one_sized(void *pointer, size_t size_bytes) {
    if (IS_REPLACED(delete_one))
        linked_delete_one(pointer);
    else
        delete_block(pointer, true, size_bytes, 0, GH_FAMILY_NEW);
}

static void delete_array_sized(void *pointer, size_t size_bytes) {
    if (IS_REPLACED(delete_one) || IS_REPLACED(delete_array))
        linked_delete_array(pointer);
    else
        delete_block(pointer, true, size_bytes, 0, GH_FAMILY_NEW_ARRAY);
}

static void delete_one_aligned(void *pointer, size_t alignment) {
    delete_block(pointer, false, 0, alignment, GH_FAMILY_NEW);
}

static void delete_array_aligned(void *pointer, size_t alignment) {
    if (IS_REPLACED(delete_one_aligned))
        linked_delete_one_aligned(pointer, alignment);
    else
        delete_block(pointer, false, 0, alignment, GH_FAMILY_NEW_ARRAY);
}

static void delete_one_sized_aligned(void *pointer, size_t size_bytes, size_t alignment) {
    if (IS_REPLACED(delete_one_aligned))
        linked_delete_one_aligned(pointer, alignment);
    else
        delete_block(pointer, true, size_bytes, alignment, GH_FAMILY_NEW);
}

static void delete_array_sized_aligned(void *pointer, size_t size_bytes, size_t alignment) {
    if (IS_REPLACED(delete_one_aligned) || IS_REPLACED(delete_array_aligned))
        linked_delete_array_aligned(pointer, alignment);
    else
        delete_block(pointer, true, size_bytes, alignment, GH_FAMILY_NEW_ARRAY);
}

static void delete_one_nothrow(void *pointer, const void *tag) {
    (void)tag;
    linked_delete_one(pointer);
}

static void delete_array_nothrow(void *pointer, const void *tag) {
    (void)tag;
    linked_delete_array(pointer);
}

static void delete_one_aligned_nothrow(void *pointer, size_t alignment, const void *tag) {
    (void)tag;
    linked_delete_one_aligned(pointer, alignment);
}

static void delete_array_aligned_nothrow(void *pointer, size_t alignment, const void *tag) {
    (void)tag;
    linked_delete_array_aligned(pointer, alignment);
}
