/* Wrappers of the functions that read and write files and sockets. Each records the bytes that it moved. */
#include "wrap.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

/* recv with MSG_TRUNC gives more than the buffer holds. */
#define MOVED(limit) (result <= 0 ? 0 : (size_t)result < (limit) ? (size_t)result : (limit))

static inline __attribute__((always_inline)) void touch_pieces(const struct iovec *pieces, size_t count,
                                                               ssize_t moved, int is_write) {
    size_t left_bytes = moved > 0 ? (size_t)moved : 0;
    for (size_t i = 0; i < count && left_bytes > 0; i++) {
        size_t bytes = pieces[i].iov_len < left_bytes ? pieces[i].iov_len : left_bytes;
        gh_touch(pieces[i].iov_base, bytes, is_write);
        left_bytes -= bytes;
    }
}

/* What a request moves in one direction. Most old ones do not say, and some that give a size take a number in
 * place of the pointer. */
static inline size_t ioctl_bytes(uint32_t request, const void *argument, unsigned direction) {
    enum { LOWEST_ADDRESS = 1 << 16 };
    if ((uintptr_t)argument < LOWEST_ADDRESS ||
        (uintptr_t)argument > GH_SHADOW_ENTRIES(0) - _IOC_SIZE(request) - sizeof(struct winsize))
        return 0;
    if (request == (direction == _IOC_READ ? TIOCGWINSZ : TIOCSWINSZ))
        return sizeof(struct winsize);
    return _IOC_DIR(request) & direction ? _IOC_SIZE(request) : 0;
}

// clang-format off
WRAP_POSIX(ssize_t, read, (int fd, void *to, size_t n), (fd, to, n), WRITES(to, MOVED(n)))
WRAP_POSIX(ssize_t, pread, (int fd, void *to, size_t n, off_t at), (fd, to, n, at), WRITES(to, MOVED(n)))
WRAP_POSIX(ssize_t, pread64, (int fd, void *to, size_t n, off_t at), (fd, to, n, at), WRITES(to, MOVED(n)))
WRAP_POSIX(ssize_t, write, (int fd, const void *from, size_t n), (fd, from, n), READS(from, MOVED(n)))
WRAP_POSIX(ssize_t, pwrite, (int fd, const void *from, size_t n, off_t at), (fd, from, n, at),
           READS(from, MOVED(n)))
WRAP_POSIX(ssize_t, pwrite64, (int fd, const void *from, size_t n, off_t at), (fd, from, n, at),
           READS(from, MOVED(n)))
WRAP_POSIX(ssize_t, readv, (int fd, const struct iovec *to, int n), (fd, to, n),
           touch_pieces(to, (size_t)n, result, 1))
WRAP_POSIX(ssize_t, preadv, (int fd, const struct iovec *to, int n, off_t at), (fd, to, n, at),
           touch_pieces(to, (size_t)n, result, 1))
WRAP_POSIX(ssize_t, preadv64, (int fd, const struct iovec *to, int n, off_t at), (fd, to, n, at),
           touch_pieces(to, (size_t)n, result, 1))
WRAP_POSIX(ssize_t, writev, (int fd, const struct iovec *from, int n), (fd, from, n),
           touch_pieces(from, (size_t)n, result, 0))
WRAP_POSIX(ssize_t, pwritev, (int fd, const struct iovec *from, int n, off_t at), (fd, from, n, at),
           touch_pieces(from, (size_t)n, result, 0))
WRAP_POSIX(ssize_t, pwritev64, (int fd, const struct iovec *from, int n, off_t at), (fd, from, n, at),
           touch_pieces(from, (size_t)n, result, 0))
WRAP_POSIX(ssize_t, recv, (int fd, void *to, size_t n, int flags), (fd, to, n, flags), WRITES(to, MOVED(n)))
WRAP_POSIX(ssize_t, recvfrom, (int fd, void *to, size_t n, int flags, void *peer, socklen_t *peer_n),
           (fd, to, n, flags, peer, peer_n), WRITES(to, MOVED(n)))
WRAP_POSIX(ssize_t, recvmsg, (int fd, struct msghdr *to, int flags), (fd, to, flags),
           if (result > 0) touch_pieces(to->msg_iov, to->msg_iovlen, result, 1))
WRAP_POSIX(ssize_t, send, (int fd, const void *from, size_t n, int flags), (fd, from, n, flags),
           READS(from, MOVED(n)))
WRAP_POSIX(ssize_t, sendto, (int fd, const void *from, size_t n, int flags, const void *peer, socklen_t peer_n),
           (fd, from, n, flags, peer, peer_n), READS(from, MOVED(n)))
WRAP_POSIX(ssize_t, sendmsg, (int fd, const struct msghdr *from, int flags), (fd, from, flags),
           if (result > 0) touch_pieces(from->msg_iov, from->msg_iovlen, result, 0))
WRAP_POSIX(int, setsockopt, (int fd, int level, int name, const void *from, socklen_t n), (fd, level, name, from, n),
           if (result == 0 && from) READS(from, n))
WRAP_POSIX(int, getsockopt, (int fd, int level, int name, void *to, socklen_t *n), (fd, level, name, to, n),
           if (result == 0 && to && n) WRITES(to, *n))
