#include "message/sieve.h"

#include "message/filter_tree.h"

#include <math.h>
#include <xxhash.h>

/* Numbers are the bits of a float, arranged so that they keep their order. The rest use the room of NaNs. */
#define PRINT_NO_VALUE 1U
#define PRINT_NUMBER_FIRST 0x007FFFFFU
#define PRINT_NUMBER_LAST 0xFF800000U
#define TEXT_PRINTS (UINT32_MAX - PRINT_NUMBER_LAST)
#define SIGN_BIT 0x80000000U

/* NaN for anything but a number or a truth value. */
static double number_of(struct operand operand)
{
    if (operand.type >= OPERAND_BOOL && operand.type <= OPERAND_LONG)
        return (double)operand.integer;
    return operand.type == OPERAND_REAL ? operand.real : NAN;
}

/* Whatever a selector calls equal has the same print, and a smaller number never has a greater one. */
static uint32_t print_of(const struct sieve_key *key, struct operand operand)
{
    /* Adding 0 turns -0 into 0. */
    float offset = (float)(number_of(operand) - key->origin) + 0.0F;
    uint32_t bits;

    if (operand.type == OPERAND_TEXT)
        return UINT32_MAX - (uint32_t)(XXH3_64bits(operand.text.ptr, operand.text.len) % TEXT_PRINTS);
    if (isnan(offset))
        return PRINT_NO_VALUE;
    memcpy(&bits, &offset, sizeof(bits));
    return bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
}

uint32_t sieve_print(const struct sieve_key *key, struct message *message)
{
    struct term term = {.kind = TERM_NAME, .name = key->name, .header = (enum filter_header)key->header};
    struct arena scratch = {0};
    uint32_t print = print_of(key, filter_read_name(&term, message, &scratch));

    arena_free(&scratch);
    return print;
}

/* A sieve that is full lets more pass. */
static void add_range(struct sieve *sieve, uint32_t low, uint32_t high)
{
    struct print_range *last = &sieve->ranges[SIEVE_RANGES_MAX - 1];

    if (low > high)
        return;
    if (sieve->count < SIEVE_RANGES_MAX)
        sieve->ranges[sieve->count++] = (struct print_range){low, high};
    else
        *last = (struct print_range){MIN(last->low, low), MAX(last->high, high)};
}

static void add_common(struct sieve *sieve, const struct sieve *a, const struct sieve *b)
{
    for (size_t i = 0; i < a->count; i++) {
        for (size_t j = 0; j < b->count; j++)
            add_range(sieve, MAX(a->ranges[i].low, b->ranges[j].low),
                      MIN(a->ranges[i].high, b->ranges[j].high));
    }
}

/* Unknown if the term is no constant. */
static struct operand constant_of(const struct term *term)
{
    if (term->kind == TERM_NEGATE && term->first->kind == TERM_CONSTANT &&
        term->first->constant.type != OPERAND_BOOL && number_of(term->first->constant) >= 0)
        return (struct operand){.type = OPERAND_REAL, .real = -number_of(term->first->constant)};
    return term->kind == TERM_CONSTANT ? term->constant : (struct operand){.type = OPERAND_UNKNOWN};
}

static bool is_key(const struct term *term, const struct sieve_key *key)
{
    return term->kind == TERM_NAME && term->header == key->header && str_eq(term->name, key->name);
}

/* The add_ functions from here on add the prints for which the term can be true, or return false. */
static bool add_comparison(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    bool key_first = is_key(term->first, key);
    uint32_t print = print_of(key, constant_of(key_first ? term->first->next : term->first));

    if (print == PRINT_NO_VALUE || !(key_first || is_key(term->first->next, key)))
        return false;
    if (term->kind == TERM_EQUAL)
        add_range(sieve, print, print);
    else if (key_first == (term->kind == TERM_LESS || term->kind == TERM_LESS_EQUAL))
        add_range(sieve, PRINT_NUMBER_FIRST, print);
    else
        add_range(sieve, print, PRINT_NUMBER_LAST);
    return true;
}

static bool add_between(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    struct operand low = constant_of(term->first->next);
    struct operand high = constant_of(term->first->next->next);

    if (!is_key(term->first, key) || isnan(number_of(low)) || isnan(number_of(high)))
        return false;
    add_range(sieve, print_of(key, low), print_of(key, high));
    return true;
}

static bool add_members(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    const struct map *members = &term->set->members;
    const struct str *member;

    if (!is_key(term->first, key) || map_count(members) > SIEVE_RANGES_MAX)
        return false;
    map_each (member, members) {
        uint32_t print = print_of(key, (struct operand){.type = OPERAND_TEXT, .text = *member});

        add_range(sieve, print, print);
    }
    return true;
}

static bool add_term(struct sieve *sieve, const struct term *term, const struct sieve_key *key);

static bool add_conjunction(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    static const struct sieve any = {1, {{0, UINT32_MAX}}};
    struct sieve common = any;
    bool confined = false;

    for (const struct term *part = term->first; part != NULL; part = part->next) {
        struct sieve before = common;
        struct sieve own = {0};

        if (!add_term(&own, part, key))
            continue;
        confined = true;
        common.count = 0;
        add_common(&common, &before, &own);
    }
    add_common(sieve, &common, &any);
    return confined;
}

static bool add_term(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    switch (term->kind) {
    case TERM_AND:
        return add_conjunction(sieve, term, key);
    case TERM_OR:
        for (const struct term *part = term->first; part != NULL; part = part->next) {
            if (!add_term(sieve, part, key))
                return false;
        }
        return true;
    case TERM_BETWEEN:
        return add_between(sieve, term, key);
    case TERM_IN:
        return add_members(sieve, term, key);
    default:
        return term->kind >= TERM_EQUAL && term->kind <= TERM_GREATER_EQUAL &&
               add_comparison(sieve, term, key);
    }
}

struct sieve *sieve_create(const struct filter *filter, const struct sieve_key *key)
{
    struct sieve sieve = {0};

    /* With conversion, '1' equals 1. */
    if (filter->convert_text || !add_term(&sieve, filter->root, key))
        return NULL;
    return memcpy(xmalloc(sizeof(sieve)), &sieve, sizeof(sieve));
}

/* Tries the name in the term's first comparison, with the number beside it as the origin. */
static bool choose_in(const struct term *term, struct sieve_key *key_r)
{
    const struct term *comparison = term;

    if (term->kind == TERM_AND) {
        for (const struct term *part = term->first; part != NULL; part = part->next) {
            if (choose_in(part, key_r))
                return true;
        }
        return false;
    }
    while (comparison->kind == TERM_AND || comparison->kind == TERM_OR)
        comparison = comparison->first;
    *key_r = (struct sieve_key){0};
    for (const struct term *side = comparison->first; side != NULL; side = side->next) {
        if (side->kind == TERM_NAME) {
            key_r->name = side->name;
            key_r->header = side->header;
        } else if (side == comparison->first || side == comparison->first->next) {
            key_r->origin = isfinite(number_of(constant_of(side))) ? number_of(constant_of(side)) : 0;
        }
    }
    return key_r->name.ptr != NULL && add_term(&(struct sieve){0}, term, key_r);
}

bool sieve_choose_key(const struct filter *filter, struct sieve_key *key_r)
{
    return !filter->convert_text && choose_in(filter->root, key_r);
}
