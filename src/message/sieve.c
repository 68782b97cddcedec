#include "message/sieve.h"

#include "message/filter_tree.h"

#include <math.h>
#include <xxhash.h>

/* Every value has a rank of 64 bits. That of a number is its double, arranged so that numbers keep their
 * order. The others use the room of the NaNs. A print is the same with a float. */
#define RANK_NO_VALUE UINT64_C(1)
#define RANK_NUMBER_FIRST UINT64_C(0x000FFFFFFFFFFFFF)
#define RANK_NUMBER_LAST UINT64_C(0xFFF0000000000000)
#define RANK_SIGN (UINT64_C(1) << 63)
#define PRINT_NUMBER_LAST 0xFF800000U
#define PRINT_SIGN (1U << 31)
#define TEXT_RANKS (UINT32_MAX - PRINT_NUMBER_LAST)

/* NaN for anything but a number or a truth value. */
static double number_of(struct operand operand)
{
    if (operand.type >= OPERAND_BOOL && operand.type <= OPERAND_LONG)
        return (double)operand.integer;
    return operand.type == OPERAND_REAL ? operand.real : NAN;
}

/* Whatever a selector calls equal has the same rank. */
static uint64_t rank_of(struct operand operand)
{
    /* Adding 0 turns -0 into 0. */
    double number = number_of(operand) + 0.0;
    uint64_t bits;

    if (operand.type == OPERAND_TEXT)
        return RANK_NUMBER_LAST + 1 + XXH3_64bits(operand.start, operand.length) % TEXT_RANKS;
    if (isnan(number))
        return RANK_NO_VALUE;
    memcpy(&bits, &number, sizeof(bits));
    return bits & RANK_SIGN ? ~bits : bits | RANK_SIGN;
}

/* A lower rank never has a greater print. */
static uint32_t print_of(uint64_t rank, double origin)
{
    uint64_t wide = rank & RANK_SIGN ? rank ^ RANK_SIGN : ~rank;
    double number;
    uint32_t bits;

    if (rank < RANK_NUMBER_FIRST)
        return RANK_NO_VALUE;
    if (rank > RANK_NUMBER_LAST)
        return PRINT_NUMBER_LAST + (uint32_t)(rank - RANK_NUMBER_LAST);
    memcpy(&number, &wide, sizeof(number));
    float offset = (float)(isnan(origin) ? number : number - origin);

    memcpy(&bits, &offset, sizeof(bits));
    return bits & PRINT_SIGN ? ~bits : bits | PRINT_SIGN;
}

uint32_t sieve_print(const struct sieve_key *key, struct message *message, double *origin)
{
    struct term term = {.kind = TERM_NAME, .name = key->name, .header = (enum filter_header)key->header};
    struct arena scratch = {0};
    struct operand value = filter_read_name(&term, message, &scratch);

    if (isnan(*origin) && isfinite(number_of(value)))
        *origin = number_of(value);
    uint32_t print = print_of(rank_of(value), *origin);

    arena_free(&scratch);
    return print;
}

void sieve_fit(const struct sieve *sieve, double origin, struct sieve *fitted_r)
{
    fitted_r->count = sieve->count;
    for (size_t i = 0; i < sieve->count; i++) {
        fitted_r->ranges[i].low = print_of(sieve->ranges[i].low, origin);
        fitted_r->ranges[i].high = print_of(sieve->ranges[i].high, origin);
    }
}

/* A sieve that is full lets more pass. */
static void add_range(struct sieve *sieve, uint64_t low, uint64_t high)
{
    struct sieve_range *last = &sieve->ranges[SIEVE_RANGES_MAX - 1];

    if (low > high)
        return;
    if (sieve->count < SIEVE_RANGES_MAX)
        sieve->ranges[sieve->count++] = (struct sieve_range){low, high};
    else
        *last = (struct sieve_range){MIN(last->low, low), MAX(last->high, high)};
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

/* The add_ functions from here on add the ranks for which the term can be true, or return false. */
static bool add_comparison(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    bool key_first = is_key(term->first, key);
    uint64_t rank = rank_of(constant_of(key_first ? term->first->next : term->first));

    if (rank == RANK_NO_VALUE || !(key_first || is_key(term->first->next, key)))
        return false;
    if (term->kind == TERM_EQUAL)
        add_range(sieve, rank, rank);
    else if (key_first == (term->kind == TERM_LESS || term->kind == TERM_LESS_EQUAL))
        add_range(sieve, RANK_NUMBER_FIRST, rank);
    else
        add_range(sieve, rank, RANK_NUMBER_LAST);
    return true;
}

static bool add_between(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    struct operand low = constant_of(term->first->next);
    struct operand high = constant_of(term->first->next->next);

    if (!is_key(term->first, key) || isnan(number_of(low)) || isnan(number_of(high)))
        return false;
    add_range(sieve, rank_of(low), rank_of(high));
    return true;
}

static bool add_members(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    const struct map *members = &term->set->members;
    const struct str *member;

    if (!is_key(term->first, key) || map_count(members) > SIEVE_RANGES_MAX)
        return false;
    map_each (member, members) {
        uint64_t rank = rank_of(of_text(*member));

        add_range(sieve, rank, rank);
    }
    return true;
}

static bool add_term(struct sieve *sieve, const struct term *term, const struct sieve_key *key);

static bool add_conjunction(struct sieve *sieve, const struct term *term, const struct sieve_key *key)
{
    static const struct sieve any = {1, {{0, RANK_NUMBER_LAST + TEXT_RANKS}}};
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

/* Tries the name in the term's first comparison. */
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
    for (const struct term *side = comparison->first; side != NULL; side = side->next) {
        if (side->kind == TERM_NAME) {
            *key_r = (struct sieve_key){side->name, side->header};
            return add_term(&(struct sieve){0}, term, key_r);
        }
    }
    return false;
}

bool sieve_choose_key(const struct filter *filter, struct sieve_key *key_r)
{
    return !filter->convert_text && choose_in(filter->root, key_r);
}
