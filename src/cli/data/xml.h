/* The XML of `artemis data exp`: reading it as a stream, and the spelling of its values. */
#ifndef CLI_DATA_XML_H
#define CLI_DATA_XML_H

#include "base/error.h"
#include "message/value.h"

#define XML_NULL "_AMQ_NULL"
/* XML cannot hold most control characters, so they stand as the 32 noncharacters from here on. */
#define XML_CONTROLS 0xFDD0

/* Each returns false, with the error set, to stop the reading. */
struct xml_ops {
    /* The attributes are strings, and last for the call. */
    bool (*open)(void *context, struct str name, struct props attributes, struct error *error);
    bool (*close)(void *context, struct error *error);
    /* In pieces that are cut anywhere. */
    bool (*text)(void *context, struct str text, struct error *error);
};

/* An error names the file and the line. `*digest_r` is a hash of the file's bytes. */
bool xml_read(const char *path, const struct xml_ops *ops, void *context, uint64_t *digest_r,
              struct error *error);

/* Appends ` name="text"`. Returns false if Artemis will read another text. */
bool xml_put_attribute(struct buf *out, const char *name, struct str text);

/* A zeroed one is at the start. */
struct base64_decoder {
    uint32_t bits;
    unsigned count; /* characters of the current group */
    unsigned padding;
};

/* Takes both alphabets, white space, and padding after any group. The text is whole when `count` is 0. */
bool base64_decode(struct base64_decoder *decoder, struct buf *out, struct str text);
/* In the URL-safe alphabet, with padding. */
void base64_encode(struct buf *out, struct str bytes);

/* An empty `type` is a character, which Artemis has no name for. */
bool xml_parse_value(struct str type, struct str text, struct arena *arena, struct value *value_r,
                     struct error *error);
/* For the types that Core has. Appends the text, and returns the type's name. */
const char *xml_format_value(struct buf *out, const struct value *value);

/* The names of Core's message types. */
const char *xml_type_name(uint8_t type);
bool xml_parse_type(struct str name, uint8_t *type_r);

#endif
