#include "inspect/cgroup.h"

#include "base/print.h"

#include <string.h>

static const struct file_names {
    const char *limit, *current, *events;
} file_names[] = {
    [1] = {"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control"},
    [2] = {"memory.max", "memory.current", "memory.events"},
};

/* Version 1 writes "no limit" as the largest number of whole pages. */
#define NO_LIMIT_BYTES (UINT64_C(1) << 62)

/* "4:memory:/path" wins over "0::/path", since a controller belongs to one version. Gives that version. */
static int read_group(const struct gh_source *source, struct gh_lines *lines,
                      char group[GH_CGROUP_PATH_TEXT]) {
    int version = 0;
    gh_lines_open(lines, source, "cgroup");
    for (char *line; version != 1 && (line = gh_lines_next(lines));) {
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path)
            continue;
        *path++ = '\0';
        if (*controllers && !gh_list_has(controllers, ',', "memory"))
            continue;
        version = *controllers ? 1 : 2;
        if (gh_format(group, GH_CGROUP_PATH_TEXT, "%s", path) != strlen(path))
            group[0] = '\0';
    }
    gh_lines_close(lines);
    return version;
}

static bool place_under(struct gh_cgroup_place *place, int version, const struct gh_mount *mount) {
    bool is_of_version =
        version == 2 ? strcmp(mount->type, "cgroup2") == 0
                     : strcmp(mount->type, "cgroup") == 0 && gh_list_has(mount->options, ',', "memory");
    char *rest = place->group;
    if (!is_of_version || mount->point[0] != '/' ||
        (strcmp(mount->root, "/") != 0 && !gh_take_prefix(&rest, mount->root)))
        return false;
    if (strcmp(rest, "/") == 0)
        rest++;
    /* A group outside the reader's cgroup namespace starts with "/..". */
    if ((*rest && *rest != '/') || gh_list_has(rest, '/', ".."))
        return false;
    place->mount_length = strlen(mount->point);
    return gh_format(place->folder, sizeof place->folder, "%s%s", mount->point, rest) ==
           place->mount_length + strlen(rest);
}

void gh_cgroup_find(struct gh_cgroup_place *place, const struct gh_source *source, struct gh_lines *lines) {
    char group[GH_CGROUP_PATH_TEXT];
    int version = read_group(source, lines, group);
    if (version == 0 || strcmp(group, place->group) == 0)
        return;
    gh_format(place->group, sizeof place->group, "%s", group);
    place->version = 0;
    if (group[0] != '/')
        return;
    gh_lines_open(lines, source, "/proc/thread-self/mountinfo");
    for (char *line; place->version == 0 && (line = gh_lines_next(lines));) {
        struct gh_mount mount = gh_take_mount(line);
        if (place_under(place, version, &mount))
            place->version = version;
    }
    gh_lines_close(lines);
}

/* The number after `key` in a file of the folder that is the first `length` characters of the place's. */
static uint64_t read_figure(const struct gh_cgroup_place *place, size_t length, const char *file,
                            const char *key, const struct gh_source *source, struct gh_lines *lines) {
    char path[GH_CGROUP_PATH_TEXT + 32];
    gh_format(path, sizeof path, "%.*s/%s", (int)length, place->folder, file);
    uint64_t figure = GH_UNMEASURED;
    gh_lines_open(lines, source, path);
    for (char *line; !gh_is_measured(figure) && (line = gh_lines_next(lines));)
        if (gh_take_prefix(&line, key) && *line >= '0' && *line <= '9')
            figure = gh_take_number(&line, 10);
    gh_lines_close(lines);
    return figure;
}

struct gh_cgroup gh_cgroup_read(const struct gh_cgroup_place *place, const struct gh_source *source,
                                struct gh_lines *lines) {
    struct gh_cgroup cgroup = {GH_UNMEASURED, GH_UNMEASURED, GH_UNMEASURED};
    if (place->version == 0)
        return cgroup;
    const struct file_names *names = &file_names[place->version];
    for (size_t length = strlen(place->folder); length >= place->mount_length; length--) {
        if (place->folder[length] != '/' && place->folder[length] != '\0')
            continue;
        /* A group without the memory controller is charged to the nearest above it that has one. */
        if (!gh_is_measured(cgroup.current_bytes)) {
            cgroup.current_bytes = read_figure(place, length, names->current, "", source, lines);
            cgroup.oom_kills = read_figure(place, length, names->events, "oom_kill ", source, lines);
        }
        uint64_t limit_bytes = read_figure(place, length, names->limit, "", source, lines);
        if (limit_bytes < NO_LIMIT_BYTES)
            cgroup.limit_bytes = GH_MIN(cgroup.limit_bytes, limit_bytes);
    }
    return cgroup;
}
