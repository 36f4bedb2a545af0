#include "cli/launch/systemd.h"

#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/process.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_TEXT_BYTES = 4096, MOST_DESCRIPTORS = 253, SEND_WAIT_SECONDS = 5, MOST_GENERATIONS = 1024 };

struct address {
    struct sockaddr_un name;
    socklen_t bytes;
};

struct gh_relay {
    struct address manager, own;
    int socket;
    pid_t main; /* the command, or whom it has named in its place */
    pid_t helper;
    int to_helper;
    pthread_t thread;
    bool has_thread;
};

struct notice {
    char text[MOST_TEXT_BYTES + 1];
    size_t text_bytes;
    int descriptors[MOST_DESCRIPTORS];
    size_t descriptor_count;
    struct ucred sender;
};

union control {
    struct cmsghdr aligned;
    char bytes[CMSG_SPACE(sizeof(struct ucred)) + CMSG_SPACE(MOST_DESCRIPTORS * sizeof(int))];
};

/* ---- Messages ---- */

/* False at the end. */
static bool receive(int socket, struct notice *notice) {
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){notice->text, MOST_TEXT_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t bytes = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (bytes < 0 || (bytes == 0 && message.msg_controllen == 0))
        return false;
    /* systemd ignores one that is too long. */
    notice->text_bytes = (message.msg_flags & MSG_TRUNC) == 0 ? (size_t)bytes : 0;
    notice->text[notice->text_bytes] = '\0';
    notice->descriptor_count = 0;
    notice->sender = (struct ucred){.uid = (uid_t)-1};
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&message); part != NULL; part = CMSG_NXTHDR(&message, part)) {
        if (part->cmsg_type == SCM_CREDENTIALS) {
            memcpy(&notice->sender, CMSG_DATA(part), sizeof notice->sender);
        } else if (part->cmsg_type == SCM_RIGHTS) {
            notice->descriptor_count = (part->cmsg_len - CMSG_LEN(0)) / sizeof(int);
            memcpy(notice->descriptors, CMSG_DATA(part), notice->descriptor_count * sizeof(int));
        }
    }
    return true;
}

/* `to` is NULL for a connected socket. Closes the notice's descriptors. */
static void pass_on(int socket, struct address *to, struct notice *notice) {
    union control control = {0};
    size_t descriptor_bytes = notice->descriptor_count * sizeof(int);
    control.aligned = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(descriptor_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes + CMSG_LEN(0), notice->descriptors, descriptor_bytes);
    struct msghdr message = {.msg_name = to != NULL ? &to->name : NULL,
                             .msg_namelen = to != NULL ? to->bytes : 0,
                             .msg_iov = &(struct iovec){notice->text, notice->text_bytes},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = descriptor_bytes != 0 ? CMSG_SPACE(descriptor_bytes) : 0};
    if (notice->text_bytes != 0)
        (void)TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    for (size_t i = 0; i < notice->descriptor_count; i++)
        close(notice->descriptors[i]);
}

/* systemd must go on watching us: it gets no exit status from a process that is not its child. Gives the
 * process that the notice named as the main one, or 0. */
static pid_t take_main_pid(struct notice *notice) {
    static const char label[] = "MAINPID=";
    pid_t named = 0;
    char *kept = notice->text;
    for (const char *line = notice->text; *line != '\0';) {
        const char *end = strchrnul(line, '\n');
        size_t bytes = (size_t)(end - line) + (*end == '\n');
        if (strncmp(line, label, strlen(label)) == 0)
            named = (pid_t)strtol(line + strlen(label), NULL, 10);
        else if (strncmp(line, "MAINPIDFD", strlen("MAINPIDFD")) != 0)
            kept = (char *)memmove(kept, line, bytes) + bytes;
        line += bytes;
    }
    notice->text_bytes = (size_t)(kept - notice->text);
    return named;
}

/* Anyone can send to our socket. Of a sender that has already ended, only its user is known. */
static bool is_of_the_service(const struct ucred *sender) {
    pid_t pid = sender->pid;
    for (int generation = 0; generation < MOST_GENERATIONS && pid > 0 && pid != getpid(); generation++) {
        struct gh_process_status status;
        if (!gh_process_status(pid, &status))
            return sender->uid == getuid();
        pid = status.parent;
    }
    return pid == getpid();
}

static void *relay_notices(void *argument) {
    struct gh_relay *relay = argument;
    for (struct notice notice; receive(relay->socket, &notice);) {
        bool is_from_main = notice.sender.pid == relay->main;
        pid_t named = take_main_pid(&notice);
        if (is_from_main) {
            relay->main = named > 0 && named != getpid() ? named : relay->main;
            pass_on(relay->socket, &relay->manager, &notice);
            continue;
        }
        if (!is_of_the_service(&notice.sender))
            notice.text_bytes = 0;
        pass_on(relay->to_helper, NULL, &notice);
    }
    return NULL;
}

/* ---- Setting up ---- */

static int open_socket(void) {
    int result = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    setsockopt(result, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = SEND_WAIT_SECONDS},
               sizeof(struct timeval));
    return result;
}

