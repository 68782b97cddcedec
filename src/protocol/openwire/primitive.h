/* Typed values, as properties, options, and the bodies of maps and streams hold them. */
#ifndef PROTOCOL_OPENWIRE_PRIMITIVE_H
#define PROTOCOL_OPENWIRE_PRIMITIVE_H

#include "protocol/openwire/wire.h"

/* Nested values count too. */
#define OW_PROPERTIES_MAX 65536
#define OW_BODY_VALUES_MAX (1024 * 1024)

/* Each reads all of `bytes`, which may be absent, and fails on more than `limit` values. */
bool ow_decode_map(struct str bytes, size_t limit, struct arena *arena, struct props *map_r);
bool ow_decode_stream(struct str bytes, size_t limit, struct arena *arena, struct values *items_r);

/* One entry of a map, whose count is the caller's to write. */
void ow_put_entry(struct buf *out, struct str name, const struct value *value);
void ow_put_map(struct buf *out, struct props map);
void ow_put_stream(struct buf *out, struct values items);

#endif
