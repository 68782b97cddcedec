#include "cli/user_files.h"

#include "base/utf.h"
#include "config/properties.h"
#include "security/security.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_new(int descriptor, const char *path, struct str text)
{
    struct stat former;

    if (stat(path, &former) == 0 && (fchown(descriptor, former.st_uid, former.st_gid) != 0 ||
                                     fchmod(descriptor, former.st_mode & 0777) != 0))
        return false;
    while (text.len > 0) {
        ssize_t written = write(descriptor, text.ptr, text.len);

        if (written < 0)
            return false;
        text = str_skip(text, (size_t)written);
    }
    return fsync(descriptor) == 0;
}

bool user_file_write(const char *path, struct str text)
{
    char *resolved = realpath(path, NULL);
    const char *target = resolved != NULL ? resolved : path;
    char *temporary = xasprintf("%s.XXXXXX", target);
    int descriptor = mkstemp(temporary);
    bool written = descriptor >= 0 && write_new(descriptor, target, text) && rename(temporary, target) == 0;

    if (!written)
        cli_fail("cannot write %s: %s", path, strerror(errno));
    if (!written && descriptor >= 0)
        unlink(temporary);
    if (descriptor >= 0)
        close(descriptor);
    free(temporary);
    free(resolved);
    return written;
}

/* Java reads these files as Latin-1, so all but ASCII is escaped. */
static void put_escaped(struct buf *out, struct str text, const char *special)
{
    while (text.len > 0) {
        uint32_t code = utf8_take(&text);

        if (code >= UTF16_PAIR_MIN)
            buf_printf(out, "\\u%04X\\u%04X", utf16_high(code), utf16_low(code));
        else if (code < ' ' || code > '~')
            buf_printf(out, "\\u%04X", code);
        else
            buf_printf(out, "%s%c", strchr(special, (int)code) != NULL ? "\\" : "", (int)code);
    }
}

/* Takes one line with its end. `*continued_r` is set if the next one belongs to it. */
static struct str take_line(struct str *text, bool *continued_r)
{
    size_t end = 0;

    *continued_r = false;
    for (; end < text->len && text->ptr[end] != '\n' && text->ptr[end] != '\r'; end++)
        *continued_r = text->ptr[end] == '\\' && !*continued_r;
    end += str_starts(str_skip(*text, end), STR("\r\n")) ? 2 : end < text->len;
    struct str line = str_make(text->ptr, end);

    *text = str_skip(*text, end);
    return line;
}

struct key_search {
    struct str key;
    int line;
};

static void find_key(void *context, struct str key, struct str value, int line)
{
    struct key_search *search = context;

    (void)value;
    if (str_eq(key, search->key))
        search->line = line;
}

static bool remove_key(struct buf *text, struct str key)
{
    struct key_search search = {.key = key};
    struct str rest = buf_str(text);
    struct buf kept = {0};
    bool continued = false;

    properties_parse(rest, find_key, &search);
    if (search.line == 0)
        return false;
    for (int line = 1; line < search.line; line++)
        buf_put_str(&kept, take_line(&rest, &continued));
    do
        take_line(&rest, &continued);
    while (continued);
    buf_put_str(&kept, rest);
    bool removed = kept.len < text->len;

    buf_free(text);
    *text = kept;
    return removed;
}

void user_file_set(struct buf *text, struct str key, struct str value)
{
    bool continued = false;

    while (remove_key(text, key))
        continue;
    if (value.ptr == NULL)
        return;
    if (text->len > 0 && text->data[text->len - 1] != '\n')
        buf_put_u8(text, '\n');
    for (struct str rest = buf_str(text); rest.len > 0;)
        take_line(&rest, &continued);
    if (continued)
        buf_put_u8(text, '\n');
    put_escaped(text, key, "\\ =:#!");
    buf_put_str(text, STR(" = "));
    put_escaped(text, value, "\\ ");
    buf_put_u8(text, '\n');
}

static void collect_role(void *context, struct str key, struct str value, int line)
{
    (void)line;
    json_object_setn_new_nocheck(context, key.ptr, key.len,
                                 json_stringn_nocheck(value.len > 0 ? value.ptr : "", value.len));
}

/* Appends a list of names without one of them. True if that one was in it. */
static bool put_others(struct buf *out, struct str list, struct str unwanted)
{
    bool found = false;

    for (struct str name; list.len > 0;) {
        str_cut(list, STR(","), &name, &list);
        name = str_trim(name);
        if (str_eq(name, unwanted))
            found = true;
        else if (name.len > 0)
            buf_printf(out, "%s%.*s", out->len > 0 ? "," : "", STR_ARG(name));
    }
    return found;
}

static void set_membership(struct buf *text, struct str role, struct str members, struct str user,
                           bool wanted)
{
    struct buf list = {0};

    if (put_others(&list, members, user) != wanted) {
        if (wanted)
            buf_printf(&list, "%s%.*s", list.len > 0 ? "," : "", STR_ARG(user));
        user_file_set(text, role, buf_str(&list));
    }
    buf_free(&list);
}

void user_file_set_roles(struct buf *text, struct str user, struct str roles)
{
    json_t *members = json_object();
    struct buf others = {0};
    const char *role;
    json_t *list;

    for (struct str rest = roles, name; rest.len > 0;) {
        str_cut(rest, STR(","), &name, &rest);
        collect_role(members, str_trim(name), STR(""), 0);
    }
    properties_parse(buf_str(text), collect_role, members);
    json_object_foreach (members, role, list) {
        set_membership(text, str_from(role), str_from(json_string_value(list)), user,
                       put_others(&others, roles, str_from(role)));
        others.len = 0;
    }
    buf_free(&others);
    json_decref(members);
}

bool user_name_valid(struct str name)
{
    for (size_t i = 0; i < name.len; i++) {
        if ((unsigned char)name.ptr[i] < ' ' || name.ptr[i] == ',')
            return false;
    }
    return name.len > 0 && name.len <= CREDENTIAL_BYTES_MAX && str_trim(name).len == name.len &&
           utf8_valid(name);
}

bool user_roles_valid(struct str roles)
{
    struct str role;

    while (str_cut(roles, STR(","), &role, &roles)) {
        if (!user_name_valid(str_trim(role)))
            return false;
    }
    return user_name_valid(str_trim(role));
}

static bool ask_password(struct buf *password)
{
    buf_put_str(password, str_from(getpass("Password: ")));
    if (str_is(buf_str(password), getpass("The same again: ")))
        return true;
    cli_fail("the two passwords differ");
    return false;
}

bool user_read_password(const struct cli_args *args, const char *option, struct buf *password)
{
    if (cli_flag(args, option)) {
        buf_put_str(password, str_from(cli_text(args, option, "")));
    } else if (!isatty(STDIN_FILENO)) {
        for (int c;
             password->len <= CREDENTIAL_BYTES_MAX && (c = getchar()) != EOF && c != '\n' && c != '\r';)
            buf_put_u8(password, (uint8_t)c);
    } else if (!cli_flag(args, "silent") && !ask_password(password)) {
        return false;
    }
    if (password->len > 0 && password->len <= CREDENTIAL_BYTES_MAX && utf8_valid(buf_str(password)))
        return true;
    cli_fail("a password of 1 to %d bytes of UTF-8 is needed: give --%s, or a line on standard input",
             CREDENTIAL_BYTES_MAX, option);
    return false;
}
