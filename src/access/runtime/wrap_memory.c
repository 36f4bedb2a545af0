/* Wrappers of the memory and string functions. Each records the bytes that the function had to look at. */
#include "wrap.h"

#define COPIES(to, from, bytes) READS(from, bytes), WRITES(to, bytes)
#define READS_BOTH(a, b, bytes)  \
    size_t both_bytes = (bytes); \
    READS(a, both_bytes), READS(b, both_bytes)
#define COPIES_TEXT(to, from)                  \
    size_t copied_bytes = gh_text_bytes(from); \
    COPIES(to, from, copied_bytes)
#define READS_TEXT(text) READS(text, gh_text_bytes(text))
/* Up to and with the byte that was found, or `bytes` if none was. */
#define SEARCHES(start, bytes) \
    READS(start, result ? (size_t)((const char *)result - (const char *)(start)) + 1 : (bytes))

static size_t text_bytes_within(const char *text, size_t limit) {
    size_t length = __real_strnlen(text, limit);
    return length < limit ? length + 1 : limit;
}

enum comparison { BYTES, TEXT, CASELESS_TEXT };

static inline __attribute__((always_inline)) size_t compared_bytes(const void *left, const void *right,
                                                                   size_t limit, enum comparison comparison) {
    const unsigned char *a = left, *b = right;
    for (size_t i = 0; i < limit; i++) {
        int is_letter = comparison == CASELESS_TEXT && (a[i] | 0x20) >= 'a' && (a[i] | 0x20) <= 'z';
        if ((a[i] ^ b[i]) & (is_letter ? ~0x20 : ~0) || (comparison != BYTES && a[i] == 0))
            return i + 1;
    }
    return limit;
}

// clang-format off
WRAP(void *, memcpy, (void *to, const void *from, size_t n), (to, from, n), COPIES(to, from, n))
WRAP(void *, memmove, (void *to, const void *from, size_t n), (to, from, n), COPIES(to, from, n))
WRAP(void *, mempcpy, (void *to, const void *from, size_t n), (to, from, n), COPIES(to, from, n))
WRAP(void *, memccpy, (void *to, const void *from, int c, size_t n), (to, from, c, n),
     COPIES(to, from, result ? (size_t)((char *)result - (char *)to) : n))
WRAP(void *, memset, (void *to, int c, size_t n), (to, c, n), WRITES(to, n))
WRAP_VOID(void, bzero, (void *to, size_t n), (to, n), WRITES(to, n))
WRAP_VOID(void, explicit_bzero, (void *to, size_t n), (to, n), WRITES(to, n))
WRAP_VOID(void, bcopy, (const void *from, void *to, size_t n), (from, to, n), COPIES(to, from, n))
WRAP(int, memcmp, (const void *a, const void *b, size_t n), (a, b, n),
     READS_BOTH(a, b, result ? compared_bytes(a, b, n, BYTES) : n))
WRAP_POSIX(int, bcmp, (const void *a, const void *b, size_t n), (a, b, n),
           READS_BOTH(a, b, result ? compared_bytes(a, b, n, BYTES) : n))
WRAP(void *, memchr, (const void *in, int c, size_t n), (in, c, n), SEARCHES(in, n))
WRAP_POSIX(void *, rawmemchr, (const void *in, int c), (in, c), SEARCHES(in, 0))
WRAP(char *, memrchr, (const char *in, int c, size_t n), (in, c, n),
     READS(result ? result : in, result ? (size_t)(in + n - result) : n))
WRAP(char *, memmem, (const char *in, size_t n, const char *part, size_t part_n), (in, n, part, part_n),
     READS(in, result ? (size_t)(result - in) + part_n : n), READS(part, part_n))

WRAP(size_t, strlen, (const char *text), (text), READS(text, result + 1))
WRAP(size_t, strnlen, (const char *text, size_t n), (text, n), READS(text, result < n ? result + 1 : n))
WRAP(char *, strcpy, (char *to, const char *from), (to, from), COPIES_TEXT(to, from))
WRAP_POSIX(char *, stpcpy, (char *to, const char *from), (to, from), COPIES_TEXT(to, from))
WRAP(char *, strncpy, (char *to, const char *from, size_t n), (to, from, n),
     READS(from, text_bytes_within(from, n)), WRITES(to, n))
WRAP_POSIX(char *, stpncpy, (char *to, const char *from, size_t n), (to, from, n),
           READS(from, text_bytes_within(from, n)), WRITES(to, n))
WRAP(char *, strcat, (char *to, const char *from), (to, from), READS_TEXT(from), WRITES(to, gh_text_bytes(to)))
WRAP(char *, strncat, (char *to, const char *from, size_t n), (to, from, n),
     READS(from, text_bytes_within(from, n)), WRITES(to, gh_text_bytes(to)))
WRAP(char *, strdup, (const char *from), (from), if (result) { COPIES_TEXT(result, from); })
WRAP(char *, strndup, (const char *from, size_t n), (from, n),
     if (result) READS(from, text_bytes_within(from, n)), WRITES(result, gh_text_bytes(result)))
