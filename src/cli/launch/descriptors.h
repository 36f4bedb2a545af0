/* The descriptors that `run` was started with, which are the command's. Standard error is ours too. */
#ifndef GH_CLI_LAUNCH_DESCRIPTORS_H
#define GH_CLI_LAUNCH_DESCRIPTORS_H

#include "base/compiler.h"

/* Starts zeroed; free `items` at the end. */
struct gh_descriptors {
    int *items;
    size_t count, capacity;
    bool has_fcntl_lock; /* which belongs to our process, and which no child can have */
};

/* A closed standard one is filled until exec, so that none of our files takes its place. */
void gh_list_descriptors(struct gh_descriptors *list);
/* When the command closes a pipe, the other end must see that. */
void gh_let_go_of_descriptors(const struct gh_descriptors *list);

#endif
