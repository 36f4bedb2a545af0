/* `glassheap cc`: runs a compiler with the flags that make every load and store call a hook. */
#include "cli/commands/command.h"
#include "cli/launch/compiler.h"
#include "cli/launch/request.h"
#include "cli/probes/fields/fields.h"
#include "cli/probes/misses/misses.h"

#include <errno.h>
#include <unistd.h>

static bool fields, misses, no_lto, name_fields, name_misses;

/* Static, so that its words count as in use until the exec. */
static struct build {
    struct gh_compiler compiler;
    struct gh_cc_request request;
    bool may_meet_bitcode; /* objects may be clang's bitcode, and there is an lld to link them */
    char *runtime, *include, *library, *access_library;
    struct gh_text_list command;
} build;

/* Adds the words of a text that has no user's path in it. */
static void add_flags(const char *flags) {
    for (const char *word = flags; *word != '\0'; word += strspn(word, " ")) {
        size_t length = strcspn(word, " ");
        gh_add_word(&build.command, xstrndup(word, length));
        word += length;
    }
}

/* -Xlinker, because -Wl splits a path at its commas, and a bare path is subject to -x. */
static void add_for_linker(const char *word) {
    gh_add_word(&build.command, "-Xlinker");
    gh_add_word(&build.command, word);
}

static const char *lto_flag(void) {
    return build.request.lto_flag != NULL ? build.request.lto_flag : "-flto=thin";
}

static bool inlines_hooks(void) {
    return build.may_meet_bitcode && !fields && strcmp(lto_flag(), "-fno-lto") != 0;
}

/* Objects that hold machine code beside their bitcode. */
static bool has_fat_objects(void) {
    return build.compiler.major_version >= 18;
}

#ifdef __x86_64__
enum { IS_X86 = true };
#else
enum { IS_X86 = false };
#endif

/* _FORTIFY_SOURCE would bring the built-in functions back. */
#define CALLS_STAY_CALLS                                                                                  \
    "-fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset -fno-builtin-memcmp -fno-builtin-bcmp " \
    "-fno-builtin-bzero -fno-builtin-strcpy -Wp,-U_FORTIFY_SOURCE"

static void add_clang_flags(void) {
    add_flags(
        "--start-no-unused-arguments -fsanitize=kernel-address -mllvm -asan-stack=0 -mllvm -asan-globals=0 "
        "-mllvm -asan-opt-globals=0 -mllvm -asan-instrumentation-with-call-threshold=0 "
        "-mllvm -asan-use-stack-safety=0");
    /* Both make the copies that clang generates call __asan_memcpy, which LTO cannot turn back into moves. */
    if (build.compiler.major_version >= 15)
        add_flags("-mllvm -asan-kernel-mem-intrinsic-prefix");
    else
        add_flags("-mllvm -asan-kernel=0 -mllvm -asan-guard-against-version-mismatch=0");
    /* Without this, only the first access of a basic block through a pointer is seen. That loses no line
     * while pointers have types, and so one width. */
    if (fields || misses || build.compiler.major_version >= 15)
        add_flags("-mllvm -asan-opt-same-temp=0");
    if (IS_X86 && !fields)
        add_flags("-mno-tls-direct-seg-refs"); /* for clang_x86.h */
    /* The advice must tell the source's copies, fills and wide accesses from clang's, and see loops as loops.
     */
    if (fields)
        add_flags("-fstandalone-debug -fno-vectorize -fno-slp-vectorize -fno-unroll-loops " CALLS_STAY_CALLS);
    /* The debug information does not say when a shared slot of the stack passes to the next variable. */
    if (fields)
        add_flags("-mllvm -no-stack-coloring");
    bool emits_bitcode = inlines_hooks() && build.request.optimises && !build.request.wants_assembly;
    if (emits_bitcode)
        add_flags(lto_flag());
    /* The build's ar may be of an older LLVM, which refuses bare bitcode of a newer one. */
    if (emits_bitcode && !build.request.links && has_fat_objects())
        add_flags("-ffat-lto-objects");
    add_flags("--end-no-unused-arguments");
}

/* Under -flto the hooks' calls are made at the link, where the definitions of each source file would clash.
 */
static void add_gcc_prelude(void) {
    const struct gh_cc_request *request = &build.request;
    bool uses_lto = request->lto_flag != NULL && strcmp(request->lto_flag, "-fno-lto") != 0;
    if (!IS_X86 || no_lto || uses_lto || request->refuses_prelude || !(request->has_c || request->has_cxx))
        return;
    bool is_cxx = request->has_cxx || strstr(lbasename(build.compiler.words[0]), "++") != NULL;
    char *prelude = xasprintf("%s/%s", build.runtime, misses ? "gcc_misses_x86.h" : "gcc_x86.h");
    if (gh_compiler_takes_prelude(&build.compiler, is_cxx ? "c++" : "c", prelude)) {
        add_flags(GH_GCC_ALIGNS_BRANCHES " -include");
        gh_add_word(&build.command, xstrdup(prelude));
    }
    free(prelude);
}

