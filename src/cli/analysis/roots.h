/* The processes that a cgroup or a pid file names just now. Either may be gone for a while during a restart.
 */
#ifndef GH_CLI_ANALYSIS_ROOTS_H
#define GH_CLI_ANALYSIS_ROOTS_H

#include "cli/common/process.h"
#include "inspect/snapshot.h"

/* The folder, to free, for a path as systemd and /proc/PID/cgroup give it, or for the folder's own. NULL if
 * there is no such group just now. */
char *gh_cgroup_folder(const char *path);
struct gh_cgroup gh_read_cgroup(const char *folder);
/* Adds those of the group and of all groups below it. */
void gh_list_cgroup(const char *folder, struct gh_pid_list *list);

/* Says what is wrong and gives false if the file is there and holds no pid, or its folder is not. */
bool gh_check_pidfile(const char *path);
/* 0 if it names none, or one that started after the file was written and so only has the same number. */
pid_t gh_read_pidfile(const char *path);

#endif
