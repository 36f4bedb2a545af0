/* One span by itself: its making and unmaking, and its free pages. spans/shard.h says where it is. */
#ifndef GH_HEAP_SPANS_SPAN_H
#define GH_HEAP_SPANS_SPAN_H

#include "heap/layout.h"

/* A new span, on no list. `others` counts those that the class has in the shard. No shard may be locked. */
struct gh_unit *gh_span_create(unsigned size_class, unsigned shard, unsigned others,
                               struct gh_random *random);
/* For one that has ended. No shard may be locked. True if it discarded the pages. */
bool gh_span_destroy(struct gh_unit *span, bool may_discard);
/* For one that is IN_SWEEP. Returns the pages that no slot in use touches, unless they are few and `all` is
 * false, and counts the attempt. False if it left some because they were few. */
bool gh_span_release_pages(struct gh_unit *span, bool all);

/* The rest need the lock of the span's shard. */

/* For a span whose count says that it is empty. A double free that went unnoticed counts twice, so only the
 * states decide; if they disagree, the count is put right. */
bool gh_span_end_if_empty(struct gh_unit *span);
/* Unmaps the pages after the last slot that is in use. Not under strict hardening, whose guard is there. */
void gh_span_cut(struct gh_unit *span);
/* For a span with released pages that is about to be refilled from. */
void gh_span_regain_pages(struct gh_unit *span, unsigned others);

#endif