static void add_gcc_flags(void) {
    if (!fields && !misses) {
        add_flags("-fsanitize=kernel-address --param=asan-stack=0 --param=asan-globals=0 "
                  "--param=asan-instrumentation-with-call-threshold=0 -U__SANITIZE_ADDRESS__");
        add_gcc_prelude();
        return;
    }
    /* gcc's AddressSanitizer skips globals at constant offsets, and the write of `p->n++`. Its
     * ThreadSanitizer sees both. The specs pass the flag by the driver, which would link libtsan. */
    gh_add_word(&build.command, xasprintf("-specs=%s/thread.specs", build.runtime));
    add_flags("-U__SANITIZE_THREAD__ --param=tsan-instrument-func-entry-exit=0 " CALLS_STAY_CALLS);
    if (build.compiler.major_version >= 11)
        add_flags("-Wno-tsan");
    /* With points-to analysis, a local whose address stays in its function gets only some of its hooks. */
    if (fields)
        add_flags("-fno-tree-pta -fstack-reuse=none");
    /* A function that is handed the fields in place of the pointer no longer shows what type it used, nor an
     * unrolled loop that it walks over members. */
    if (fields)
        add_flags("-fno-ipa-sra --param=max-completely-peel-times=0");
    else
        add_gcc_prelude();
}

/* These come before the user's own, so that our malloc is the first that the loader finds. */
static void add_libraries(void) {
    const char *mode = misses ? "_misses" : "";
    add_flags("-Wl,--push-state,--whole-archive");
    add_for_linker(xasprintf("%s/libgh_hooks_%s%s.a", build.runtime, fields ? "fields" : "lines", mode));
    if (!build.request.is_shared)
        add_for_linker(xasprintf("%s/libgh_hooks_early%s.a", build.runtime, mode));
    if (build.request.is_static && !build.request.is_shared) {
        add_for_linker(xasprintf("%s/libglassheap_unwrapped.a", build.runtime));
        add_flags("-Wl,--eh-frame-hdr");
    } else {
        add_flags("-Wl,--no-as-needed");
        add_for_linker(build.library);
        add_for_linker(build.access_library);
    }
    add_flags("-Wl,--pop-state,--build-id");
    gh_add_word(&build.command, xasprintf("@%s/wrap.flags", build.runtime));
}

static void add_late_link_flags(void) {
    if (build.request.links && !build.request.is_static) {
        add_for_linker("-rpath");
        add_for_linker(xstrndup(build.library, (size_t)(strrchr(build.library, '/') - build.library)));
    }
    if (!build.may_meet_bitcode)
        return;
    if (build.request.names_linker) {
        /* Another linker reads bitcode only through a plugin, which -flto asks for. */
        add_flags(inlines_hooks() ? lto_flag() : "");
        return;
    }
    /* GNU ld, which the build was written for, lets a version script name symbols that do not exist. */
    add_flags("-fuse-ld=lld -Wl,--undefined-version");
    if (inlines_hooks() && has_fat_objects())
        add_flags("-Wl,--fat-lto-objects");
    /* As GH_GCC_ALIGNS_BRANCHES. */
    if (inlines_hooks() && IS_X86)
        add_flags("-Wl,-mllvm,-x86-branches-within-32B-boundaries,-mllvm,-x86-pad-max-prefix-size=5");
    /* Checks make a block too long to be copied, which costs an interpreter a jump for each operation. LLVM
     * 19 also gives up on a block that many others lead to. */
    if (inlines_hooks())
        add_flags("-Wl,-mllvm,-tail-dup-placement-threshold=20");
    if (inlines_hooks() && build.compiler.major_version == 19)
        add_flags("-Wl,-mllvm,-tail-dup-pred-size=1000,-mllvm,-tail-dup-succ-size=1000");
}

static void add_inline_hooks(void) {
    char *source = xasprintf("%s/hooks.c", build.runtime);
    char *bitcode = gh_compile_hooks(&build.compiler, source, lto_flag(), misses);
    if (bitcode != NULL)
        add_for_linker(bitcode);
    else
        gh_say("%s cannot compile %s, so the hooks stay calls, which is slower", build.compiler.words[0],
               source);
    free(source);
}

