/* From a module's .eh_frame, the rule that leads from one frame to its caller's.
 *
 * Only the stack pointer, the frame pointer and the return address are followed, which is all that compiled
 * code needs at a call. The tables may hold anything: no byte outside their segment is read. No state. */
#ifndef GH_PROFILE_EH_FRAME_H
#define GH_PROFILE_EH_FRAME_H

#include "profile/cursor.h"

/* How to find the canonical frame address (CFA), which is the caller's stack pointer. */
enum gh_rule_kind {
    GH_RULE_NONE,      /* the tables do not cover this address */
    GH_RULE_FROM_SP,   /* sp + cfa_words */
    GH_RULE_FROM_FP,   /* fp + cfa_words */
    GH_RULE_REALIGNED, /* stored at fp + cfa_words; the caller's fp is at fp + fp_words */
    GH_RULE_SIGNAL,    /* the kernel saved the interrupted registers on the stack */
    GH_RULE_END,       /* the outermost frame, or one that needs more than we follow */
    GH_RULE_CGO,       /* a call from Go: see cgo.h */
};

/* The caller's fp and the return address are stored at the CFA plus so many words; 0 means that the value is
 * still in its register. */
enum { GH_RULE_FIELD_BITS = 20 };
union gh_rule {
    struct {
        uint64_t kind : 4;
        int64_t fp_words : GH_RULE_FIELD_BITS;
        int64_t return_words : GH_RULE_FIELD_BITS;
        int64_t cfa_words : GH_RULE_FIELD_BITS;
    };
    uint64_t bits;
};

struct gh_unwind_tables {
    const uint8_t *begin, *end; /* the readable segment that holds them */
    uintptr_t header;           /* .eh_frame_hdr */
};

/* The rule in force at the instruction that holds `address`. */
union gh_rule gh_eh_frame_rule(const struct gh_unwind_tables *tables, uintptr_t address);

struct gh_code_range {
    uintptr_t start, bytes;
};

/* The rarely run part that gcc has split off the function at `address`. Empty if there is none. */
struct gh_code_range gh_eh_frame_cold_part(const struct gh_unwind_tables *tables, uintptr_t address);

/* A function's entry (FDE) together with the part that it shares with others (CIE). */
struct gh_frame_description {
    uintptr_t start, bytes;
    uint64_t code_factor, data_factor, return_register;
    unsigned pointer_encoding;
    bool has_augmentation_data, is_signal_frame;
    struct gh_cursor common_program, program;
};

/* Runs the description's instructions up to `address`. */
union gh_rule gh_cfi_rule(const struct gh_frame_description *description, uintptr_t address);

#endif
