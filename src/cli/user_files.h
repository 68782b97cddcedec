/* Writing an instance's files, and those of users and roles in particular. */
#ifndef CLI_USER_FILES_H
#define CLI_USER_FILES_H

#include "cli/cli.h"

/* Replaces a file in one step, keeping its owner and mode. A new one is private. Prints its own failure. */
bool user_file_write(const char *path, struct str text);

/* Sets a key in the text of a properties file, or removes it if `value.ptr` is NULL. Other lines stay. */
void user_file_set(struct buf *text, struct str key, struct str value);
/* Makes `user` a member of exactly these roles, given with commas. */
void user_file_set_roles(struct buf *text, struct str user, struct str roles);

/* Whether a name can stand in those files. */
bool user_name_valid(struct str name);
bool user_roles_valid(struct str roles);

/* From the option; else asked twice on a terminal; else a line of standard input. Prints its own failure. */
bool user_read_password(const struct cli_args *args, const char *option, struct buf *password);

#endif
