/* The words that a process has given to epoll, which may be its only pointers to its connections. */
#ifndef GH_CLI_PROBES_STILL_EPOLL_H
#define GH_CLI_PROBES_STILL_EPOLL_H

#include "inspect/source.h"

/* Starts zeroed. */
struct gh_epoll_words {
    uint64_t *words;
    int *instances; /* descriptors */
    size_t word_count, word_capacity, instance_count, instance_capacity;
    bool has_many_descriptors;
};

/* Before the stop, since a look at each of very many descriptors would lengthen it. */
void gh_epoll_find(struct gh_epoll_words *epoll, const struct gh_source *source);
/* During it. */
void gh_epoll_read(struct gh_epoll_words *epoll, const struct gh_source *source);
void gh_epoll_free(struct gh_epoll_words *epoll);

#endif
