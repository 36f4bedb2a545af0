/* `glassheap serve`: one thread that waits for requests and reads the processes when one comes. */
#include "cli/commands/reader_flags.h"
#include "cli/outputs/serve/connections.h"
#include "cli/outputs/serve/listen.h"
#include "cli/outputs/serve/routes.h"
#include "cli/symbols/debuginfod.h"

#include <signal.h>

enum { REQUEST_BYTES = 16384 };

struct service {
    struct gh_routes routes;
    struct gh_connections connections;
};

static const char *listen_text, *cgroup, *pidfile;
static uint64_t max_processes;
static volatile sig_atomic_t stopping;

static void stop(int signal_number) {
    (void)signal_number;
    stopping = true;
}

/* Answers at the first call, which has just the headers. The library then closes the connection, so a scraper
 * holds none between scrapes. */
static enum MHD_Result
on_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
           const char *version, const char *body,
           size_t *body_bytes, // NOLINT(readability-non-const-parameter): the library's type
           void **request) {
    (void)version, (void)body, (void)body_bytes, (void)request;
    struct service *service = context;
    gh_connections_note_answer(&service->connections, connection);
    return gh_routes_answer(&service->routes, connection, method, path);
}

static void announce(const struct gh_listen_address *address) {
    bool is_ipv6 = strchr(address->host, ':') != NULL;
    gh_say("serving http://%s%s%s:%s/metrics and /debug/pprof/heap", is_ipv6 ? "[" : "", address->host,
           is_ipv6 ? "]" : "", address->port);
    if (strncmp(address->host, "127.", strlen("127.")) != 0 && strcmp(address->host, "::1") != 0)
        gh_say("whoever can reach this address can read the programs' function names and source paths");
}

static bool is_member(const void *fleet, pid_t pid) {
    return gh_fleet_find(fleet, pid) != NULL;
}

static int serve(struct gh_fleet *fleet, struct gh_listen_address *address) {
    if (!gh_http_load())
        return GH_EXIT_FAILURE;
    int listener = gh_listen(address);
    if (listener < 0)
        return GH_EXIT_FAILURE;
    struct service service = {.routes.fleet = fleet};
    struct MHD_Daemon *server = gh_http.start_daemon(
        MHD_USE_EPOLL, 0, NULL, NULL, on_request, &service, MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)GH_MOST_CONNECTIONS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)REQUEST_BYTES, MHD_OPTION_NOTIFY_CONNECTION, gh_connections_notify, &service.connections,
        MHD_OPTION_END);
    if (!server)
        return gh_fail("cannot start the HTTP server; check the limits on memory and open files");
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGINT, stop);
    (void)signal(SIGTERM, stop);
    announce(address);
    while (!stopping && gh_http.run_wait(server, GH_EXPIRY_CHECK_MS) == MHD_YES) {
        gh_connections_expire(&service.connections);
        gh_symbols_tidy(fleet->symbols);
        gh_symbols_forget(fleet->symbols, is_member, fleet);
    }
    gh_http.stop_daemon(server);
    gh_routes_close(&service.routes);
    return stopping ? GH_EXIT_OK : gh_fail("the HTTP server can no longer wait for requests; start it again");
}

static int run(int operand_count, char **operands) {
    struct gh_listen_address address;
    const char *problem = gh_parse_listen_address(listen_text, &address);
    if (problem)
        return gh_fail_usage(&gh_serve_command, "cannot listen on '%s': %s", listen_text, problem);
    if ((uint64_t)operand_count > max_processes)
        return gh_fail_usage(&gh_serve_command, "%d processes are more than --max-processes allows; raise it",
                             operand_count);
    if ((operand_count > 0) + (cgroup != NULL) + (pidfile != NULL) != 1)
        return gh_fail_usage(&gh_serve_command,
                             operand_count == 0 && !cgroup && !pidfile
                                 ? "missing a process id, --cgroup or --pidfile"
                                 : "choose only one of process ids, --cgroup and --pidfile");
    if (!gh_check_proc())
        return GH_EXIT_FAILURE;
    gh_debuginfod_allow(false);
    struct gh_fleet fleet = {.limit = max_processes, .symbols = gh_symbols_open_lasting()};
    bool readable = (!cgroup || gh_fleet_follow_cgroup(&fleet, cgroup)) &&
                    (!pidfile || gh_fleet_follow_pidfile(&fleet, pidfile));
    for (int i = 0; i < operand_count && readable; i++) {
        pid_t pid = 0;
        readable = gh_pid_operand(operands[i], &pid) && gh_fleet_add(&fleet, pid);
    }
    int status = readable ? serve(&fleet, &address) : GH_EXIT_FAILURE;
    gh_fleet_close(&fleet);
    return status;
}

static const struct gh_flag flags[] = {
    {.name = "listen",
     .kind = GH_FLAG_TEXT,
     .value = (void *)&listen_text,
     .value_name = "ADDRESS",
     .default_text = "127.0.0.1:9917",
     .help = "HOST:PORT, or a port on loopback; 0.0.0.0:PORT is every interface, and port 0 a free one"},
    {.name = "cgroup",
     .kind = GH_FLAG_PATH,
     .value = (void *)&cgroup,
     .value_name = "PATH",
     .help = "serve whatever runs in this control group, across restarts"},
    {.name = "pidfile",
     .kind = GH_FLAG_PATH,
     .value = (void *)&pidfile,
     .value_name = "FILE",
     .help = "serve the process that this file names, across restarts"},
    {.name = "max-processes",
     .kind = GH_FLAG_COUNT,
     .value = &max_processes,
     .value_name = "N",
     .default_text = "64",
     .minimum = 1,
     .maximum = 4096,
     .help = "how many processes to serve, descendants included"},
    GH_HELPER_FLAG,
};

const struct gh_command gh_serve_command = {
    .name = "serve",
    .synopsis = "[PID]... [OPTION]...",
    .summary = "offer metrics and heap profiles to Prometheus and pprof",
    .description =
        "Serves /metrics and /debug/pprof/heap over HTTP for the processes and their descendants, until "
        "it gets SIGINT or SIGTERM. It reads them when a request comes, without stopping them, and "
        "requests that come close together share one reading.\n"
        "With --cgroup or --pidfile it follows a service across restarts, and its metrics are those of the "
        "whole service, with no series for each process.\n"
        "It only reads, and never serves the contents of a block. It has no authentication and no TLS, "
        "so it listens on loopback unless told otherwise.",
    .examples = "glassheap serve 4120\nglassheap serve 4120 4388 --listen 127.0.0.1:9000\nglassheap serve "
                "--cgroup /system.slice/postgresql.service",
    .flags = flags,
    .flag_count = GH_COUNT_OF(flags),
    .operand_kind = GH_OPERAND_PID,
    .operand_name = "a process id",
    .min_operands = 0,
    .max_operands = GH_ANY_NUMBER,
    .run = run,
};
