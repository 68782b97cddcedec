/* The SASL layer. The broker judges the credentials; a client certificate is among them whatever the
 * mechanism. */
#include "protocol/amqp/amqp.h"

#include "protocol/sasl.h"

enum mechanism {
    MECHANISM_EXTERNAL,
    MECHANISM_PLAIN,
    MECHANISM_ANONYMOUS,
    MECHANISM_COUNT
};

enum {
    SASL_OK,
    SASL_BAD_CREDENTIALS
};

static const struct str mechanism_names[] = {STR_INIT("EXTERNAL"), STR_INIT("PLAIN"), STR_INIT("ANONYMOUS")};

void amqp_sasl_start(struct amqp *amqp)
{
    /* A client with both a password and a certificate should get to show the password. */
    static const enum mechanism order[] = {MECHANISM_PLAIN, MECHANISM_EXTERNAL, MECHANISM_ANONYMOUS};
    struct str offered[MECHANISM_COUNT];
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        if (sasl_offers(amqp->connection, mechanism_names[order[i]])) {
            amqp->mechanisms |= 1U << order[i];
            offered[count++] = mechanism_names[order[i]];
        }
    }
    struct amqp_frame frame = amqp_frame_begin(amqp, 0, AMQP_SASL_MECHANISMS);

    amqp_put_symbols(frame.out, offered, count);
    amqp_frame_end(&frame, 1);
    amqp->phase = PHASE_SASL_INIT;
}

static void send_outcome(struct amqp *amqp, uint8_t code)
{
    struct amqp_frame frame = amqp_frame_begin(amqp, 0, AMQP_SASL_OUTCOME);

    amqp_put_ubyte(frame.out, code);
    amqp_frame_end(&frame, 1);
}

static void refuse(struct amqp *amqp, const char *problem)
{
    send_outcome(amqp, SASL_BAD_CREDENTIALS);
    amqp->phase = PHASE_CLOSED;
    connection_end(amqp->connection, problem);
}

static void on_login(void *context, struct session *session, const struct error *error)
{
    struct amqp *amqp = context;

    if (session == NULL) {
        refuse(amqp, error->text);
        return;
    }
    amqp->session = session;
    amqp->phase = PHASE_SECOND_HEADER;
    send_outcome(amqp, SASL_OK);
    connection_set_heartbeat(amqp->connection, 0, amqp->options.idle_timeout_ms);
}

static void log_in(struct amqp *amqp, struct str user, struct str password)
{
    amqp->phase = PHASE_LOGIN;
    connection_login(amqp->connection, user, password, on_login, amqp);
}

static void log_in_plain(struct amqp *amqp, struct str response)
{
    struct str user, password;

    if (sasl_read_plain(response, &user, &password))
        log_in(amqp, user, password);
    else
        refuse(amqp, "the SASL PLAIN response is malformed");
}

static void on_init(struct amqp *amqp, struct str name, struct str response)
{
    enum mechanism mechanism = 0;

    while (mechanism < MECHANISM_COUNT && !str_eq(name, mechanism_names[mechanism]))
        mechanism++;
    if ((amqp->mechanisms & 1U << mechanism) == 0) {
        refuse(amqp, "the client chose a SASL mechanism that was not offered");
    } else if (mechanism != MECHANISM_PLAIN) {
        log_in(amqp, STR(""), STR(""));
    } else if (response.len > 0) {
        log_in_plain(amqp, response);
    } else {
        struct amqp_frame frame = amqp_frame_begin(amqp, 0, AMQP_SASL_CHALLENGE);

        amqp_put_binary(frame.out, STR(""));
        amqp_frame_end(&frame, 1);
        amqp->phase = PHASE_SASL_RESPONSE;
    }
}

void amqp_sasl_frame(struct amqp *amqp, enum amqp_descriptor performative, struct amqp_fields *fields)
{
    if (amqp->phase == PHASE_SASL_INIT && performative == AMQP_SASL_INIT)
        on_init(amqp, field_bytes(fields, 0), field_bytes(fields, 1));
    else if (amqp->phase == PHASE_SASL_RESPONSE && performative == AMQP_SASL_RESPONSE)
        log_in_plain(amqp, field_bytes(fields, 0));
    else
        refuse(amqp, "a SASL frame is out of place");
}