WRAP_POSIX(int, ioctl, (int fd, unsigned long request, void *argument), (fd, request, argument),
           READS(argument, result < 0 ? 0 : ioctl_bytes((uint32_t)request, argument, _IOC_WRITE));
           WRITES(argument, result < 0 ? 0 : ioctl_bytes((uint32_t)request, argument, _IOC_READ)))
WRAP_POSIX(ssize_t, getrandom, (void *to, size_t n, unsigned flags), (to, n, flags), WRITES(to, MOVED(n)))

WRAP(size_t, fread, (void *to, size_t size, size_t n, FILE *file), (to, size, n, file), WRITES(to, result * size))
WRAP(size_t, fread_unlocked, (void *to, size_t size, size_t n, FILE *file), (to, size, n, file),
     WRITES(to, result * size))
WRAP(size_t, fwrite, (const void *from, size_t size, size_t n, FILE *file), (from, size, n, file),
     READS(from, result * size))
WRAP(size_t, fwrite_unlocked, (const void *from, size_t size, size_t n, FILE *file), (from, size, n, file),
     READS(from, result * size))
WRAP(char *, fgets, (char *to, int n, FILE *file), (to, n, file), if (result) WRITES(to, gh_text_bytes(to)))
WRAP(char *, fgets_unlocked, (char *to, int n, FILE *file), (to, n, file),
     if (result) WRITES(to, gh_text_bytes(to)))
WRAP(int, fputs, (const char *from, FILE *file), (from, file), READS(from, gh_text_bytes(from)))
WRAP(int, fputs_unlocked, (const char *from, FILE *file), (from, file), READS(from, gh_text_bytes(from)))
WRAP(int, puts, (const char *from), (from), READS(from, gh_text_bytes(from)))
WRAP_POSIX(ssize_t, getline, (char **to, size_t *n, FILE *file), (to, n, file),
           if (result > 0) WRITES(*to, result + 1))
WRAP_POSIX(ssize_t, getdelim, (char **to, size_t *n, int end, FILE *file), (to, n, end, file),
           if (result > 0) WRITES(*to, result + 1))
WRAP(ssize_t, __getdelim, (char **to, size_t *n, int end, FILE *file), (to, n, end, file),
     if (result > 0) WRITES(*to, result + 1))
WRAP(int, vsnprintf, (char *to, size_t n, const char *format, va_list values), (to, n, format, values),
     WRITES(to, MOVED(n)))
WRAP(int, vsprintf, (char *to, const char *format, va_list values), (to, format, values),
     WRITES(to, MOVED(SIZE_MAX)))

/* Many programs close their standard streams in an exit handler, ahead of the report. */
WRAP_BEFORE(int, fclose, (FILE *file), (file), __glassheap_before_close(file))

/* What _FORTIFY_SOURCE turns them into. */
WRAP(ssize_t, __read_chk, (int fd, void *to, size_t n, size_t room), (fd, to, n, room), WRITES(to, MOVED(n)))
WRAP(ssize_t, __pread_chk, (int fd, void *to, size_t n, off_t at, size_t room), (fd, to, n, at, room),
     WRITES(to, MOVED(n)))
WRAP(ssize_t, __pread64_chk, (int fd, void *to, size_t n, off_t at, size_t room), (fd, to, n, at, room),
     WRITES(to, MOVED(n)))
WRAP(ssize_t, __recv_chk, (int fd, void *to, size_t n, size_t room, int flags), (fd, to, n, room, flags),
     WRITES(to, MOVED(n)))
WRAP(size_t, __fread_chk, (void *to, size_t room, size_t size, size_t n, FILE *file), (to, room, size, n, file),
     WRITES(to, result * size))
WRAP(char *, __fgets_chk, (char *to, size_t room, int n, FILE *file), (to, room, n, file),
     if (result) WRITES(to, gh_text_bytes(to)))
WRAP(int, __vsnprintf_chk, (char *to, size_t n, int level, size_t room, const char *format, va_list values),
     (to, n, level, room, format, values), WRITES(to, MOVED(n)))
WRAP(int, __vsprintf_chk, (char *to, int level, size_t room, const char *format, va_list values),
     (to, level, room, format, values), WRITES(to, MOVED(SIZE_MAX)))

/* A function with `...` cannot pass its arguments on, so its wrapper calls the one that takes a va_list. */
#define WRAP_FORMAT(type, name, parameters, call, limit) \
    WRAPPER type __wrap_##name parameters {              \
        va_list values;                                  \
        va_start(values, format);                        \
        type result = call;                              \
        va_end(values);                                  \
        WRITES(to, MOVED(limit));                        \
        return result;                                   \
    }
WRAP_FORMAT(int, snprintf, (char *to, size_t n, const char *format, ...), __real_vsnprintf(to, n, format, values), n)
WRAP_FORMAT(int, sprintf, (char *to, const char *format, ...), __real_vsprintf(to, format, values), SIZE_MAX)
WRAP_FORMAT(int, __snprintf_chk, (char *to, size_t n, int level, size_t room, const char *format, ...),
            __real___vsnprintf_chk(to, n, level, room, format, values), n)
WRAP_FORMAT(int, __sprintf_chk, (char *to, int level, size_t room, const char *format, ...),
            __real___vsprintf_chk(to, level, room, format, values), SIZE_MAX)
// clang-format on
