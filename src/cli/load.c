#include "cli/load.h"

const struct cli_option load_options[] = {
    {"D", OPTION_TEXT, "NAME=VALUE", "give ${NAME} in the file this value; may be repeated"},
    {"properties", OPTION_FILE, "FILE", "apply these broker properties on top of the file"},
    {0},
};

const char **load_read_options(const struct cli_args *args, struct config_options *options)
{
    const char **defines = NULL;
    size_t count = 0;
    size_t capacity = 0;
    size_t position = 0;

    for (const char *define; (define = cli_each(args, "D", &position)) != NULL;) {
        defines = array_grow(defines, &capacity, count + 1, sizeof(*defines));
        defines[count++] = define;
    }
    options->defines = defines;
    options->define_count = count;
    options->properties = cli_text(args, "properties", NULL);
    return defines;
}
