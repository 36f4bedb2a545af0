/* Binary search in an array of structs. */
#ifndef GH_BASE_SEARCH_H
#define GH_BASE_SEARCH_H

#include <stddef.h>

/* The number of items whose `member` is at most `key`. They are sorted by it. */
#define GH_RANK(items, count, member, key)              \
    __extension__({                                     \
        size_t low_ = 0;                                \
        for (size_t high_ = (count); low_ < high_;) {   \
            size_t middle_ = low_ + (high_ - low_) / 2; \
            if ((items)[middle_].member <= (key))       \
                low_ = middle_ + 1;                     \
            else                                        \
                high_ = middle_;                        \
        }                                               \
        low_;                                           \
    })

#endif
