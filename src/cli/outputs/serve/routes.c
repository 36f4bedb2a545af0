#include "cli/outputs/serve/routes.h"

#include "cli/analysis/service.h"
#include "cli/common/memory.h"
#include "cli/common/message.h"
#include "cli/common/process.h"
#include "cli/outputs/export/export.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

/* The members that a request asks for, and that could be read. */
struct selection {
    const struct gh_fleet *fleet;
    const struct gh_view **views;
    size_t count;
    bool is_whole;
    const struct gh_view *sites; /* the sum of them, if it is whole and has any process */
};

struct route {
    const char *path;
    const char *content_type;
    /* Gives the HTTP status. */
    unsigned (*write)(struct gh_bytes *body, struct selection *selection);
    const char *summary;
};

static unsigned write_metrics(struct gh_bytes *body, struct selection *selection) {
    const struct gh_fleet *fleet = selection->fleet;
    /* Over restarts and new workers, a series for each pid would pile up in the store. */
    if (!selection->is_whole || (!fleet->cgroup && !fleet->pidfile))
        gh_encode_metrics(body, selection->views, selection->count);
    if (selection->is_whole)
        gh_encode_service_metrics(body, &fleet->sum, selection->sites);
    size_t read = 0;
    size_t unreadable = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        read += fleet->members[i].view != NULL;
        unreadable += !fleet->members[i].view && fleet->members[i].problem != GH_INSPECT_DEAD;
    }
    gh_bytes_print(body,
                   "# HELP glassheap_serve_processes Running processes: read, unreadable, or omitted for "
                   "--max-processes.\n"
                   "# TYPE glassheap_serve_processes gauge\n"
                   "glassheap_serve_processes{state=\"read\"} %zu\n"
                   "glassheap_serve_processes{state=\"unreadable\"} %zu\n"
                   "glassheap_serve_processes{state=\"omitted\"} %zu\n",
                   read, unreadable, fleet->omitted);
    return MHD_HTTP_OK;
}

static unsigned write_profile(struct gh_bytes *body, struct selection *selection,
                              enum gh_measure shown_first) {
    size_t profiled = 0;
    for (size_t i = 0; i < selection->count; i++)
        if (!gh_why_no_profile(selection->views[i]->snapshot))
            selection->views[profiled++] = selection->views[i];
    if (profiled > 0) {
        *body = gh_encode_pprof(selection->views, profiled, shown_first);
        return MHD_HTTP_OK;
    }
    const struct gh_snapshot *first = selection->count > 0 ? selection->views[0]->snapshot : NULL;
    if (first)
        gh_bytes_print(body, "no profile of process %d: %s\n", first->pid, gh_why_no_profile(first));
    else
        gh_bytes_print(body,
                       "no profile: the processes have ended or cannot be read; see serve's messages\n");
    return MHD_HTTP_SERVICE_UNAVAILABLE;
}

static unsigned write_heap(struct gh_bytes *body, struct selection *selection) {
    return write_profile(body, selection, GH_MEASURE_LIVE);
}

static unsigned write_allocs(struct gh_bytes *body, struct selection *selection) {
    return write_profile(body, selection, GH_MEASURE_ALLOCATED);
}

static unsigned write_index(struct gh_bytes *body, struct selection *selection);

static const struct route route_table[GH_ROUTE_COUNT] = {
    {"/", PLAIN_TEXT, write_index, "this list"},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", write_metrics, "for Prometheus"},
    {"/debug/pprof/heap", "application/octet-stream", write_heap, "for pprof"},
    {"/debug/pprof/allocs", "application/octet-stream", write_allocs,
     "the same, opening on all bytes ever allocated"},
};

static unsigned write_index(struct gh_bytes *body, struct selection *selection) {
    gh_bytes_print(body, "glassheap " GH_VERSION "\n\n");
    for (size_t i = 0; i < GH_ROUTE_COUNT; i++)
        gh_bytes_print(body, "%-21s %s\n", route_table[i].path, route_table[i].summary);
    gh_bytes_print(body, "\nAdd ?pid=N for just one of these processes:\n\n");
    for (size_t i = 0; i < selection->count; i++) {
        char *name = gh_safe_text(selection->views[i]->snapshot->name);
        gh_bytes_print(body, "%8d  %s\n", selection->views[i]->snapshot->pid, name);
        free(name);
    }
    return MHD_HTTP_OK;
}

