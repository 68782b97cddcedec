/* Values as JSON, for people and for protocols that carry only text. Each function gives a new reference, and
 * never NULL. */
#ifndef MESSAGE_JSON_H
#define MESSAGE_JSON_H

#include "message/value.h"

#include <jansson.h>

/* Bytes become Base64. UUIDs, characters, and numbers that Jansson cannot hold, become their text. */
json_t *value_to_json(const struct value *value);
json_t *props_to_json(struct props props);
/* Any bytes as a string: what is not UTF-8 is replaced. */
json_t *str_to_json(struct str text);
/* Appends the JSON text on one line. */
void buf_put_json(struct buf *buf, const json_t *json);

#endif
