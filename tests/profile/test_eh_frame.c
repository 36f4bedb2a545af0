#include "profile/tables.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { FP = GH_DWARF_FP, SP = GH_DWARF_SP, RA = RETURN_REGISTER };

struct example {
    const char *name;
    uint8_t program[24]; /* the zeroes at its end do nothing */
    intptr_t offset;
    enum gh_rule_kind kind;
    int cfa_words, fp_words;
};

#define PROLOGUE 0x41, 0x0e, 16, 0x80 | FP, 2, 0x43, 0x0d, FP
#define EARLY_RETURN 0x44, 0x0a, 0x0c, SP, 8, 0xc0 | FP, 0x41, 0x0b
#define PLT 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22

static const struct example examples[] = {
    {"before the function", {0}, -1, GH_RULE_NONE, 0, 0},
    {"after the function", {0}, FUNCTION_BYTES, GH_RULE_NONE, 0, 0},
    {"on entry", {PROLOGUE}, 0, GH_RULE_FROM_SP, 1, 0},
    {"after the push", {PROLOGUE}, 3, GH_RULE_FROM_SP, 2, -2},
    {"in the body", {PROLOGUE}, 4, GH_RULE_FROM_FP, 2, -2},
    {"at an early return", {PROLOGUE, EARLY_RETURN}, 8, GH_RULE_FROM_SP, 1, 0},
    {"after an early return", {PROLOGUE, EARLY_RETURN}, 9, GH_RULE_FROM_FP, 2, -2},
    {"before a long advance", {0x03, 0x90, 0, 0x0e, 32}, 0x8f, GH_RULE_FROM_SP, 1, 0},
    {"after a long advance", {0x03, 0x90, 0, 0x0e, 32}, 0x90, GH_RULE_FROM_SP, 4, 0},
    {"signed forms", {0x13, 0x7b, 0x11, FP, 3}, 0, GH_RULE_FROM_SP, 5, -3},
    {"a frame of 2 MiB", {0x0e, 0x80, 0x80, 0x80, 1}, 0, GH_RULE_FROM_SP, 1 << 18, 0},
    {"a realigned frame",
     {0x10, FP, 2, 0x70 + FP, 0, 0x0f, 3, 0x70 + FP, 0x68, 6},
     0,
     GH_RULE_REALIGNED,
     -3,
     0},
    {"early in a PLT entry", {PLT}, 10, GH_RULE_FROM_SP, 1, 0},
    {"late in a PLT entry", {PLT}, 11, GH_RULE_FROM_SP, 2, 0},
    {"the outermost frame", {0x07, RA}, 0, GH_RULE_END, 0, 0},
    {"a frame of 256 MiB", {0x0e, 0x80, 0x80, 0x80, 0x80, 1}, 0, GH_RULE_END, 0, 0},
    {"a CFA in another register", {0x0d, 3}, 0, GH_RULE_END, 0, 0},
    {"an unknown instruction", {0x3f}, 0, GH_RULE_END, 0, 0},
    {"nothing to restore", {0x0b}, 0, GH_RULE_END, 0, 0},
};

static void instructions_give_the_right_rule(void **state) {
    (void)state;
    for (size_t i = 0; i < GH_COUNT_OF(examples); i++) {
        const struct example *example = &examples[i];
        _Alignas(16) uint8_t bytes[TABLES_BYTES + sizeof example->program];
        struct gh_unwind_tables tables = make_tables(bytes, example->program, sizeof example->program);
        union gh_rule rule =
            gh_eh_frame_rule(&tables, tables.header + FUNCTION_AT + (uintptr_t)example->offset);
        bool leads_on = rule.kind != GH_RULE_NONE && rule.kind != GH_RULE_END;
        if (rule.kind != example->kind ||
            (leads_on && (rule.cfa_words != example->cfa_words || rule.fp_words != example->fp_words ||
                          rule.return_words != -1)))
            fail_msg("%s: kind %d, CFA %d, fp %d", example->name, (int)rule.kind, (int)rule.cfa_words,
                     (int)rule.fp_words);
    }
}

static void truncated_tables_cover_nothing(void **state) {
    (void)state;
    static const uint8_t program[] = {PROLOGUE};
    uint8_t bytes[TABLES_BYTES + sizeof program];
    struct gh_unwind_tables tables = make_tables(bytes, program, sizeof program);
    while (tables.end > tables.begin) {
        tables.end--;
        assert_int_equal(gh_eh_frame_rule(&tables, tables.header + FUNCTION_AT).kind, GH_RULE_NONE);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_give_the_right_rule),
        cmocka_unit_test(truncated_tables_cover_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
