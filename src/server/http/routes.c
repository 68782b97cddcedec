/* What each path serves, and to whom. */
#include "server/http/internal.h"

#define API_PREFIX "/api/"

enum access {
    ACCESS_PROBE, /* tells nothing, so a load balancer may ask under any name */
    ACCESS_PAGE,  /* the same for everyone; other sites may link to it */
    ACCESS_SITE,  /* not for pages of other sites */
    ACCESS_LOGIN, /* nor without a login */
};

struct route {
    const char *path;
    enum access access;
    bool get;
    bool post;
    void (*serve)(struct request *request);
};

/* The port opens once the journal is replayed and the acceptors are bound, so to answer is to be ready. */
static void serve_ok(struct request *request)
{
    buf_put_str(&request->output, STR("{\"status\":\"ok\"}\n"));
    request_answer(request, MHD_HTTP_OK, MEDIA_JSON);
}

static void serve_ready_for_producers(struct request *request)
{
    if (store_space(broker_store(request->http->broker)) == STORE_SPACE_OK)
        serve_ok(request);
    else
        request_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "full",
                       "the disk is too full for new messages");
}

static void serve_asset(struct request *request)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    size_t i = 0;

    while (strcmp(strrchr(request->asset->name, '.'), types[i][0]) != 0) {
        i++;
        ASSERT(i < COUNT_OF(types));
    }
    buf_put(&request->output, request->asset->bytes, request->asset->size);
    request_answer(request, MHD_HTTP_OK, types[i][1]);
}

static const struct route fixed_routes[] = {
    {"/health", ACCESS_PROBE, true, false, serve_ok},
    {"/ready", ACCESS_PROBE, true, false, serve_ok},
    {"/ready/producers", ACCESS_PROBE, true, false, serve_ready_for_producers},
    {"/openapi.json", ACCESS_PAGE, true, false, openapi_serve},
    {"/metrics", ACCESS_LOGIN, true, false, metrics_serve},
    {API_PREFIX "login", ACCESS_LOGIN, false, true, login_serve_token},
    {API_PREFIX "logout", ACCESS_SITE, false, true, login_serve_logout},
};
static const struct route asset_route = {NULL, ACCESS_PAGE, true, false, serve_asset};
static const struct route reading_route = {NULL, ACCESS_LOGIN, true, true, api_serve};
static const struct route changing_route = {NULL, ACCESS_LOGIN, false, true, api_serve};

static const struct route *route_of(struct request *request, struct str path)
{
    for (size_t i = 0; i < COUNT_OF(fixed_routes); i++) {
        if (str_is(path, fixed_routes[i].path))
            return &fixed_routes[i];
    }
    if (str_starts(path, STR(API_PREFIX)))
        request->operation = admin_operation_find(str_skip(path, strlen(API_PREFIX)));
    if (request->operation != NULL)
        return request->operation->changes ? &changing_route : &reading_route;
    struct str name = str_is(path, "/") ? STR("index.html") : str_skip(path, 1);

    for (request->asset = console_assets; request->asset->name != NULL; request->asset++) {
        if (str_is(name, request->asset->name))
            return &asset_route;
    }
    return NULL;
}

static bool check_method(struct request *request, struct str method)
{
    const struct route *route = request->route;
    /* libmicrohttpd would send the end of a stream even after HEAD, and so spoil the connection. */
    bool head = route->access != ACCESS_LOGIN && route->get;

    request->posted = str_is(method, "POST");
    if ((request->posted && route->post) || (str_is(method, "GET") && route->get) ||
        (str_is(method, "HEAD") && head))
        return true;
    if (route->post)
        request->allow = route->get ? "GET, POST" : "POST";
    else
        request->allow = head ? "GET, HEAD" : "GET";
    return request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "method", "this path takes only %s",
                          request->allow);
}

/* A page of another site cannot send this type without a permission that we never give. */
static bool check_media_type(struct request *request)
{
    struct str type;
    struct str parameters;

    str_cut(request_header(request, "Content-Type"), STR(";"), &type, &parameters);
    return str_is_nocase(str_trim(type), MEDIA_JSON) ||
           request_refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "media_type",
                          "a POST needs Content-Type: " MEDIA_JSON);
}

bool route_find(struct request *request, struct str method, struct str path)
{
    const struct route *route = request->route = route_of(request, path);

    if (route == NULL)
        return request_refuse(request, MHD_HTTP_NOT_FOUND, "no_path",
                              "there is no such path; /openapi.json lists them");
    return (route->access < ACCESS_PAGE || guard_host(request)) &&
           (route->access < ACCESS_SITE || guard_origin(request)) && check_method(request, method) &&
           (!request->posted || check_media_type(request));
}

static bool check_certificate(struct request *request)
{
    struct buf subject = {0};
    bool passes = !broker_config(request->http->broker)->http.tls.need_client_auth ||
                  certificates_client_subject(request->connection, &subject);

    buf_free(&subject);
    return passes || request_refuse(request, MHD_HTTP_FORBIDDEN, "certificate",
                                    "a trusted client certificate is needed");
}

void route_start(struct request *request)
{
    if (request->session == NULL && !check_certificate(request))
        return;
    if (request->route->access == ACCESS_LOGIN && request->session == NULL)
        login_start(request);
    else
        request->route->serve(request);
}