static int prepare(void) {
    const struct gh_cc_request *request = &build.request;
    if (request->conflict != NULL)
        return gh_fail("cannot instrument a build that has %s; leave that flag out", request->conflict);
    int status = gh_compiler_identify(&build.compiler);
    if (status != GH_EXIT_OK)
        return status;
    if ((build.runtime = gh_find_installed("runtime", "../lib/glassheap")) == NULL ||
        (build.include = gh_find_installed("runtime/include", "../include")) == NULL ||
        (build.library = gh_find_installed("libglassheap.so", "../lib/libglassheap.so")) == NULL ||
        (build.access_library =
             gh_find_installed("libglassheap_access.so", "../lib/libglassheap_access.so")) == NULL)
        return GH_EXIT_FAILURE;
    fields |= request->wants_fields;
    bool may_use_lto = request->links || request->links_partly || (request->optimises && !fields);
    build.may_meet_bitcode =
        build.compiler.is_clang && !no_lto && may_use_lto && gh_compiler_has_lld(&build.compiler);
    return GH_EXIT_OK;
}

static bool is_launcher(const char *word) {
    static const char *const launchers[] = {"ccache", "sccache", "distcc", "icecc"};
    for (size_t i = 0; i < GH_COUNT_OF(launchers); i++)
        if (strcmp(lbasename(word), launchers[i]) == 0)
            return true;
    return false;
}

static int compile(int count, char **operands) {
    const struct gh_cc_request *request = &build.request;
    for (; count > 1 && is_launcher(operands[0]) && operands[1][0] != '-'; count--)
        gh_add_word(&build.command, *operands++);
    gh_add_word(&build.command, operands[0]);
    build.compiler.words = operands;
    gh_cc_read_request(operands, &build.request);

    int status = request->has_input ? prepare() : GH_EXIT_OK;
    if (status != GH_EXIT_OK)
        return status;
    if (request->has_input && (fields || misses))
        add_flags("-g");
    if (request->links)
        add_libraries();
    if (request->links && inlines_hooks())
        add_inline_hooks();
    for (size_t i = 0; i < request->arguments.count; i++)
        gh_add_word(&build.command, request->arguments.items[i]);
    if (request->has_input) {
        (build.compiler.is_clang ? add_clang_flags : add_gcc_flags)();
        gh_add_word(&build.command, xasprintf("-idirafter%s", build.include));
    }
    if (request->links || request->links_partly)
        add_late_link_flags();

    gh_add_word(&build.command, NULL);
    execvp(build.command.items[0], (char *const *)build.command.items);
    return gh_compiler_not_started(build.command.items[0], errno);
}

static int run(int count, char **operands) {
    pid_t pid = 0;
    if (!name_fields && !name_misses)
        return compile(count, operands);
    const char *problem = gh_parse_pid(operands[0], &pid);
    if (problem != NULL)
        return gh_fail("bad process id '%s': %s", operands[0], problem);
    return name_misses ? gh_print_handed_over_misses(pid) : gh_print_handed_over_fields(pid);
}

static const struct gh_flag flags[] = {
    {.name = "fields",
     .kind = GH_FLAG_SWITCH,
     .value = &fields,
     .help = "also count the reads and writes of each field of its structs"},
    {.name = "misses",
     .kind = GH_FLAG_SWITCH,
     .value = &misses,
     .help = "also measure how many accesses miss in a cache of each size, and at which allocation sites"},
    {.name = "no-lto",
     .kind = GH_FLAG_SWITCH,
     .value = &no_lto,
     .help = "keep the hooks as calls, and with clang ordinary objects and the usual linker; the program is "
             "slower"},
    {.name = "name-fields",
     .kind = GH_FLAG_SWITCH,
     .value = &name_fields,
     .help = "for instrumented programs, which run this to have their field report printed"},
    {.name = "name-misses",
     .kind = GH_FLAG_SWITCH,
     .value = &name_misses,
     .help = "likewise, for their miss curve"},
};

const struct gh_command gh_cc_command = {
    .name = "cc",
    .synopsis = "[--fields] [--misses] [--no-lto] COMPILER [ARG]...",
    .summary = "compile and link a program that measures which memory it touches",
    .description =
        "Runs gcc or clang, for C or C++, so that the program counts the cache lines that it reads and "
        "writes. "
        "Use it for compiling and for linking, as CC and CXX. The program runs on glassheap's allocator and "
        "prints its working set at exit, and whenever it calls __esan_report or glassheap_report.\n"
        "Among the arguments, -fsanitize=efficiency-working-set is accepted, and "
        "-fsanitize=efficiency-cache-frag means --fields.",
    .examples = "glassheap cc gcc -O2 -o server server.c\n"
                "make CC=\"glassheap cc --fields clang\"",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_COMMAND_LINE,
    .operand_name = "a compiler, such as gcc or clang",
    .min_operands = 1,
    .max_operands = GH_ANY_NUMBER,
    .run = run,
};