/* Open to all, as systemd's is: the command may change its user. */
static bool bind_in_folder(struct gh_relay *relay, const char *folders) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    uint64_t number = 0;
    if (folders == NULL || folders[0] != '/' || getentropy(&number, sizeof number) != 0 ||
        snprintf(name.sun_path, sizeof name.sun_path, "%.*s/glassheap-notify-%016" PRIx64,
                 (int)strcspn(folders, ":"), folders, number) >= (int)sizeof name.sun_path)
        return false;
    mode_t mask = umask(0);
    bool is_bound = bind(relay->socket, (struct sockaddr *)&name, sizeof name) == 0;
    umask(mask);
    if (is_bound)
        relay->own.name = name;
    return is_bound;
}

/* A path can be reached from another network namespace, and an abstract name from another root. So ours is of
 * the manager's kind, where it can be. */
static bool bind_like_manager(struct gh_relay *relay) {
    if (relay->manager.name.sun_path[0] == '/' &&
        (bind_in_folder(relay, getenv("RUNTIME_DIRECTORY")) || bind_in_folder(relay, getenv("TMPDIR")) ||
         bind_in_folder(relay, "/tmp")))
        return true;
    /* With no name, the kernel picks an abstract one. */
    struct sockaddr *own = (struct sockaddr *)&relay->own.name;
    return bind(relay->socket, own, sizeof(sa_family_t)) == 0 &&
           getsockname(relay->socket, own, &relay->own.bytes) == 0;
}

struct gh_relay *gh_relay_open(void) {
    const char *name = getenv("NOTIFY_SOCKET");
    struct address manager = {.name.sun_family = AF_UNIX};
    if (name == NULL || (name[0] != '/' && name[0] != '@') || strlen(name) >= sizeof manager.name.sun_path)
        return NULL;
    memcpy(manager.name.sun_path, name, strlen(name));
    manager.name.sun_path[0] = name[0] == '/' ? '/' : '\0';
    manager.bytes = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name));
    struct gh_relay *relay = xmalloc(sizeof *relay);
    *relay = (struct gh_relay){.manager = manager,
                               .own = {.name.sun_family = AF_UNIX, .bytes = sizeof(struct sockaddr_un)},
                               .socket = open_socket(),
                               .to_helper = -1};
    if (relay->socket >= 0 &&
        setsockopt(relay->socket, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
        bind_like_manager(relay))
        return relay;
    gh_say("cannot pass notifications on to systemd: %s; the service needs NotifyAccess=all",
           strerror(errno));
    gh_relay_close(relay);
    return NULL;
}

void gh_hand_over_service(const struct gh_relay *relay, pid_t run) {
    static const char *const variables[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};
    char *own_pid = xasprintf("%d", getpid());
    for (size_t i = 0; i < GH_COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        pid_t pid = 0;
        if (value != NULL && gh_parse_pid(value, &pid) == NULL && pid == run)
            setenv(variables[i], own_pid, 1);
    }
    free(own_pid);
    /* It names us too, and is optional. */
    unsetenv("LISTEN_PIDFDID");
    if (relay != NULL) {
        const char *path = relay->own.name.sun_path;
        char *name = xasprintf("%c%s", path[0] == '/' ? '/' : '@', path + 1);
        setenv("NOTIFY_SOCKET", name, 1);
        free(name);
    }
}

static _Noreturn void help_descendants(struct gh_relay *relay, int from_relay) {
    prctl(PR_SET_NAME, "gh-notify");
    dup2(from_relay, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    int socket = open_socket();
    for (struct notice notice; receive(STDIN_FILENO, &notice);)
        pass_on(socket, &relay->manager, &notice);
    _exit(0);
}

void gh_relay_start(struct gh_relay *relay, pid_t command) {
    if (relay == NULL)
        return;
    relay->main = command;
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) == 0) {
        /* As fork, but with no signal at its end, which hides it from wait and from the recorder. */
        relay->helper = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
        if (relay->helper == 0)
            help_descendants(relay, sockets[1]);
        close(sockets[1]);
        relay->to_helper = sockets[0];
    }
    relay->has_thread = pthread_create(&relay->thread, NULL, relay_notices, relay) == 0;
    if (relay->helper <= 0 || !relay->has_thread)
        gh_say("cannot pass notifications on to systemd; check the limits on processes and open files");
    if (!relay->has_thread)
        shutdown(relay->socket, SHUT_RD);
}

void gh_relay_close(struct gh_relay *relay) {
    if (relay == NULL)
        return;
    if (relay->has_thread && shutdown(relay->socket, SHUT_RD) == 0)
        pthread_join(relay->thread, NULL);
    if (relay->to_helper >= 0)
        close(relay->to_helper);
    if (relay->helper > 0)
        waitpid(relay->helper, NULL, (int)__WCLONE);
    if (relay->socket >= 0)
        close(relay->socket);
    if (relay->own.name.sun_path[0] == '/')
        unlink(relay->own.name.sun_path);
    free(relay);
}
