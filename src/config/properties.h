/* Java's .properties format, read as UTF-8. */
#ifndef CONFIG_PROPERTIES_H
#define CONFIG_PROPERTIES_H

#include "base/str.h"

/* `key` and `value` are unescaped, and valid during the call. */
typedef void property_handler(void *context, struct str key, struct str value, int line);

void properties_parse(struct str text, property_handler *handle, void *context);

#endif