/* Takes the body. */
static struct MHD_Response *new_response(struct gh_bytes body, unsigned status, const char *content_type) {
    struct MHD_Response *response =
        gh_http.create_response_from_buffer(body.length, body.data, MHD_RESPMEM_MUST_FREE);
    if (!response)
        xmalloc_failed(body.length);
    gh_http.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                                status == MHD_HTTP_OK ? content_type : PLAIN_TEXT);
    gh_http.add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status != MHD_HTTP_OK)
        gh_http.add_response_header(response, "X-Go-Pprof", "1"); /* or pprof does not show the text */
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        gh_http.add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return response;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *why) {
    struct gh_bytes body = {0};
    gh_bytes_print(&body, "%s\n", why);
    struct MHD_Response *response = new_response(body, status, PLAIN_TEXT);
    enum MHD_Result result = gh_http.queue_response(connection, status, response);
    gh_http.destroy_response(response);
    return result;
}

/* A `pid` of 0 is every process. */
static void renew_answer(struct gh_kept_answer *kept, const struct route *route, const struct gh_fleet *fleet,
                         pid_t pid) {
    struct selection selection = {.fleet = fleet,
                                  .views = (const struct gh_view **)xcalloc(fleet->count, sizeof(void *)),
                                  .is_whole = pid == 0};
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->members[i].view && (pid == 0 || fleet->members[i].pid == pid))
            selection.views[selection.count++] = fleet->members[i].view;
    struct gh_summed summed = {0};
    if (selection.is_whole && selection.count > 0) {
        summed = gh_sum_views(selection.views, selection.count);
        memcpy((void *)selection.views, (const void *)summed.views, summed.count * sizeof(void *));
        selection.sites = &summed.merged;
    }
    struct gh_bytes body = {0};
    unsigned status = route->write(&body, &selection);
    gh_summed_free(&summed);
    free((void *)selection.views);
    if (kept->response)
        gh_http.destroy_response(kept->response);
    *kept = (struct gh_kept_answer){new_response(body, status, route->content_type), status, fleet->readings,
                                    pid};
}

static const char *parameter(struct MHD_Connection *connection, const char *name) {
    return gh_http.lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static bool has_body(struct MHD_Connection *connection) {
    const char *length =
        gh_http.lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return (length && strcmp(length, "0") != 0) ||
           gh_http.lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_TRANSFER_ENCODING);
}

enum MHD_Result gh_routes_answer(struct gh_routes *routes, struct MHD_Connection *connection,
                                 const char *method, const char *path) {
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only; use GET");
    if (has_body(connection))
        return refuse(connection, MHD_HTTP_CONTENT_TOO_LARGE, "a request here has no body");
    size_t index = 0;
    while (index < GH_ROUTE_COUNT && strcmp(path, route_table[index].path) != 0)
        index++;
    if (index == GH_ROUTE_COUNT)
        return refuse(connection, MHD_HTTP_NOT_FOUND, "no such page; try /metrics or /debug/pprof/heap");
    /* Go answers that with a difference, and the caller would take our totals for one. */
    if (parameter(connection, "seconds"))
        return refuse(connection, MHD_HTTP_BAD_REQUEST,
                      "seconds= is not supported; fetch two profiles and compare them with pprof -base");
    pid_t pid = 0;
    if (parameter(connection, "pid") && gh_parse_pid(parameter(connection, "pid"), &pid))
        return refuse(connection, MHD_HTTP_BAD_REQUEST, "pid= takes a process id; / lists them");

    gh_fleet_refresh(routes->fleet);
    if (pid != 0 && !gh_fleet_find(routes->fleet, pid))
        return refuse(connection, MHD_HTTP_NOT_FOUND,
                      "that process is not served here, or has ended; / lists them");
    struct gh_kept_answer *kept = &routes->kept[index];
    if (kept->reading != routes->fleet->readings || kept->pid != pid)
        renew_answer(kept, &route_table[index], routes->fleet, pid);
    return gh_http.queue_response(connection, kept->status, kept->response);
}

void gh_routes_close(struct gh_routes *routes) {
    for (size_t i = 0; i < GH_ROUTE_COUNT; i++)
        if (routes->kept[i].response)
            gh_http.destroy_response(routes->kept[i].response);
}
