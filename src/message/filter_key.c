/* Prints: a few bits for one value of a message, by which most selectors can rule it out without reading it.
 */
#include "message/filter_tree.h"

#include <xxhash.h>

/* Whatever a selector calls equal has the same print. So numbers of every type count by their value as a
 * real. */
static uint16_t print_of(struct operand operand)
{
    double number = 0;

    if (operand.type >= OPERAND_BOOL && operand.type <= OPERAND_LONG)
        number = (double)operand.integer;
    else if (operand.type == OPERAND_REAL && operand.real != 0)
        number = operand.real;
    uint64_t hash = operand.type == OPERAND_TEXT
                        ? XXH3_64bits(operand.text.ptr, operand.text.len)
                        : XXH3_64bits_withSeed(&number, sizeof(number), operand.type == OPERAND_UNKNOWN);

    return (uint16_t)(hash % UINT16_MAX + 1);
}

static uint16_t key_of(const struct term *term, struct filter_key *key_r)
{
    uint16_t print = 0;

    if (term->kind == TERM_AND) {
        for (const struct term *part = term->first; part != NULL && print == 0; part = part->next)
            print = key_of(part, key_r);
    }
    if (term->kind != TERM_EQUAL)
        return print;
    const struct term *name = term->first->kind == TERM_NAME ? term->first : term->first->next;
    const struct term *constant = name == term->first ? name->next : term->first;

    if (name->kind != TERM_NAME || constant->kind != TERM_CONSTANT)
        return 0;
    *key_r = (struct filter_key){name->name, name->header};
    return print_of(constant->constant);
}

uint16_t filter_wanted_print(const struct filter *filter, struct filter_key *key_r)
{
    /* With conversion, '1' equals 1. */
    return filter != NULL && !filter->convert_text ? key_of(filter->root, key_r) : 0;
}

uint16_t filter_print(const struct filter_key *key, struct message *message)
{
    struct term term = {.kind = TERM_NAME, .name = key->name, .header = (enum filter_header)key->header};
    struct arena scratch = {0};
    uint16_t print = print_of(filter_read_name(&term, message, &scratch));

    arena_free(&scratch);
    return print;
}
