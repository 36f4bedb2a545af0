/* The miss curve of a program that runs alone. */
#include "access/entry.h"
#include "base/sys.h"
#include "inspect/miss_curve.h"

static bool write_books(int file, const void *content) {
    const struct gh_miss_books *books = content;
    const uint64_t stamp = GH_MISSES_STAMP;
    return gh_write_all(file, &stamp, sizeof stamp) &&
           gh_write_all(file, books, gh_miss_books_bytes(books->site_count));
}

void gh_print_miss_report(struct gh_printer *printer, const struct gh_miss_books *books) {
    const struct gh_miss_curve *curve = &books->curve;
    if (curve->accesses == 0 || gh_hand_over(printer, "--name-misses", write_books, books))
        return;
    gh_print(printer,
             "glassheap: the glassheap command could not be run, so the misses have no sites; put it on "
             "PATH, or use `glassheap run`\n");
    int pid = (int)GH_SYSCALL(SYS_getpid);
    size_t end = GH_MIN(gh_last_useful_step(curve) + GH_OCTAVE_STEPS, (size_t)GH_CACHE_STEPS);
    for (size_t step = 0; step < end; step += GH_OCTAVE_STEPS) {
        char size[GH_SIZE_TEXT];
        uint64_t hundredths = gh_misses_at(curve, step) * 10000 / curve->accesses;
        gh_print(printer, "==%d== %3lu.%02lu%% of accesses miss in %s\n", pid, hundredths / 100,
                 hundredths % 100, gh_format_size(size, gh_cache_step_bytes(step)));
    }
}