WRAP(int, strcmp, (const char *a, const char *b), (a, b), READS_BOTH(a, b, compared_bytes(a, b, SIZE_MAX, TEXT)))
WRAP(int, strncmp, (const char *a, const char *b, size_t n), (a, b, n),
     READS_BOTH(a, b, compared_bytes(a, b, n, TEXT)))
WRAP(int, strcasecmp, (const char *a, const char *b), (a, b),
     READS_BOTH(a, b, compared_bytes(a, b, SIZE_MAX, CASELESS_TEXT)))
WRAP(int, strncasecmp, (const char *a, const char *b, size_t n), (a, b, n),
     READS_BOTH(a, b, compared_bytes(a, b, n, CASELESS_TEXT)))
WRAP(int, strcoll, (const char *a, const char *b), (a, b), READS_BOTH(a, b, compared_bytes(a, b, SIZE_MAX, TEXT)))
WRAP(char *, strchr, (const char *in, int c), (in, c), SEARCHES(in, gh_text_bytes(in)))
WRAP(char *, strchrnul, (const char *in, int c), (in, c), SEARCHES(in, 0))
WRAP(char *, strrchr, (const char *in, int c), (in, c), READS_TEXT(in))
WRAP(char *, strstr, (const char *in, const char *part), (in, part), READS_TEXT(part),
     READS(in, result ? (size_t)(result - in) + __real_strlen(part) : gh_text_bytes(in)))
WRAP(char *, strcasestr, (const char *in, const char *part), (in, part), READS_TEXT(part),
     READS(in, result ? (size_t)(result - in) + __real_strlen(part) : gh_text_bytes(in)))
WRAP(size_t, strspn, (const char *in, const char *set), (in, set), READS(in, result + 1), READS_TEXT(set))
WRAP(size_t, strcspn, (const char *in, const char *set), (in, set), READS(in, result + 1), READS_TEXT(set))
WRAP(char *, strpbrk, (const char *in, const char *set), (in, set), SEARCHES(in, gh_text_bytes(in)), READS_TEXT(set))

WRAP(size_t, wcslen, (const wchar_t *text), (text), READS(text, (result + 1) * sizeof *text))
WRAP(wchar_t *, wmemcpy, (wchar_t *to, const wchar_t *from, size_t n), (to, from, n),
     COPIES(to, from, n * sizeof *to))
WRAP(wchar_t *, wmemmove, (wchar_t *to, const wchar_t *from, size_t n), (to, from, n),
     COPIES(to, from, n * sizeof *to))
WRAP(wchar_t *, wmemset, (wchar_t *to, wchar_t c, size_t n), (to, c, n), WRITES(to, n * sizeof *to))

/* What _FORTIFY_SOURCE turns them into. */
WRAP(void *, __memcpy_chk, (void *to, const void *from, size_t n, size_t room), (to, from, n, room),
     COPIES(to, from, n))
WRAP(void *, __memmove_chk, (void *to, const void *from, size_t n, size_t room), (to, from, n, room),
     COPIES(to, from, n))
WRAP(void *, __mempcpy_chk, (void *to, const void *from, size_t n, size_t room), (to, from, n, room),
     COPIES(to, from, n))
WRAP(void *, __memset_chk, (void *to, int c, size_t n, size_t room), (to, c, n, room), WRITES(to, n))
WRAP_VOID(void, __explicit_bzero_chk, (void *to, size_t n, size_t room), (to, n, room), WRITES(to, n))
WRAP(char *, __strcpy_chk, (char *to, const char *from, size_t room), (to, from, room), COPIES_TEXT(to, from))
WRAP(char *, __stpcpy_chk, (char *to, const char *from, size_t room), (to, from, room), COPIES_TEXT(to, from))
WRAP(char *, __strncpy_chk, (char *to, const char *from, size_t n, size_t room), (to, from, n, room),
     READS(from, text_bytes_within(from, n)), WRITES(to, n))
WRAP(char *, __strcat_chk, (char *to, const char *from, size_t room), (to, from, room), READS_TEXT(from),
     WRITES(to, gh_text_bytes(to)))
WRAP(char *, __strncat_chk, (char *to, const char *from, size_t n, size_t room), (to, from, n, room),
     READS(from, text_bytes_within(from, n)), WRITES(to, gh_text_bytes(to)))
// clang-format on

/* clang turns the copies and fills that it generates into these. */
WRAPPER void *__asan_memcpy(void *to, const void *from, size_t bytes) {
    COPIES(to, from, bytes);
    return to == from ? to : __real_memcpy(to, from, bytes);
}

WRAPPER void *__asan_memmove(void *to, const void *from, size_t bytes) {
    COPIES(to, from, bytes);
    return __real_memmove(to, from, bytes);
}

WRAPPER void *__asan_memset(void *to, int value, size_t bytes) {
    WRITES(to, bytes);
    return __real_memset(to, value, bytes);
}
