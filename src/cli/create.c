/* reprise create: a new instance that requires login and that only its owner can read. */
#include "cli/manage.h"
#include "cli/user_files.h"
#include "config/config.h"
#include "security/password.h"

#include <ctype.h>
#include <errno.h>
#include <sys/stat.h>

#define PORT_DEFAULT 61616
#define HTTP_PORT_DEFAULT 8161
#define JAAS_PACKAGE "org.apache.activemq.artemis.spi.core.security.jaas."

struct plan {
    const struct cli_args *args;
    const char *directory;
    const char *name;
    const char *host;
    const char *user;
    const char *role;
    long long port;
    long long http_port;
    struct buf password;
};

static void put_security_settings(struct buf *out, const struct plan *plan)
{
    buf_printf(out, "      <security-settings>\n"
                    "         <security-setting match=\"#\">\n");
    for (enum permission permission = 0; permission < PERMISSION_VIEW; permission++)
        buf_printf(out, "            <permission type=\"%s\" roles=\"%s\"/>\n", permission_name(permission),
                   plan->role);
    buf_printf(out, "         </security-setting>\n"
                    "      </security-settings>\n\n");
}

static void put_queue(struct buf *out, struct str name)
{
    buf_printf(out,
               "         <address name=\"%.*s\">\n"
               "            <anycast><queue name=\"%.*s\"/></anycast>\n"
               "         </address>\n",
               STR_ARG(name), STR_ARG(name));
}

static void put_addresses(struct buf *out, const struct plan *plan)
{
    buf_printf(out, "      <address-settings>\n"
                    "         <!-- Ten attempts, with waits of 1 s, 2 s, 4 s and so on up to a minute; then "
                    "the DLQ. -->\n"
                    "         <address-setting match=\"#\">\n"
                    "            <max-delivery-attempts>10</max-delivery-attempts>\n"
                    "            <redelivery-delay>1000</redelivery-delay>\n"
                    "            <redelivery-delay-multiplier>2.0</redelivery-delay-multiplier>\n"
                    "            <max-redelivery-delay>60000</max-redelivery-delay>\n"
                    "            <dead-letter-address>DLQ</dead-letter-address>\n"
                    "            <expiry-address>ExpiryQueue</expiry-address>\n"
                    "            <auto-delete-queues>false</auto-delete-queues>\n"
                    "            <auto-delete-addresses>false</auto-delete-addresses>\n"
                    "         </address-setting>\n"
                    "      </address-settings>\n\n"
                    "      <addresses>\n");
    put_queue(out, STR("DLQ"));
    put_queue(out, STR("ExpiryQueue"));
    for (struct str rest = str_from(cli_text(plan->args, "queues", "")), name; rest.len > 0;) {
        str_cut(rest, STR(","), &name, &rest);
        if (name.len > 0 && !str_is(name, "DLQ") && !str_is(name, "ExpiryQueue"))
            put_queue(out, name);
    }
    buf_printf(out, "      </addresses>\n");
}

static void put_broker_xml(struct buf *out, const struct plan *plan)
{
    bool ipv6 = strchr(plan->host, ':') != NULL;

    buf_printf(out,
               "<?xml version=\"1.0\"?>\n"
               "<configuration xmlns=\"urn:activemq\">\n"
               "   <core xmlns=\"urn:activemq:core\">\n"
               "      <name>%s</name>\n"
               "      <journal-directory>data/journal</journal-directory>\n\n"
               "      <acceptors>\n"
               "         <!-- Every protocol is served here. The host 0.0.0.0 lets other machines in. -->\n"
               "         <acceptor name=\"main\">tcp://%s%s%s:%lld</acceptor>\n"
               "      </acceptors>\n\n",
               plan->name, ipv6 ? "[" : "", plan->host, ipv6 ? "]" : "", plan->port);
    put_security_settings(out, plan);
    put_addresses(out, plan);
    buf_printf(out, "   </core>\n\n   <reprise xmlns=\"urn:reprise\">\n");
    if (cli_flag(plan->args, "no-web"))
        buf_printf(out, "      <http enabled=\"false\"/>\n");
    else if (plan->http_port == HTTP_PORT_DEFAULT)
        buf_printf(out, "      <!-- The console is at http://localhost:%d, if that port is free. -->\n",
                   HTTP_PORT_DEFAULT);
    else
        buf_printf(out, "      <http host=\"localhost\" port=\"%lld\"/>\n", plan->http_port);
    buf_printf(out, "   </reprise>\n</configuration>\n");
}

