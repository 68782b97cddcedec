/* Evaluates a compiled filter, in three-valued logic and with Artemis's typing rules. */
#include "message/filter_tree.h"

#include <math.h>

/* How much text one evaluation may build with +. */
#define JOINED_BYTES_MAX (1 * MIB)
#define TERM_WORK 8

struct evaluation {
    struct message *message;
    bool convert_text;
    bool failed; /* as where Java throws: the whole filter does not match */
    size_t joined_bytes;
    size_t work;
    struct arena scratch;
};

static const struct operand unknown = {.type = OPERAND_UNKNOWN};

static struct operand evaluate(struct evaluation *evaluation, const struct term *term);

static struct operand of_bool(bool truth)
{
    return (struct operand){.type = OPERAND_BOOL, .integer = truth};
}

static struct operand of_real(double real)
{
    return (struct operand){.type = OPERAND_REAL, .real = real};
}

static bool is_true(struct operand operand)
{
    return operand.type == OPERAND_BOOL && operand.integer != 0;
}

static bool is_number(struct operand operand)
{
    return operand.type >= OPERAND_INT && operand.type <= OPERAND_REAL;
}

static double real_of(struct operand number)
{
    return number.type == OPERAND_REAL ? number.real : (double)number.integer;
}

static struct operand give_up(struct evaluation *evaluation)
{
    evaluation->failed = true;
    return unknown;
}

/* Text as a value of the wanted kind, or else unchanged. */
static __attribute__((cold, noinline)) struct operand convert(struct operand text, enum operand_type wanted)
{
    char digits[64];
    char *end;
    int64_t integer;

    if (wanted == OPERAND_BOOL)
        return of_bool(str_is_nocase(text_of(text), "true"));
    if ((wanted == OPERAND_INT || wanted == OPERAND_LONG) && str_to_int(text_of(text), &integer))
        return (struct operand){.type = OPERAND_LONG, .integer = integer};
    if (wanted != OPERAND_REAL || text.length == 0 || text.length >= sizeof(digits))
        return text;
    memcpy(digits, text.start, text.length);
    digits[text.length] = '\0';
    double real = strtod(digits, &end);

    return end == digits + text.length ? of_real(real) : text;
}

/* False if the two have no order between them. */
static bool order_of(struct operand a, struct operand b, int *order_r)
{
    if (a.type == OPERAND_TEXT && b.type == OPERAND_TEXT) {
        size_t common = MIN(a.length, b.length);
        int order = common > 0 ? memcmp(a.start, b.start, common) : 0;

        *order_r = order != 0 ? order : (a.length > b.length) - (a.length < b.length);
        return true;
    }
    if (!(is_number(a) && is_number(b)) && !(a.type == OPERAND_BOOL && b.type == OPERAND_BOOL))
        return false;
    if (a.type != OPERAND_REAL && b.type != OPERAND_REAL) {
        *order_r = (a.integer > b.integer) - (a.integer < b.integer);
        return true;
    }
    *order_r = (real_of(a) > real_of(b)) - (real_of(a) < real_of(b));
    return !isnan(real_of(a)) && !isnan(real_of(b));
}

static struct operand compare(const struct evaluation *evaluation, enum term_kind kind, struct operand a,
                              struct operand b)
{
    int order;

    /* Artemis: two missing values are equal, and a present one differs from a missing one on its right. */
    if (kind == TERM_EQUAL && b.type == OPERAND_UNKNOWN)
        return of_bool(a.type == OPERAND_UNKNOWN);
    if (a.type == OPERAND_UNKNOWN || b.type == OPERAND_UNKNOWN)
        return unknown;
    if (evaluation->convert_text && a.type == OPERAND_TEXT)
        a = convert(a, b.type);
    else if (evaluation->convert_text && b.type == OPERAND_TEXT)
        b = convert(b, a.type);
    if (!order_of(a, b, &order))
        return of_bool(false);
    if (order == 0)
        return of_bool(kind != TERM_LESS && kind != TERM_GREATER);
    if (order < 0)
        return of_bool(kind == TERM_LESS || kind == TERM_LESS_EQUAL);
    return of_bool(kind == TERM_GREATER || kind == TERM_GREATER_EQUAL);
}

static struct operand join(struct evaluation *evaluation, struct str left, struct operand right)
{
    struct buf text = {0};

    evaluation->joined_bytes += left.len + (right.type == OPERAND_TEXT ? right.length : 0);
    if (evaluation->joined_bytes > JOINED_BYTES_MAX || right.type == OPERAND_OTHER)
        return give_up(evaluation);
    buf_put_str(&text, left);
    if (right.type == OPERAND_TEXT)
        buf_put_str(&text, text_of(right));
    else if (right.type == OPERAND_BOOL)
        buf_put_str(&text, right.integer != 0 ? STR("true") : STR("false"));
    else if (right.type == OPERAND_REAL)
        value_format(&text, &(struct value){.type = VALUE_DOUBLE, .real = right.real});
    else
        buf_put_decimal(&text, right.integer);
    struct operand joined = of_text(arena_str(&evaluation->scratch, buf_str(&text)));

    buf_free(&text);
    return joined;
}

static struct operand as_number(const struct evaluation *evaluation, struct operand operand)
{
    if (operand.type != OPERAND_TEXT || !evaluation->convert_text || operand.length == 0)
        return operand;
    return convert(operand, memchr(operand.start, '.', operand.length) != NULL ? OPERAND_REAL : OPERAND_LONG);
}

static struct operand wrap(enum operand_type type, uint64_t bits)
{
    return (struct operand){.type = type, .integer = type == OPERAND_INT ? (int32_t)bits : (int64_t)bits};
}

