/* reprise user ...: edits an instance's users and roles files, whether its broker runs or not. */
#include "cli/manage.h"
#include "cli/user_files.h"
#include "security/realm.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define USER_OPTION "user-command-user"
#define PASSWORD_OPTION "user-command-password"

/* The files of the first properties module, locked against another `reprise user`. */
struct user_store {
    int lock;
    struct realm *realm;
    const struct module *module;
    struct buf users;
    struct buf roles;
};

static void user_store_free(struct user_store *store)
{
    realm_free(&store->realm);
    buf_free(&store->users);
    buf_free(&store->roles);
    if (store->lock >= 0)
        close(store->lock);
}

static bool user_store_read(struct user_store *store, const struct config *config, struct error *error)
{
    store->lock = open(config->etc_directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock < 0 || flock(store->lock, LOCK_EX) != 0) {
        error_set(error, ERROR_IO, "%s: %s; name the instance with --instance", config->etc_directory,
                  strerror(errno));
        return false;
    }
    store->realm = realm_load(config, error);
    if (store->realm == NULL)
        return false;
    const struct domain *domain = realm_domain(store->realm, str_from(store->realm->domain));

    for (size_t i = 0; i < domain->module_count; i++) {
        store->module = &domain->modules[i];
        if (store->module->kind == MODULE_PROPERTIES)
            return security_read_file(store->module->users_path, &store->users, error) &&
                   security_read_file(store->module->roles_path, &store->roles, error);
    }
    error_set(error, ERROR_UNSUPPORTED, "the entry %s of login.config has no PropertiesLoginModule",
              store->realm->domain);
    return false;
}

static int with_store(const struct cli_args *args, int (*work)(const struct cli_args *, struct user_store *))
{
    const char *instance = cli_text(args, "instance", ".");
    char *etc = cli_flag(args, "etc") ? xstrdup(cli_text(args, "etc", "")) : xasprintf("%s/etc", instance);
    const struct config config = {.instance_directory = instance, .etc_directory = etc};
    struct user_store store = {0};
    struct error error;
    int status = user_store_read(&store, &config, &error) ? work(args, &store) : cli_fail("%s", error.text);

    user_store_free(&store);
    free(etc);
    return status;
}

static struct str user_named(const struct cli_args *args)
{
    return str_from(cli_text(args, USER_OPTION, cli_operand(args, 0)));
}

static bool check_user(const struct cli_args *args, const struct user_store *store, bool should_exist)
{
    struct str user = user_named(args);
    bool exists = map_get(&store->module->accounts->users, user) != NULL;

    if (exists != should_exist)
        cli_fail(exists ? "the user '%.*s' exists already" : "there is no user '%.*s'", STR_ARG(user));
    return exists == should_exist;
}

static bool set_password(const struct cli_args *args, struct user_store *store)
{
    struct buf password = {0};
    struct buf secret = {0};
    bool good = user_read_password(args, PASSWORD_OPTION, &password);

    if (good && cli_flag(args, "plaintext") && !password_is_hash(buf_str(&password)))
        buf_put_str(&secret, buf_str(&password));
    else if (good)
        password_put_hash(&secret, buf_str(&password));
    if (good)
        user_file_set(&store->users, user_named(args), buf_str(&secret));
    buf_free(&password);
    buf_free(&secret);
    return good;
}

static int save(const struct cli_args *args, const struct user_store *store, const char *what)
{
    if (!user_file_write(store->module->roles_path, buf_str(&store->roles)) ||
        !user_file_write(store->module->users_path, buf_str(&store->users)))
        return CLI_FAILED;
    cli_print("%s the user '%.*s'.%s", what, STR_ARG(user_named(args)),
              store->module->reload ? ""
                                    : " login.config lacks reload=true, so send a running broker SIGHUP.");
    return CLI_OK;
}

static int add(const struct cli_args *args, struct user_store *store)
{
    if (!check_user(args, store, false) || !set_password(args, store))
        return CLI_FAILED;
    user_file_set_roles(&store->roles, user_named(args), str_from(cli_text(args, "role", "")));
    return save(args, store, "Added");
}

static int reset(const struct cli_args *args, struct user_store *store)
{
    bool roles_only = cli_flag(args, "role") && !cli_flag(args, PASSWORD_OPTION);

    if (!check_user(args, store, true) || (!roles_only && !set_password(args, store)))
        return CLI_FAILED;
    if (cli_flag(args, "role"))
        user_file_set_roles(&store->roles, user_named(args), str_from(cli_text(args, "role", "")));
    return save(args, store, "Changed");
}

