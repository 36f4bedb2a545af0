#include "inspect/cgroup.h"

#include "base/print.h"
#include "inspect/process.h"

#include <string.h>

static const struct file_names {
    const char *limit, *current, *events;
    const char *anonymous, *files, *tmpfs; /* keys of memory.stat; files include tmpfs */
} file_names[] = {
    [1] = {"memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", "total_rss ",
           "total_cache ", "total_shmem "},
    [2] = {"memory.max", "memory.current", "memory.events", "anon ", "file ", "shmem "},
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
    /* Version 1 shows the root group for a thread that is ending, and the victim of a kill takes a while. */
    if (version == 1 && place->version != 0 && gh_process_is_ending(source, lines))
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

/* The folder of a group: the first `length` characters of the place's. */
struct group {
    const struct gh_cgroup_place *place;
    size_t length;
    const struct gh_source *source;
    struct gh_lines *lines;
};

static void open_file(const struct group *group, const char *file) {
    char path[GH_CGROUP_PATH_TEXT + 32];
    gh_format(path, sizeof path, "%.*s/%s", (int)group->length, group->place->folder, file);
    gh_lines_open(group->lines, group->source, path);
}

static void take_figure(char *line, const char *key, uint64_t *figure) {
    if (!gh_is_measured(*figure) && gh_take_prefix(&line, key) && *line >= '0' && *line <= '9')
        *figure = gh_take_number(&line, 10);
}

static uint64_t read_figure(const struct group *group, const char *file, const char *key) {
    uint64_t figure = GH_UNMEASURED;
    open_file(group, file);
    for (char *line; !gh_is_measured(figure) && (line = gh_lines_next(group->lines));)
        take_figure(line, key, &figure);
    gh_lines_close(group->lines);
    return figure;
}

/* The kernel's own share is the rest: only some versions list it. The counters lag a little behind the total,
 * so each is cut to what is left of that. */
static void split_charge(const struct group *group, struct gh_cgroup *cgroup) {
    const struct file_names *names = &file_names[group->place->version];
    uint64_t anonymous = GH_UNMEASURED, files = GH_UNMEASURED, tmpfs = GH_UNMEASURED;
    open_file(group, "memory.stat");
    for (char *line; (line = gh_lines_next(group->lines));) {
        take_figure(line, names->anonymous, &anonymous);
        take_figure(line, names->files, &files);
        take_figure(line, names->tmpfs, &tmpfs);
    }
    gh_lines_close(group->lines);
    if (!gh_is_measured(anonymous) || !gh_is_measured(files) || !gh_is_measured(tmpfs))
        return;
    cgroup->anonymous_bytes = GH_MIN(anonymous, cgroup->current_bytes);
    files = GH_MIN(files, cgroup->current_bytes - cgroup->anonymous_bytes);
    cgroup->tmpfs_bytes = GH_MIN(tmpfs, files);
    cgroup->page_cache_bytes = files - cgroup->tmpfs_bytes;
    cgroup->kernel_bytes = cgroup->current_bytes - cgroup->anonymous_bytes - files;
}

struct gh_cgroup gh_cgroup_read(const struct gh_cgroup_place *place, const struct gh_source *source,
                                struct gh_lines *lines) {
    struct gh_cgroup cgroup = GH_NO_CGROUP;
    if (place->version == 0)
        return cgroup;
    const struct file_names *names = &file_names[place->version];
    struct group group = {place, strlen(place->folder), source, lines}, chosen = group;
    uint64_t least_room_bytes = GH_UNMEASURED;
    for (; group.length >= place->mount_length; group.length--) {
        if (place->folder[group.length] != '/' && place->folder[group.length] != '\0')
            continue;
        uint64_t max_bytes = read_figure(&group, names->limit, "");
        uint64_t high_bytes = place->version == 2 ? read_figure(&group, "memory.high", "") : GH_UNMEASURED;
        uint64_t limit_bytes = GH_MIN(max_bytes, high_bytes);
        /* A group without the memory controller is charged to the nearest above it that has one. */
        bool is_own = !gh_is_measured(cgroup.current_bytes);
        if (!is_own && limit_bytes >= NO_LIMIT_BYTES)
            continue;
        uint64_t current_bytes = read_figure(&group, names->current, "");
        if (!gh_is_measured(current_bytes))
            continue;
        if (is_own)
            cgroup.oom_kills = read_figure(&group, names->events, "oom_kill ");
        uint64_t room_bytes = gh_minus_or_zero(limit_bytes, current_bytes);
        if (!is_own && room_bytes >= least_room_bytes)
            continue;
        chosen = group;
        least_room_bytes = room_bytes;
        cgroup.current_bytes = current_bytes;
        cgroup.limit_bytes = limit_bytes < NO_LIMIT_BYTES ? limit_bytes : GH_UNMEASURED;
        cgroup.throttles = high_bytes < max_bytes;
    }
    if (gh_is_measured(cgroup.current_bytes))
        split_charge(&chosen, &cgroup);
    return cgroup;
}
