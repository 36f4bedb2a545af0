/* Where the library's own tables are mapped. */
#include "base/sys.h"

static uintptr_t books_area, books_offset;
static size_t books_area_bytes;

void gh_place_books(uintptr_t address, size_t bytes) {
    books_area = address;
    GH_PUBLISH(books_area_bytes, bytes);
}

/* Addresses go round, past whatever books are still there. Wherever the kernel puts the last try will do. */
static char *reserve_books(size_t bytes) {
    enum { TRIES = 8 };
    size_t area_bytes = GH_ACQUIRE(books_area_bytes);
    for (size_t attempt = 0;; attempt++) {
        size_t step = attempt == 0 ? bytes : gh_align_up(bytes + area_bytes / 64, gh_page_bytes());
        uintptr_t hint = area_bytes ? books_area + (GH_ADD(books_offset, step) - bytes) % area_bytes : 0;
        char *mapping = gh_map((void *)hint, bytes, PROT_NONE, MAP_NORESERVE);
        if (!mapping || !hint || (uintptr_t)mapping == hint || attempt == TRIES)
            return mapping;
        gh_unmap(mapping, bytes);
    }
}

void *gh_map_books(size_t bytes) {
    size_t page_bytes = gh_page_bytes();
    bytes = gh_align_up(bytes, page_bytes);
    char *mapping = reserve_books(bytes + 2 * page_bytes);
    if (!mapping)
        return NULL;
    char *books = mapping + page_bytes;
    if (!gh_protect(books, bytes, PROT_READ | PROT_WRITE)) {
        gh_unmap_books(books, bytes);
        return NULL;
    }
    /* Tables are sparse, and 2 MiB is the smallest huge page. */
    if (bytes >= 2 * GH_MIB)
        gh_advise(books, bytes, MADV_NOHUGEPAGE);
    return books;
}

void gh_unmap_books(void *books, size_t bytes) {
    size_t page_bytes = gh_page_bytes();
    gh_unmap((char *)books - page_bytes, gh_align_up(bytes, page_bytes) + 2 * page_bytes);
}
