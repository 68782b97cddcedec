#include "target.h"

struct str exact_copy(struct str bytes)
{
    char *copy = xmalloc(MAX(bytes.len, 1));

    if (bytes.len > 0)
        memcpy(copy, bytes.ptr, bytes.len);
    return str_make(copy, bytes.len);
}

struct str take_part(struct str *input, char separator)
{
    struct str part;

    str_cut(*input, str_make(&separator, 1), &part, input);
    return exact_copy(part);
}

void touch(struct str bytes)
{
    struct str copy = exact_copy(bytes);

    /* Or the compiler would drop the copying. */
    __asm__ volatile("" : : "r"(copy.ptr) : "memory");
    str_free(&copy);
}
