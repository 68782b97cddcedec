/* Between the library's public types and the broker's own. Results point into their source and the arena. */
#ifndef CLIENT_CONVERT_H
#define CLIENT_CONVERT_H

#include "message/content.h"

#include <reprise/reprise.h>

static inline struct str str_of_bytes(struct rp_bytes bytes)
{
    return str_make(bytes.data, bytes.size);
}

/* False for what has no encoding: an unknown type, a UUID of another size, or nesting that is too deep. */
bool convert_value_in(const struct rp_value *value, struct arena *arena, struct value *value_r);
bool convert_map_in(struct rp_map map, struct arena *arena, struct props *props_r);
bool convert_content_in(const struct rp_message *message, struct arena *arena, struct content *content_r);

/* Fills the message's fields that the content has. A NUL must follow a plain body, which is not copied. */
void convert_content_out(const struct content *content, struct arena *arena, struct rp_message *message);
/* A C string, or NULL for empty text. */
const char *convert_text_out(struct str text, struct arena *arena);

#endif