static struct operand calculate(struct evaluation *evaluation, enum term_kind kind, struct operand a,
                                struct operand b)
{
    if (a.type == OPERAND_UNKNOWN || b.type == OPERAND_UNKNOWN)
        return unknown;
    if (kind == TERM_ADD && a.type == OPERAND_TEXT)
        return join(evaluation, text_of(a), b);
    a = as_number(evaluation, a);
    b = as_number(evaluation, b);
    if (!is_number(a) || !is_number(b))
        return give_up(evaluation);
    if (kind == TERM_DIVIDE || kind == TERM_REMAINDER)
        return of_real(kind == TERM_DIVIDE ? real_of(a) / real_of(b) : fmod(real_of(a), real_of(b)));
    enum operand_type type = MAX(a.type, b.type);

    if (type == OPERAND_REAL && kind == TERM_MULTIPLY)
        return of_real(real_of(a) * real_of(b));
    if (type == OPERAND_REAL)
        return of_real(kind == TERM_ADD ? real_of(a) + real_of(b) : real_of(a) - real_of(b));
    uint64_t left = (uint64_t)a.integer;
    uint64_t right = (uint64_t)b.integer;

    if (kind == TERM_MULTIPLY)
        return wrap(type, left * right);
    return wrap(type, kind == TERM_ADD ? left + right : left - right);
}

static struct operand negate(struct operand number)
{
    if (number.type == OPERAND_REAL)
        return of_real(-number.real);
    return is_number(number) ? wrap(number.type, -(uint64_t)number.integer) : unknown;
}

/* `decisive` settles the chain: true for OR, false for AND. */
static struct operand evaluate_chain(struct evaluation *evaluation, const struct term *term, bool decisive)
{
    struct operand result = of_bool(!decisive);

    for (; term != NULL && !evaluation->failed; term = term->next) {
        struct operand operand = evaluate(evaluation, term);

        if (operand.type == OPERAND_UNKNOWN)
            result = unknown;
        else if (is_true(operand) == decisive)
            return of_bool(decisive);
    }
    return result;
}

static struct operand evaluate_between(struct evaluation *evaluation, const struct term *term,
                                       struct operand value)
{
    bool outside = term->kind == TERM_NOT_BETWEEN;
    const struct term *low = term->first->next;
    struct operand sides[] = {
        compare(evaluation, outside ? TERM_LESS : TERM_GREATER_EQUAL, value, evaluate(evaluation, low)),
        compare(evaluation, outside ? TERM_GREATER : TERM_LESS_EQUAL, value, evaluate(evaluation, low->next)),
    };

    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        if (sides[i].type == OPERAND_BOOL && is_true(sides[i]) == outside)
            return sides[i];
    }
    return sides[0].type == OPERAND_UNKNOWN ? unknown : sides[1];
}

static struct operand evaluate_operator(struct evaluation *evaluation, const struct term *term)
{
    struct operand first = evaluate(evaluation, term->first);

    switch (term->kind) {
    case TERM_NEGATE:
        return negate(first);
    case TERM_NOT:
        return first.type == OPERAND_UNKNOWN ? unknown : of_bool(!is_true(first));
    case TERM_IS_NULL:
        return of_bool(first.type == OPERAND_UNKNOWN);
    case TERM_IN:
        return first.type == OPERAND_TEXT ? of_bool(map_get(&term->set->members, text_of(first)) != NULL)
                                          : unknown;
    case TERM_LIKE:
        if (first.type == OPERAND_UNKNOWN)
            return unknown;
        return of_bool(first.type == OPERAND_TEXT &&
                       like_matches(term->pattern, text_of(first), &evaluation->work));
    case TERM_BETWEEN:
    case TERM_NOT_BETWEEN:
        return evaluate_between(evaluation, term, first);
    default:
        break;
    }
    struct operand second = evaluate(evaluation, term->first->next);

    return term->kind >= TERM_EQUAL ? compare(evaluation, term->kind, first, second)
                                    : calculate(evaluation, term->kind, first, second);
}

/* Finding a property reads the others' names, and whatever is done with text reads it once. */
static struct operand read_name(struct evaluation *evaluation, const struct term *term)
{
    struct message *message = evaluation->message;
    struct operand operand = filter_read_name(term, message, &evaluation->scratch);

    if (message->content != NULL)
        evaluation->work += message->content->properties.count * (1 + term->name.len / TERM_WORK);
    if (operand.type == OPERAND_TEXT)
        evaluation->work += operand.length;
    return operand;
}

static struct operand evaluate(struct evaluation *evaluation, const struct term *term)
{
    evaluation->work += TERM_WORK;
    if (evaluation->work > FILTER_WORK_MAX)
        return give_up(evaluation);
    switch (term->kind) {
    case TERM_CONSTANT:
        return term->constant;
    case TERM_NAME:
        return read_name(evaluation, term);
    case TERM_OR:
    case TERM_AND:
        return evaluate_chain(evaluation, term->first, term->kind == TERM_OR);
    default:
        return evaluate_operator(evaluation, term);
    }
}

bool filter_matches_counting(const struct filter *filter, struct message *message, size_t *work)
{
    if (filter == NULL)
        return true;
    struct evaluation evaluation = {.message = message, .convert_text = filter->convert_text};
    bool matches = is_true(evaluate(&evaluation, filter->root)) && !evaluation.failed;

    arena_free(&evaluation.scratch);
    *work += evaluation.work;
    return matches && evaluation.work <= FILTER_WORK_MAX;
}

bool filter_matches(const struct filter *filter, struct message *message)
{
    size_t work = 0;

    return filter_matches_counting(filter, message, &work);
}
