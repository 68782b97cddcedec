#include "server/upgrade.h"

#include "net/socket.h"
#include "server/protocols.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <strings.h>

#define KEY_LENGTH 24
#define KEY_SUFFIX "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

struct request {
    bool asks_upgrade;
    bool names_websocket;
    bool offers_protocols;
    struct str version;
    struct str key;
    struct str chosen_name;
};

enum detection upgrade_detect(struct str first_bytes)
{
    static const char *const methods[] = {"GET ", "HEAD ", "POST ", "PUT ", "OPTIONS "};
    enum detection verdict = DETECT_NO;

    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (str_starts(first_bytes, str_from(methods[i])))
            return DETECT_YES;
        if (str_starts(str_from(methods[i]), first_bytes))
            verdict = DETECT_MORE;
    }
    return verdict;
}

static struct str take_until(struct str *text, struct str separator)
{
    struct str item;

    str_cut(*text, separator, &item, text);
    return str_trim(item);
}

static bool list_has_token(struct str list, const char *token)
{
    while (list.len > 0) {
        if (str_is_nocase(take_until(&list, STR(",")), token))
            return true;
    }
    return false;
}

/* Only the origin's spelling counts, never the Host header or what the name resolves to: a page that has
 * pointed its own name at this machine stays foreign. */
static bool origin_is_local(struct str origin)
{
    struct str scheme = take_until(&origin, STR("://"));
    const char *colon = origin.len > 0 ? memrchr(origin.ptr, ':', origin.len) : NULL;
    int64_t port;

    if (colon != NULL && str_to_int(str_skip(origin, (size_t)(colon - origin.ptr) + 1), &port))
        origin.len = (size_t)(colon - origin.ptr);
    return (str_is(scheme, "http") || str_is(scheme, "https")) && host_is_loopback(origin);
}

static bool origin_is_listed(struct str origin, struct names listed)
{
    for (size_t i = 0; i < listed.count; i++) {
        if (origin.len > 0 && listed.items[i].len == origin.len &&
            strncasecmp(listed.items[i].ptr, origin.ptr, origin.len) == 0)
            return true;
    }
    return false;
}

static void request_choose_protocol(struct request *request, struct str offers, unsigned allowed,
                                    struct upgrade *upgrade)
{
    while (offers.len > 0 && upgrade->protocol == NULL) {
        struct str name = take_until(&offers, STR(","));
        const struct protocol *protocol = protocols_find_websocket(name);

        request->offers_protocols = true;
        if (protocol != NULL && (protocol->allowed_by & allowed) != 0) {
            upgrade->protocol = protocol;
            request->chosen_name = name;
        }
    }
}

static struct request request_parse(struct str lines, unsigned allowed, struct names allowed_origins,
                                    struct upgrade *upgrade)
{
    struct request request = {0};

    take_until(&lines, STR("\n"));
    while (lines.len > 0) {
        struct str value = take_until(&lines, STR("\n"));
        struct str name = take_until(&value, STR(":"));

        value = str_trim(value);
        if (str_is_nocase(name, "Connection"))
            request.asks_upgrade |= list_has_token(value, "upgrade");
        else if (str_is_nocase(name, "Upgrade"))
            request.names_websocket |= list_has_token(value, "websocket");
        else if (str_is_nocase(name, "Sec-WebSocket-Version"))
            request.version = value;
        else if (str_is_nocase(name, "Sec-WebSocket-Key"))
            request.key = value;
        else if (str_is_nocase(name, "Sec-WebSocket-Protocol"))
            request_choose_protocol(&request, value, allowed, upgrade);
        else if (str_is_nocase(name, "Origin"))
            upgrade->foreign |= !origin_is_local(value) && !origin_is_listed(value, allowed_origins);
    }
    return request;
}

static const char *refuse(struct buf *response, const char *status, const char *problem)
{
    buf_printf(response,
               "HTTP/1.1 %s\r\nSec-WebSocket-Version: 13\r\nConnection: close\r\n"
               "Content-Type: text/plain\r\nContent-Length: %zu\r\n\r\n%s\n",
               status, strlen(problem) + 1, problem);
    return problem;
}

static void accept_request(const struct request *request, struct buf *response)
{
    unsigned char challenge[KEY_LENGTH + sizeof(KEY_SUFFIX)];
    unsigned char digest[SHA_DIGEST_LENGTH];
    unsigned char proof[SHA_DIGEST_LENGTH * 2];

    memcpy(challenge, request->key.ptr, KEY_LENGTH);
    memcpy(challenge + KEY_LENGTH, KEY_SUFFIX, sizeof(KEY_SUFFIX));
    SHA1(challenge, sizeof(challenge) - 1, digest);
    EVP_EncodeBlock(proof, digest, sizeof(digest));
    buf_printf(response,
               "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               "Sec-WebSocket-Accept: %s\r\n",
               proof);
    if (request->chosen_name.len > 0)
        buf_printf(response, "Sec-WebSocket-Protocol: %.*s\r\n", STR_ARG(request->chosen_name));
    buf_put_str(response, STR("\r\n"));
}

const char *upgrade_answer(struct str text, unsigned allowed, struct names allowed_origins,
                           struct buf *response, struct upgrade *upgrade_r)
{
    *upgrade_r = (struct upgrade){0};
    if (text.len > UPGRADE_BYTES_MAX)
        return refuse(response, "431 Request Header Fields Too Large", "the HTTP request is over 16 KiB");
    struct request request = request_parse(text, allowed, allowed_origins, upgrade_r);

    if (!str_starts(text, STR("GET ")) || !request.asks_upgrade || !request.names_websocket)
        return refuse(response, "426 Upgrade Required",
                      "this is a messaging port, where HTTP serves only to open a WebSocket");
    if (!str_is(request.version, "13"))
        return refuse(response, "426 Upgrade Required", "only WebSocket version 13 is supported");
    if (request.key.len != KEY_LENGTH)
        return refuse(response, "400 Bad Request", "Sec-WebSocket-Key is missing or malformed");
    if (request.offers_protocols && upgrade_r->protocol == NULL)
        return refuse(response, "400 Bad Request", "this acceptor serves none of the offered subprotocols");
    accept_request(&request, response);
    return NULL;
}