static void put_login_config(struct buf *out, const struct plan *plan)
{
    bool guests = cli_flag(plan->args, "allow-anonymous");

    buf_printf(out,
               "activemq {\n"
               "   " JAAS_PACKAGE "PropertiesLoginModule %s\n"
               "       reload=true\n"
               "       org.apache.activemq.jaas.properties.user=\"artemis-users.properties\"\n"
               "       org.apache.activemq.jaas.properties.role=\"artemis-roles.properties\";\n",
               guests ? "sufficient" : "required");
    if (guests)
        buf_printf(out,
                   "\n"
                   "   " JAAS_PACKAGE "GuestLoginModule sufficient\n"
                   "       credentialsInvalidate=true\n"
                   "       org.apache.activemq.jaas.guest.user=\"guest\"\n"
                   "       org.apache.activemq.jaas.guest.role=\"%s\";\n",
                   plan->role);
    buf_printf(out, "};\n");
}

static void put_users(struct buf *out, const struct plan *plan)
{
    struct buf hash = {0};

    password_put_hash(&hash, buf_str(&plan->password));
    buf_printf(out, "# user = password. `reprise user` edits this file.\n");
    user_file_set(out, str_from(plan->user), buf_str(&hash));
    buf_free(&hash);
}

static void put_roles(struct buf *out, const struct plan *plan)
{
    buf_printf(out, "# role = user,user. `reprise user` edits this file.\n");
    user_file_set(out, str_from(plan->role), str_from(plan->user));
}

/* broker.xml comes last, so that an instance that was cut short cannot run. */
static const struct {
    const char *name;
    void (*put)(struct buf *out, const struct plan *plan);
} files[] = {
    {"artemis-users.properties", put_users},
    {"artemis-roles.properties", put_roles},
    {"login.config", put_login_config},
    {"broker.xml", put_broker_xml},
};

static bool check_vacant(const struct plan *plan)
{
    bool vacant = true;

    for (size_t i = 0; i < COUNT_OF(files) && vacant && !cli_flag(plan->args, "force"); i++) {
        char *path = xasprintf("%s/etc/%s", plan->directory, files[i].name);
        struct stat status;

        vacant = lstat(path, &status) != 0;
        if (!vacant)
            cli_fail("%s exists already; --force replaces the instance's configuration and users", path);
        free(path);
    }
    return vacant;
}