static int remove_user(const struct cli_args *args, struct user_store *store)
{
    if (!check_user(args, store, true))
        return CLI_FAILED;
    user_file_set(&store->users, user_named(args), (struct str){0});
    user_file_set_roles(&store->roles, user_named(args), STR(""));
    return save(args, store, "Removed");
}

static int by_text(const void *a, const void *b)
{
    return strcmp(json_string_value(*(json_t *const *)a), json_string_value(*(json_t *const *)b));
}

static json_t *roles_of(const struct accounts *accounts, struct str user, bool as_list)
{
    json_t *roles = json_array();
    struct buf text = {0};
    const struct role *role;

    map_each (role, &accounts->roles) {
        if (map_get(&role->members, user) != NULL)
            json_array_append_new(roles, str_to_json(role->name));
    }
    manage_sort(roles, by_text);
    if (as_list)
        return roles;
    for (size_t i = 0; i < json_array_size(roles); i++)
        buf_printf(&text, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(roles, i)));
    json_decref(roles);
    roles = str_to_json(buf_str(&text));
    buf_free(&text);
    return roles;
}

static int list(const struct cli_args *args, struct user_store *store)
{
    static const struct manage_column columns[] = {
        {"USER", "name", CELL_PLAIN}, {"HASHED", "hashed", CELL_PLAIN}, {"ROLES", "roles", CELL_PLAIN}, {0}};
    const struct accounts *accounts = store->module->accounts;
    struct str only = user_named(args);
    const struct account *account;

    if (only.len > 0 && !check_user(args, store, true))
        return CLI_FAILED;
    json_t *users = json_array();

    map_each (account, &accounts->users) {
        if (only.len == 0 || str_eq(only, account->name))
            json_array_append_new(users,
                                  json_pack("{so sb so}", "name", str_to_json(account->name), "hashed",
                                            password_is_hash(account->secret), "roles",
                                            roles_of(accounts, account->name, cli_flag(args, "json"))));
    }
    manage_sort(users, manage_by_name);
    return manage_print(args, users, columns);
}

static int run_change(const struct cli_args *args, const char *roles,
                      int (*work)(const struct cli_args *, struct user_store *))
{
    if (!user_name_valid(user_named(args)))
        return cli_usage(args, "name the user, without commas, control characters or outer spaces");
    if (roles != NULL && !user_roles_valid(str_from(roles)))
        return cli_usage(args, "give one or more roles, with commas between: --role amq");
    return with_store(args, work);
}

static int run_add(const struct cli_args *args)
{
    return run_change(args, cli_text(args, "role", ""), add);
}

static int run_reset(const struct cli_args *args)
{
    return run_change(args, cli_text(args, "role", NULL), reset);
}

static int run_rm(const struct cli_args *args)
{
    return run_change(args, NULL, remove_user);
}

static int run_list(const struct cli_args *args)
{
    return with_store(args, list);
}

static const struct cli_option place_options[] = {
    {USER_OPTION, OPTION_TEXT, "USER", "the user, in place of the operand"},
    {"instance", OPTION_FILE, "DIR", "the instance; by default, the current folder"},
    {"etc", OPTION_FILE, "DIR", "the folder of login.config, if it is not the instance's etc"},
    OPTION_ROW_SILENT,
    {0},
};

static const struct cli_option secret_options[] = {
    {PASSWORD_OPTION, OPTION_TEXT, "PASSWORD", "by default it is asked for, or read from standard input"},
    {"role", OPTION_TEXT, "ROLES", "the user's roles, with commas between"},
    {"plaintext", OPTION_FLAG, NULL, "store the password itself, not its hash"},
    {0},
};

const struct command command_user_add = {
    .name = "user add",
    .operands = "[USER]",
    .summary = "Add a user to an instance's files",
    .options = secret_options,
    .more_options = place_options,
    .run = run_add,
};

const struct command command_user_reset = {
    .name = "user reset",
    .operands = "[USER]",
    .summary = "Change a user's password or roles",
    .details = "With --role alone the password stays. Connections made with a former password lose their "
               "permissions.",
    .options = secret_options,
    .more_options = place_options,
    .run = run_reset,
};

const struct command command_user_rm = {
    .name = "user rm",
    .operands = "[USER]",
    .summary = "Remove a user",
    .options = place_options,
    .run = run_rm,
};

const struct command command_user_list = {
    .name = "user list",
    .operands = "[USER]",
    .summary = "List the users and their roles",
    .options = manage_json_options,
    .more_options = place_options,
    .run = run_list,
};
