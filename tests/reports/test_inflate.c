/* How much of compressed DWARF is inflated. The subject is this program, whose own unit comes first. */
#include "cli/recorder/recorder.h"
#include "cli/symbols/image.h"

#include <fcntl.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

static int take_bias(struct dl_phdr_info *program, size_t bytes, void *bias) {
    (void)bytes;
    *(uintptr_t *)bias = program->dlpi_addr;
    return 1;
}

static void expect_file(struct gh_image *image, uintptr_t code, const char *name) {
    uintptr_t bias = 0;
    dl_iterate_phdr(take_bias, &bias);
    struct gh_source_place places[GH_MAX_INLINE_DEPTH];
    size_t count = gh_image_look_up(image, code - bias, places);
    assert_non_null(places[count - 1].file);
    assert_string_equal(lbasename(places[count - 1].file), name);
    for (size_t i = 0; i < count; i++) {
        free(places[i].function);
        free(places[i].file);
    }
}

static void an_early_unit_leaves_the_rest_packed(void **state) {
    (void)state;
    elf_version(EV_CURRENT);
    int descriptor = open("/proc/self/exe", O_RDONLY);
    struct gh_module_files files = {.code.elf = elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, NULL)};
    struct gh_inflated inflated = {0};
    gh_inflate_for_frames(&inflated, files.code.elf, true);
    struct gh_image *image = gh_image_open_inflated(&files, &inflated);

    expect_file(image, (uintptr_t)take_bias, "test_inflate.c");
    assert_in_range(inflated.info.ready_bytes, 1, inflated.info.bytes / 4);
    assert_in_range(inflated.lines.ready_bytes, 1, inflated.lines.bytes / 4);
    expect_file(image, (uintptr_t)gh_recorder_step, "recorder.c");
    expect_file(image, (uintptr_t)gh_inflated_free, "inflate.c");
    expect_file(image, (uintptr_t)expect_file, "test_inflate.c");

    gh_image_close(image);
    gh_module_files_close(&files);
    gh_inflated_free(&inflated);
    close(descriptor);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_early_unit_leaves_the_rest_packed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
