/* From text to booleans, numbers, sizes and choices. */
#include "config/rule.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#define SHOWN(node) STR_ARG(str_shorten((node)->text, 80))

static bool parse_bool(const struct rule *rule, struct node *node, struct error *error)
{
    /* Artemis's schema allows these three too, and Artemis reads them all as false. */
    bool odd = node->text.len == 0 || str_is(node->text, "0") || str_is(node->text, "1");

    node->integer = str_is_nocase(node->text, "true");
    if (node->integer || str_is_nocase(node->text, "false") || (odd && !rule->strict))
        return true;
    return error_set(error, ERROR_INVALID, "\"%.*s\" is neither true nor false", SHOWN(node));
}

/* K, M and G are powers of 1024, with or without their "i" and "B". */
static bool parse_bytes(struct str text, int64_t *bytes_r)
{
    static const char units[] = "KMG";
    size_t digits = strspn(text.ptr, "0123456789");
    struct str unit = str_trim(str_skip(text, digits));
    const char *place = unit.len > 0 ? strchr(units, toupper((unsigned char)unit.ptr[0])) : NULL;
    struct str rest = str_skip(unit, 1);

    if (str_to_int(text, bytes_r))
        return true;
    if (!str_to_int(str_make(text.ptr, digits), bytes_r))
        return false;
    if (place == NULL)
        return str_is_nocase(unit, "B");
    if (rest.len > 0 && !str_is_nocase(rest, "B") && !str_is_nocase(rest, "i") && !str_is_nocase(rest, "iB"))
        return false;
    return !__builtin_mul_overflow(*bytes_r, INT64_C(1) << (10 * (place - units + 1)), bytes_r);
}

static bool parse_integer(const struct rule *rule, struct node *node, struct error *error)
{
    int64_t least = rule->bounded ? rule->least : INT64_MIN;
    int64_t most = rule->bounded ? rule->most : INT64_MAX;

    if (rule->kind == KIND_INT) {
        least = MAX(least, INT32_MIN);
        most = MIN(most, INT32_MAX);
    }
    if (rule->kind == KIND_BYTES && !parse_bytes(node->text, &node->integer))
        return error_set(error, ERROR_INVALID, "\"%.*s\" is not a size such as 1024, 64K, 10MB or 2GiB",
                         SHOWN(node));
    if (rule->kind != KIND_BYTES && !str_to_int(node->text, &node->integer))
        return error_set(error, ERROR_INVALID, "\"%.*s\" is not a whole number", SHOWN(node));
    if (node->integer < least)
        return error_set(error, ERROR_INVALID, "%.*s is below the least value, %" PRId64, SHOWN(node), least);
    if (node->integer > most)
        return error_set(error, ERROR_INVALID, "%.*s is above the greatest value, %" PRId64, SHOWN(node),
                         most);
    return true;
}

static bool parse_real(const struct rule *rule, struct node *node, struct error *error)
{
    char *end;

    node->real = strtod(node->text.ptr, &end);
    if (end == node->text.ptr || *end != '\0' || !isfinite(node->real))
        return error_set(error, ERROR_INVALID, "\"%.*s\" is not a number such as 1.5", SHOWN(node));
    if (rule->bounded && node->real < (double)rule->least)
        return error_set(error, ERROR_INVALID, "%.*s is below the least value, %" PRId64, SHOWN(node),
                         rule->least);
    if (rule->bounded && node->real > (double)rule->most)
        return error_set(error, ERROR_INVALID, "%.*s is above the greatest value, %" PRId64, SHOWN(node),
                         rule->most);
    return true;
}

static bool parse_choice(const struct rule *rule, struct node *node, struct error *error)
{
    struct buf names = {0};

    for (const struct choice *choice = rule->choices; choice->name != NULL; choice++) {
        if (str_is_nocase(node->text, choice->name)) {
            node->integer = choice->value;
            node->text = str_from(choice->name);
            return true;
        }
    }
    for (const struct choice *choice = rule->choices; choice->name != NULL; choice++)
        buf_printf(&names, "%s%s", names.len > 0 ? ", " : "", choice->name);
    error_set(error, ERROR_INVALID, "\"%.*s\" is none of %.*s", SHOWN(node), STR_ARG(buf_str(&names)));
    buf_free(&names);
    return false;
}

bool rule_parse(const struct rule *rule, struct node *node, struct error *error)
{
    switch (rule->kind) {
    case KIND_NAME:
        return node->text.len > 0 || error_set(error, ERROR_INVALID, "must not be empty");
    case KIND_CHARACTER:
        node->integer = (unsigned char)node->text.ptr[0];
        return (node->integer > ' ' && node->integer < 0x7F) ||
               error_set(error, ERROR_INVALID, "must be a visible ASCII character");
    case KIND_BOOL:
        return parse_bool(rule, node, error);
    case KIND_INT:
    case KIND_LONG:
    case KIND_BYTES:
        return parse_integer(rule, node, error);
    case KIND_REAL:
        return parse_real(rule, node, error);
    case KIND_CHOICE:
        return parse_choice(rule, node, error);
    default:
        return true;
    }
}
