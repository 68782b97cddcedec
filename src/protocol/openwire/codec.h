/* OpenWire's messages: a head, a body and a tail. FORMAT_OPENWIRE is the command as the client sent it, from
 * its type on, except that a body is never compressed, and is absent where it is large. */
#ifndef PROTOCOL_OPENWIRE_CODEC_H
#define PROTOCOL_OPENWIRE_CODEC_H

#include "protocol/openwire/primitive.h"

#define OW_PROPERTY_DELAY "AMQ_SCHEDULED_DELAY"

struct ow_message {
    uint8_t type;
    struct ow_id producer;
    struct ow_destination destination;
    struct ow_transaction_id transaction;
    struct ow_message_id id;
    struct str group;
    int32_t group_sequence;
    struct str correlation_id;
    bool persistent;
    int64_t expires_ms;
    uint8_t priority;
    struct ow_destination reply_to;
    int64_t timestamp_ms;
    struct str jms_type;

    struct str body;

    struct str properties;
    const char *compressed; /* the flag's place */
    struct str user;
};

static inline bool ow_is_message(uint8_t type)
{
    return type >= OW_MESSAGE && type <= OW_TEXT_MESSAGE;
}

/* From the command's type up to its body. Clears the other fields. */
void ow_read_head(struct reader *reader, struct ow_message *message_r);
void ow_read_tail(struct reader *reader, struct ow_message *message);
bool ow_read_message(struct str encoded, struct ow_message *message_r);
/* Appends JMSMessageID. */
void ow_put_id_text(struct buf *out, const struct ow_message_id *id);
bool ow_decode(struct str encoded, struct arena *arena, struct content *content_r);

/* One delivery of a message, or one advisory. */
struct ow_dispatch {
    const struct ow_id *consumer;
    struct ow_destination destination;
    struct ow_message_id id; /* without its text */
    uint32_t count;
    bool first_of_group;
    int64_t wall_ms;
};

/* Appends the frame for a message of any format. For a large one, it appends only what precedes the body's
 * chunks, and leaves what follows them in `scratch`; `widener_r` then has `left` set if they are a text. */
void ow_put_dispatch(struct buf *out, const struct ow_dispatch *dispatch, struct message *message,
                     struct buf *scratch, struct ow_widener *widener_r);
/* The dispatch without a message, which ends a browse or a pull. */
void ow_put_nothing(struct buf *out, const struct ow_id *consumer);
void ow_put_advisory(struct buf *out, const struct ow_dispatch *dispatch, struct ow_destination subject,
                     bool exists);

#endif
