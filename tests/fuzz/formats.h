/* Messages in every stored format, and the conversions between them. */
#ifndef FUZZ_FORMATS_H
#define FUZZ_FORMATS_H

#include "message/message.h"

#define SPECIMEN_COUNT 7

/* One for each kind of body, with every field and every type of property. */
struct content specimen_content(size_t index);
/* Appends the message as a client of that format would be sent it, in the form in which that is stored. */
void format_encode(struct buf *out, enum format format, struct message *message);
bool format_decode(enum format format, struct str encoded, struct arena *arena, struct content *content_r);
/* Converts the message, and a dead letter of it, to every format. What we write, we must be able to read. */
void formats_check(const struct headers *headers, enum format format, struct str encoded);

#endif
