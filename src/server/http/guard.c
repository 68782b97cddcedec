/* Keeps the pages of other sites out. Their visitor's browser may reach this port, and may add a login of its
 * own accord, so neither check depends on security being on. */
#include "server/http/internal.h"

#include <arpa/inet.h>

static struct str without_port(struct str authority)
{
    struct str host;
    struct str rest;

    if (str_starts(authority, STR("[")))
        str_cut(str_skip(authority, 1), STR("]"), &host, &rest);
    else
        str_cut(authority, STR(":"), &host, &rest);
    return host;
}

static bool is_number(struct str host)
{
    struct str text = str_dup(host);
    struct in6_addr address;
    bool parsed = inet_pton(AF_INET, text.ptr, &address) == 1 || inet_pton(AF_INET6, text.ptr, &address) == 1;

    str_free(&text);
    return parsed;
}

static bool same_name(struct str a, struct str b)
{
    return a.len == b.len && strncasecmp(a.ptr, b.ptr, a.len) == 0;
}

/* DNS rebinding points a stranger's name at us, and the browser then sends that name. */
bool guard_host(struct request *request)
{
    const struct http_config *config = &broker_config(request->http->broker)->http;
    struct str host = without_port(request_header(request, "Host"));

    if (host.len == 0)
        return request_refuse(request, MHD_HTTP_BAD_REQUEST, "host", "the request has no Host");
    if (is_number(host) || str_is_nocase(host, "localhost") || str_is_nocase(host, config->host))
        return true;
    for (size_t i = 0; i < config->allowed_hosts.count; i++) {
        if (same_name(host, without_port(config->allowed_hosts.items[i])))
            return true;
    }
    return request_refuse(request, MHD_HTTP_FORBIDDEN, "host",
                          "'%.*s' is not a name of this broker; an <allowed-host> in <http> makes it one",
                          STR_ARG(str_shorten(host, HOST_NAME_SIZE)));
}

static bool is_own_origin(const struct request *request)
{
    struct str site = request_header(request, "Sec-Fetch-Site");
    struct str origin = request_header(request, "Origin");
    struct str scheme;
    struct str authority;

    /* The browser's own verdict also holds behind a proxy that changes Host. It gives none over plain HTTP,
     * except to loopback. */
    if (site.ptr != NULL)
        return str_is(site, "same-origin") || str_is(site, "none");
    return origin.ptr == NULL || (str_cut(origin, STR("://"), &scheme, &authority) &&
                                  same_name(authority, request_header(request, "Host")));
}

bool guard_origin(struct request *request)
{
    return is_own_origin(request) || request_refuse(request, MHD_HTTP_FORBIDDEN, "origin",
                                                    "pages of other origins may not use this port");
}
