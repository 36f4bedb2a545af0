/* The functions, files and lines of Python's frames. Each text and each place is stored once, under
 * gh_profile_log_lock, and stays when its code object dies; layout.h has the format. */
#ifndef GH_PROFILE_PLACES_H
#define GH_PROFILE_PLACES_H

#include "base/print.h"
#include "profile/layout.h"

/* Of UTF-8, with the zero byte. A longer text is cut. */
enum { GH_PLACE_TEXT_BYTES = 1024 };

/* Code points of `width` bytes each, as Python keeps them. */
struct gh_wide_text {
    const void *points;
    uint32_t length, width;
};

/* Gives 0 if the place is new and there is no room. */
uint32_t gh_place_number(struct gh_wide_text function, struct gh_wide_text file, uint32_t line,
                         uint32_t unqualified_line);
void gh_place_print(struct gh_printer *printer, uint32_t number);

#endif
