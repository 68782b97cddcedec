/* UUIDs as text. */
#ifndef BASE_UUID_H
#define BASE_UUID_H

#include "base/random.h"
#include "base/str.h"

#define UUID_SIZE 16
#define UUID_TEXT_SIZE 37 /* with the NUL */

struct str uuid_format(const void *bytes, char text_r[UUID_TEXT_SIZE]);
bool uuid_parse(struct str text, uint8_t bytes_r[UUID_SIZE]);
struct str uuid_generate(struct random *random, char text_r[UUID_TEXT_SIZE]);

#endif