/* With its parents. */
static bool make_directory(const struct plan *plan, const char *name)
{
    char *path = xasprintf("%s/%s/", plan->directory, name);
    bool made = true;

    for (char *slash = path; made && (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        made = mkdir(path, 0700) == 0 || errno == EEXIST;
        if (!made)
            cli_fail("cannot create %s: %s", path, strerror(errno));
        *slash = '/';
    }
    free(path);
    return made;
}

static bool write_instance(const struct plan *plan)
{
    bool written = make_directory(plan, "etc") && make_directory(plan, "data");

    for (size_t i = 0; i < COUNT_OF(files) && written; i++) {
        char *path = xasprintf("%s/etc/%s", plan->directory, files[i].name);
        struct buf text = {0};

        files[i].put(&text, plan);
        written = user_file_write(path, buf_str(&text));
        buf_free(&text);
        free(path);
    }
    return written;
}

/* These go into XML and login.config as they are. */
static bool check_plain(const struct cli_args *args, const char *option, const char *punctuation)
{
    const char *text = cli_text(args, option, "x");
    bool plain = *text != '\0';

    for (; *text != '\0'; text++)
        plain = plain && (isalnum((unsigned char)*text) || strchr(punctuation, *text) != NULL);
    if (!plain)
        cli_usage(args, "--%s takes letters, digits and any of %s", option, punctuation);
    return plain;
}

static bool port_valid(long long port)
{
    return port >= 1 && port <= UINT16_MAX;
}

static int run_create(const struct cli_args *args)
{
    int64_t offset = cli_number(args, "port-offset", 0);
    struct plan plan = {
        .args = args,
        .directory = cli_operand(args, 0),
        .name = cli_text(args, "name", "reprise"),
        .host = cli_text(args, "host", "localhost"),
        .user = cli_text(args, "user", "admin"),
        .role = cli_text(args, "role", "amq"),
        .port = add_saturating(cli_number(args, "default-port", PORT_DEFAULT), offset),
        .http_port = add_saturating(cli_number(args, "http-port", HTTP_PORT_DEFAULT), offset),
    };

    if (!check_plain(args, "name", "._-") || !check_plain(args, "role", "._-") ||
        !check_plain(args, "host", "._-:") || !check_plain(args, "queues", "._-/,"))
        return CLI_USAGE;
    if (plan.directory[0] == '\0')
        return cli_usage(args, "DIR is empty");
    if (!user_name_valid(str_from(plan.user)))
        return cli_usage(args, "--user takes a name without commas, control characters or outer spaces");
    if (!port_valid(plan.port) || !port_valid(plan.http_port))
        return cli_usage(args, "a port is a number from 1 to 65535");
    if (cli_flag(args, "allow-anonymous") && cli_flag(args, "require-login"))
        return cli_usage(args, "give either --allow-anonymous or --require-login");
    bool created =
        check_vacant(&plan) && user_read_password(args, "password", &plan.password) && write_instance(&plan);

    buf_free(&plan.password);
    if (!created)
        return CLI_FAILED;
    cli_print("Created an instance for the user '%s', on %s port %lld. Start it with", plan.user, plan.host,
              plan.port);
    cli_print("  reprise run %s/etc/broker.xml", plan.directory);
    return CLI_OK;
}

const struct command command_create = {
    .name = "create",
    .operands = "DIR",
    .summary = "Write a new instance that requires login",
    .options =
        (const struct cli_option[]){
            {"user", OPTION_TEXT, "USER", "its first user; admin by default"},
            {"password", OPTION_TEXT, "PASSWORD", "by default it is asked for, or read from standard input"},
            {"role", OPTION_TEXT, "ROLE", "the role that may do everything; amq by default"},
            {"require-login", OPTION_FLAG, NULL, "refuse clients without a login (the default)"},
            {"allow-anonymous", OPTION_FLAG, NULL, "give clients without a password that role too"},
            {"name", OPTION_TEXT, "NAME", "the broker's name"},
            {"host", OPTION_TEXT, "HOST", "where to listen; localhost by default"},
            {"default-port", OPTION_NUMBER, "PORT", "for every protocol; 61616 by default"},
            {"http-port", OPTION_NUMBER, "PORT", "for the console, on localhost; 8161 by default"},
            {"no-web", OPTION_FLAG, NULL, "no console"},
            {"port-offset", OPTION_NUMBER, "N", "add this to both ports"},
            {"queues", OPTION_TEXT, "NAMES", "queues to declare, with commas between"},
            {"force", OPTION_FLAG, NULL, "replace the configuration and users of an existing instance"},
            {"no-autotune", OPTION_FLAG, NULL, "nothing needs tuning; accepted for Artemis's scripts"},
            OPTION_ROW_SILENT,
            {0}},
    .run = run_create,
};
