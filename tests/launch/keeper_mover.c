/* Moves its recorder's keeper to a word that nobody will wake. Ends with 3 if it has. */
#include "base/bell_words.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    static uint32_t elsewhere;
    const char *library = getenv("GLASSHEAP_RECORDER_LIBRARY"), *token = getenv("GLASSHEAP_RECORDER");
    int file = library != NULL ? open(library, O_RDONLY) : -1;
    if (file < 0 || token == NULL)
        return 1;
    const uint32_t *page = mmap(NULL, GH_BELL_PAGE_BYTES, PROT_READ, MAP_PRIVATE, file, 0);
    const uint32_t *post = gh_bell_channel(page, strtoull(token, NULL, 10)) + GH_BELL_POST;
    return syscall(SYS_futex, post, FUTEX_CMP_REQUEUE, 0, 1, &elsewhere, *post) == 1 ? 3 : 1;
}
