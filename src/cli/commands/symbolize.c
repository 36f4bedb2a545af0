/* glassheap symbolize */
#include "cli/recording/symbolize.h"
#include "cli/commands/command.h"
#include "cli/common/words.h"
#include "cli/symbols/debuginfod.h"
#include "cli/symbols/missing.h"

enum { MOST_EXPLAINED = 10 };

static int run(int operand_count, char **operands) {
    (void)operand_count;
    struct gh_symbolized result;
    gh_debuginfod_allow(false);
    if (!gh_symbolize(operands[0], &result))
        return GH_EXIT_FAILURE;
    char *path = gh_safe_text(operands[0]);
    if (result.named == 0 && result.placed == 0)
        printf("%s is unchanged: no more names were found.\n", path);
    else
        printf("%s: %s got a name, and %zu more a line or inlined calls.\n", path,
               gh_count_of_words(result.named, "frame").text, result.placed);
    for (size_t i = 0; i < GH_MIN(result.gap_count, (size_t)MOST_EXPLAINED); i++) {
        char *advice = gh_why_unnamed(&result.gaps[i].frame, true), *safe = gh_safe_text(advice);
        printf("%s: %s\n", gh_count_of_words(result.gaps[i].frame_count, "frame").text, safe);
        free(safe);
        free(advice);
    }
    if (result.gap_count > MOST_EXPLAINED)
        printf("Names are missing for %zu more files.\n", result.gap_count - MOST_EXPLAINED);
    free(path);
    gh_symbolized_free(&result);
    return GH_EXIT_OK;
}

const struct gh_command gh_symbolize_command = {
    .name = "symbolize",
    .synopsis = "FILE",
    .summary = "add the names that a recording lacks",
    .description =
        "Looks again for the symbols of every frame, and stores what it finds in the recording. It then says "
        "which names are still missing, and what would supply them.\n"
        "Debug files are looked for by build id in the folders of GLASSHEAP_DEBUG_PATH and in "
        "/usr/lib/debug, "
        "beside the program, and on the servers of DEBUGINFOD_URLS if that is set. The recording is replaced "
        "in one step, so an interrupt loses nothing. One that is still being written is refused.",
    .examples = "glassheap symbolize server" GH_RECORDING_SUFFIX "\n"
                "GLASSHEAP_DEBUG_PATH=build/debug glassheap symbolize server" GH_RECORDING_SUFFIX,
    .operand_kind = GH_OPERAND_FILE,
    .operand_name = "a recording",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
