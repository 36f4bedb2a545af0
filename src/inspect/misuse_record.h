/* The first misuse that a process met. The library fills it before it prints its report, for a reader in
 * another process or of a core. It never changes once `kind` is set, and a forked child starts without one.
 */
#ifndef GH_INSPECT_MISUSE_RECORD_H
#define GH_INSPECT_MISUSE_RECORD_H

#include "base/compiler.h"

/* X(constant, name in the JSON, in words) */
#define GH_MISUSE_KINDS(X)                                             \
    X(GH_MISUSE_DOUBLE_FREE, "double_free", "double free")             \
    X(GH_MISUSE_INVALID_FREE, "invalid_free", "invalid free")          \
    X(GH_MISUSE_OVERFLOW, "overflow", "heap overflow")                 \
    X(GH_MISUSE_UNDERFLOW, "underflow", "heap underflow")              \
    X(GH_MISUSE_USE_AFTER_FREE, "use_after_free", "use after free")    \
    X(GH_MISUSE_WRONG_SIZE, "wrong_size", "wrong size")                \
    X(GH_MISUSE_WRONG_ALIGNMENT, "wrong_alignment", "wrong alignment") \
    X(GH_MISUSE_WRONG_FAMILY, "mismatched_free", "mismatched free")    \
    X(GH_MISUSE_REFUSAL, "allocation_failed", "failed allocation")

#define GH_MISUSE_CONSTANT(constant, name, words) constant,
enum gh_misuse_kind { GH_MISUSE_NONE, GH_MISUSE_KINDS(GH_MISUSE_CONSTANT) GH_MISUSE_KIND_COUNT };

/* What the stack `access` did. */
enum gh_misuse_access {
    GH_ACCESS_CALL,      /* made the faulty call */
    GH_ACCESS_DISCOVERY, /* only found the damage of an earlier write */
    GH_ACCESS_READ,
    GH_ACCESS_WRITE,
    GH_ACCESS_TOUCH, /* one of those two */
};

enum { GH_MISUSE_FRAMES = 32, GH_MISUSE_CALL_TEXT = 32, GH_MISUSE_TEXT = 192 };

/* Frames are those of profile/layout.h, innermost first. Where the profiler could not log a module, a frame
 * has none, although its address may lie in a mapped file. */
struct gh_misuse_stack {
    uint32_t thread; /* 0 if it is not known */
    uint32_t site;   /* its id in the depot, which may have more frames, or 0 */
    uint64_t depth;  /* 0 if the stack is not known */
    uint64_t frames[GH_MISUSE_FRAMES];
};

struct gh_misuse_block {
    uint64_t address;    /* 0 if there is no such block */
    uint64_t size_bytes; /* as requested; with `is_slot_size`, of the free slot */
    uint8_t is_live, is_slot_size, is_guarded;
    uint8_t is_damaged; /* its canary has changed */
    struct gh_misuse_stack allocated;
};

enum gh_misuse_role { GH_VICTIM, GH_BEFORE, GH_AFTER, GH_CULPRIT, GH_MISUSE_ROLES };

struct gh_misuse_record {
    uint32_t kind;    /* enum gh_misuse_kind; written last */
    uint32_t how;     /* enum gh_misuse_access */
    uint64_t address; /* the byte that was touched or found damaged, or the pointer that was passed */
    /* Texts that end with a zero byte. `call` is the function of ours that `access` called, or empty. */
    char call[GH_MISUSE_CALL_TEXT], summary[GH_MISUSE_TEXT], advice[GH_MISUSE_TEXT];
    struct gh_misuse_stack access, freed;
    /* The block that was misused, the slots next to it, and an earlier block that probably overflowed into
     * it. */
    struct gh_misuse_block blocks[GH_MISUSE_ROLES];
};

#endif
