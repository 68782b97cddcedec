/* Where each setting of an address comes from. */
#ifndef CONFIG_EXPLAIN_H
#define CONFIG_EXPLAIN_H

#include "config/rule.h"

struct explanation {
    const struct rule *rule;
    struct value value; /* VALUE_NULL when unset */
    const char *match;  /* NULL unless a setting with a match states it */
    const char *file;   /* NULL for a default */
    int line;
};

typedef void explanation_handler(void *context, const struct explanation *explanation);

/* Goes through every address-setting and retry-setting that is stated or has a default or a field. */
void config_explain(const struct config *config, struct str address, explanation_handler *handle,
                    void *context);

#endif
