/* The descriptors that `run` was started with, which are the command's. Standard error is ours too. */
#ifndef GH_CLI_LAUNCH_DESCRIPTORS_H
#define GH_CLI_LAUNCH_DESCRIPTORS_H

#include <stddef.h>

/* Starts zeroed; free `items` at the end. */
struct gh_descriptors {
    int *items;
    size_t count, capacity;
};

/* A closed standard one is filled until exec, so that none of our files takes its place. */
void gh_list_descriptors(struct gh_descriptors *list);
/* When the command closes a pipe, the other end must see that. Files with an fcntl lock stay open: the lock
 * belongs to our process, and would end. */
void gh_let_go_of_descriptors(const struct gh_descriptors *list);

#endif
