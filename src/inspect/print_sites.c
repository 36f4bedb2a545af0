#include "inspect/inspect.h"
#include "inspect/scripts.h"

#include <inttypes.h>
#include <string.h>

enum { SHOWN_SITES = 5, SHOWN_FRAMES = 6 };

static uint64_t held_bytes(const struct gh_site *site) {
    return gh_site_held_bytes(site) + (gh_is_measured(site->pinned_bytes) ? site->pinned_bytes : 0);
}

static bool comes_before(const struct gh_site *left, const struct gh_site *right) {
    return held_bytes(left) != held_bytes(right) ? held_bytes(left) > held_bytes(right) : left < right;
}

/* The first site, with `previous` NULL. */
static const struct gh_site *next_site(const struct gh_profile_snapshot *profile,
                                       const struct gh_site *previous) {
    const struct gh_site *next = NULL;
    for (size_t i = 0; i < profile->site_count; i++) {
        const struct gh_site *site = &profile->sites[i];
        if (held_bytes(site) > 0 && (!previous || comes_before(previous, site)) &&
            (!next || comes_before(site, next)))
            next = site;
    }
    return next;
}

static void print_frame(struct gh_printer *printer, const struct gh_snapshot *snapshot, uint64_t frame) {
    if (gh_frame_is_python(frame)) {
        struct gh_script_frame place = gh_snapshot_script_frame(snapshot, frame);
        if (!place.function) {
            gh_print(printer, "Python code\n");
            return;
        }
        gh_print_text(printer, place.function, strlen(place.function));
        gh_print(printer, " (");
        gh_print_text(printer, place.file, strlen(place.file));
        gh_print(printer, ":%" PRIu32 ")\n", place.line);
        return;
    }
    const struct gh_module *module = gh_snapshot_module(snapshot, frame);
    uint64_t call = gh_frame_address(frame) - 1;
    if (module)
        gh_print_text(printer, module->path, strlen(module->path));
    gh_print(printer, "%s0x%" PRIx64 "\n", module ? "+" : "", module ? call - module->bias : call);
}

static void print_site(struct gh_printer *printer, const struct gh_snapshot *snapshot,
                       const struct gh_site *site) {
    char size[GH_SIZE_TEXT];
    gh_print(printer, "  %s %s", gh_format_size(size, site->live_bytes),
             site->is_mapping ? "mapped" : "live");
    if (gh_site_held_bytes(site) != site->live_bytes)
        gh_print(printer, ", %s resident", gh_format_size(size, site->resident_bytes));
    if (gh_is_measured(site->pinned_bytes) && site->pinned_bytes > 0)
        gh_print(printer, ", %s pinned", gh_format_size(size, site->pinned_bytes));
    gh_print(printer, " (%" PRIu64 " sample%s)\n", site->live_samples, site->live_samples == 1 ? "" : "s");

    uint64_t frames[GH_MAX_FRAMES];
    size_t depth = gh_snapshot_frames(snapshot, site->id, frames);
    /* The innermost frames, and as many of Python's, however far out they begin. */
    for (size_t i = 0, python_frames = 0; i < depth; i++) {
        python_frames += gh_frame_is_python(frames[i]);
        if (i >= SHOWN_FRAMES && (!gh_frame_is_python(frames[i]) || python_frames > SHOWN_FRAMES))
            continue;
        gh_print(printer, "    #%zu ", i);
        print_frame(printer, snapshot, frames[i]);
    }
}

void gh_print_top_sites(struct gh_printer *printer, const struct gh_snapshot *snapshot) {
    const struct gh_site *site = next_site(&snapshot->profile, NULL);
    if (site)
        gh_print(printer, "\nThe sites that hold most (`glassheap report %d` or addr2line names them):\n",
                 snapshot->pid);
    for (int shown = 0; site && shown < SHOWN_SITES; shown++) {
        print_site(printer, snapshot, site);
        site = next_site(&snapshot->profile, site);
    }
}
