/* /openapi.json: openapi-base.json, with a path added for each row of the table of operations. */
#include "message/json.h"
#include "server/http/internal.h"

static json_t *reference(const char *kind, const char *name)
{
    return json_pack("{ss++}", "$ref", "#/components/", kind, name);
}

static json_t *argument_schema(const struct admin_argument *argument)
{
    static const char *const types[] = {
        [ARGUMENT_TEXT] = "string",   [ARGUMENT_NUMBER] = "integer", [ARGUMENT_BOOL] = "boolean",
        [ARGUMENT_OBJECT] = "object", [ARGUMENT_IDS] = "array",
    };
    json_t *schema =
        json_pack("{ss ss}", "type", types[argument->type], "description", argument->description);
    json_t *choices = json_array();

    for (struct str rest = str_from(argument->choices), choice; rest.len > 0;) {
        str_cut(rest, STR("|"), &choice, &rest);
        json_array_append_new(choices, str_to_json(choice));
    }
    if (argument->choices != NULL)
        json_object_set(schema, "enum", choices);
    if (argument->type == ARGUMENT_NUMBER)
        json_object_set_new(schema, "minimum", json_integer(0));
    if (argument->type == ARGUMENT_IDS)
        json_object_set_new(schema, "items", json_pack("{ss}", "type", "integer"));
    json_decref(choices);
    return schema;
}

static json_t *query_parameters(const struct admin_operation *operation)
{
    json_t *parameters = json_array();

    for (const struct admin_argument *const *each = operation->arguments; *each != NULL; each++)
        json_array_append_new(parameters, json_pack("{ss ss sb sb so}", "name", (*each)->name, "in", "query",
                                                    "required", (*each)->required, "explode", false, "schema",
                                                    argument_schema(*each)));
    return parameters;
}

static json_t *request_body(const struct admin_operation *operation)
{
    json_t *properties = json_object();
    json_t *required = json_array();

    for (const struct admin_argument *const *each = operation->arguments; *each != NULL; each++) {
        json_object_set_new(properties, (*each)->name, argument_schema(*each));
        if ((*each)->required)
            json_array_append_new(required, json_string((*each)->name));
    }
    return json_pack("{sb s{s{s{ss sb so so}}}}", "required", true, "content", MEDIA_JSON, "schema", "type",
                     "object", "additionalProperties", false, "required", required, "properties", properties);
}

/* The arguments give away the shape of the result. */
static const char *response_name(const struct admin_operation *operation)
{
    for (const struct admin_argument *const *each = operation->arguments; *each != NULL; each++) {
        if (strcmp((*each)->name, "after") == 0)
            return "Page";
        if (strcmp((*each)->name, "dry_run") == 0)
            return "Change";
    }
    return "Object";
}

static void add_operation(json_t *paths, const struct admin_operation *operation)
{
    bool changes = operation->changes;
    char *path = xasprintf("/api/%s", operation->name);
    json_t *method = json_pack("{ss s[s%] ss so s{so so}}", "operationId", operation->name, "tags",
                               operation->name, strcspn(operation->name, "."), "summary",
                               operation->description, changes ? "requestBody" : "parameters",
                               changes ? request_body(operation) : query_parameters(operation), "responses",
                               "200", reference("responses/", response_name(operation)), "default",
                               reference("responses/", "Error"));

    json_object_set_new(paths, path, json_pack("{so}", changes ? "post" : "get", method));
    free(path);
}

void openapi_serve(struct request *request)
{
    const struct admin_operation *operation;
    json_t *document = json_loadb((const char *)openapi_assets->bytes, openapi_assets->size, 0, NULL);

    for (size_t i = 0; (operation = admin_operation_at(i)) != NULL; i++)
        add_operation(json_object_get(document, "paths"), operation);
    char *text = json_dumps(document, JSON_INDENT(1));

    buf_printf(&request->output, "%s\n", text);
    request_answer(request, MHD_HTTP_OK, MEDIA_JSON);
    free(text);
    json_decref(document);
}
