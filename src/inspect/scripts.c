#include "inspect/scripts.h"

#include <string.h>

static const char *text_at(const struct gh_script_snapshot *scripts, size_t at) {
    bool ends = at < scripts->text_bytes && memchr(scripts->texts + at, '\0', scripts->text_bytes - at);
    return ends ? scripts->texts + at : NULL;
}

struct gh_script_frame gh_snapshot_script_frame(const struct gh_snapshot *snapshot, uint64_t frame) {
    const struct gh_script_snapshot *scripts = snapshot->profile.scripts;
    uint64_t number = gh_frame_address(frame);
    if (!scripts || number == 0 || number > scripts->place_count)
        return (struct gh_script_frame){0};
    const struct gh_script_place *place = &scripts->places[number - 1];
    struct gh_script_frame found = {text_at(scripts, place->function_at), text_at(scripts, place->file_at),
                                    place->line, place->unqualified_line};
    return found.function && found.file ? found : (struct gh_script_frame){0};
}
