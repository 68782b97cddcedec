/* address::queue, which Artemis calls a fully qualified queue name. */
#ifndef MESSAGE_FULL_NAME_H
#define MESSAGE_FULL_NAME_H

#include "base/str.h"

#define FULL_NAME_SEPARATOR STR("::")

struct full_name {
    struct str address; /* all of a name that is not qualified */
    struct str queue;
    bool qualified; /* it has the separator, though either part may be empty */
};

static inline struct full_name full_name_cut(struct str name)
{
    struct full_name parts;

    parts.qualified = str_cut(name, FULL_NAME_SEPARATOR, &parts.address, &parts.queue);
    return parts;
}

#endif
