#include "protocol/sasl.h"

bool sasl_offers(const struct connection *connection, struct str mechanism)
{
    struct str listed = props_text(connection_parameters(connection), STR("saslMechanisms"));
    bool allowed = listed.len == 0;

    for (struct str each; listed.len > 0 && !allowed;) {
        str_cut(listed, STR(","), &each, &listed);
        allowed = str_eq(each, mechanism);
    }
    return allowed && (!str_is(mechanism, "EXTERNAL") || connection_has_certificate(connection));
}

bool sasl_read_plain(struct str response, struct str *user_r, struct str *password_r)
{
    struct str acting_for;

    return str_cut(response, STR("\0"), &acting_for, &response) &&
           str_cut(response, STR("\0"), user_r, password_r);
}
