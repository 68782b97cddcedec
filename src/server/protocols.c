#include "server/protocols.h"

/* A row names a `const struct protocol`. The first to recognise a connection's bytes gets it. */
/* clang-format off */
#define PROTOCOLS(ROW) \
    /* native */ \
    ROW(native_protocol) \
    /* Core */ \
    ROW(core_protocol) \
    /* AMQP 0-9-1, ahead of the protocol that answers every other AMQP header */ \
    ROW(amqp091_protocol) \
    /* AMQP 1.0 */ \
    ROW(amqp_protocol) \
    /* STOMP */ \
    ROW(stomp_protocol) \
    /* OpenWire */ \
    ROW(openwire_protocol) \
    /* end of the rows */
/* clang-format on */

#define DECLARE(name) extern const struct protocol name;
#define LIST(name) &(name),

PROTOCOLS(DECLARE)

const struct protocol *const protocols[] = {PROTOCOLS(LIST) NULL};

void protocols_register_formats(void)
{
    for (const struct protocol *const *each = protocols; *each != NULL; each++) {
        if ((*each)->decode != NULL)
            message_register_format((*each)->format, (*each)->decode);
    }
}

enum detection protocols_detect(struct str first_bytes, const struct protocol **found_r)
{
    /* An earlier row that is still unsure makes the later ones wait, so that the verdict is the same wherever
     * the input is cut. */
    for (const struct protocol *const *each = protocols; *each != NULL; each++) {
        enum detection verdict = (*each)->detect(first_bytes);

        if (verdict != DETECT_NO) {
            *found_r = *each;
            return verdict;
        }
    }
    return DETECT_NO;
}

const struct protocol *protocols_find_websocket(struct str name)
{
    for (const struct protocol *const *each = protocols; *each != NULL; each++) {
        for (const char *const *known = (*each)->websocket_names; known != NULL && *known != NULL; known++) {
            if (str_is(name, *known))
                return *each;
        }
    }
    return NULL;
}
