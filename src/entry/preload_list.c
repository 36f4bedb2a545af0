#include "entry/preload_list.h"

size_t gh_match_start(const char *text, const char *start) {
    size_t length = 0;
    for (; start[length] != '\0'; length++)
        if (text[length] != start[length])
            return 0;
    return length;
}

bool gh_remove_from_preloads(char *list) {
    bool was_there = false;
    char *kept = list, *entry = list, *name = list;
    for (const char *at = list;; at++) {
        char next = *at;
        *kept++ = next;
        if (next == '/')
            name = kept;
        if (next != ':' && next != ' ' && next != '\0')
            continue;
        if (gh_match_start(name, "libglassheap")) {
            was_there = true;
            kept = entry;
        }
        if (next == '\0') {
            *(kept > list ? kept - 1 : kept) = '\0';
            return was_there;
        }
        entry = name = kept;
    }
}
