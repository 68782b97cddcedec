/* From XML to nodes. XInclude is done here rather than by libxml2, so that every node knows its own file and
 * line, and nothing but a local file is ever opened. */
#include "config/loader.h"

#include <ctype.h>
#include <libgen.h>
#include <libxml/parser.h>
#include <libxml/uri.h>
#include <sys/stat.h>

#define XINCLUDE_NAMESPACE "http://www.w3.org/2001/XInclude"
#define INCLUDE_DEPTH_MAX 16
#define INCLUDE_COST (4 * KIB) /* charged for each file, which bounds their number */

struct document {
    struct loader *loader;
    const char *path;
    int skipped_lines;
    int depth;
    bool broken;
};

static void convert(struct document *document, const xmlNode *element, struct node *parent);

static void fail(struct document *document, int line, const char *what, const char *cause)
{
    struct node place = {.file = document->path, .line = line + document->skipped_lines};

    /* The parser's later complaints only follow from its first. */
    if (!document->broken)
        loader_report(document->loader, FINDING_ERROR, &place, "%s: %s", what, cause);
    document->broken = true;
}

static void on_error(void *context, const xmlError *error)
{
    const xmlParserCtxt *parser = context;

    if (error->level >= XML_ERR_ERROR && error->code != XML_WAR_NS_URI)
        fail(parser->_private, error->line, "not well-formed XML",
             error->message != NULL ? error->message : "");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libxml2's. */
static void on_entity(void *context, const xmlChar *name, int type, const xmlChar *public_id,
                      const xmlChar *system_id, xmlChar *content)
{
    xmlParserCtxt *parser = context;

    (void)name, (void)type, (void)public_id, (void)system_id, (void)content;
    fail(parser->_private, parser->input->line, "<!ENTITY>",
         "entities are not allowed; use ${name} or <xi:include> instead");
    xmlStopParser(parser);
}

/* XML allows nothing before its declaration, but editors and templates leave blank lines there. */
static struct str skip_leading_space(struct document *document, struct str xml)
{
    struct str rest = str_starts(xml, STR("\xEF\xBB\xBF")) ? str_skip(xml, 3) : xml;
    int lines = 0;

    for (; rest.len > 0 && isspace((unsigned char)rest.ptr[0]); rest = str_skip(rest, 1))
        lines += rest.ptr[0] == '\n';
    if (!str_starts(rest, STR("<?xml")))
        return xml;
    document->skipped_lines = lines;
    return rest;
}

static void parse_into(struct document *document, struct str xml, struct node *parent)
{
    xmlParserCtxt *parser = xmlNewParserCtxt();

    ASSERT(parser != NULL);
    xml = skip_leading_space(document, xml);
    parser->_private = document;
    parser->sax->serror = (xmlStructuredErrorFunc)on_error;
    parser->sax->entityDecl = on_entity;
    xmlDoc *doc = xmlCtxtReadMemory(parser, xml.len > 0 ? xml.ptr : "", (int)xml.len, NULL, NULL,
                                    XML_PARSE_NONET | XML_PARSE_BIG_LINES);
    const xmlNode *root = doc != NULL ? xmlDocGetRootElement(doc) : NULL;

    if (root == NULL)
        fail(document, 1, "not well-formed XML", "it holds no element");
    else if (!document->broken)
        convert(document, root, parent);
    xmlFreeDoc(doc);
    xmlFreeParserCtxt(parser);
}

static bool is_xinclude(const xmlNode *element, const char *name)
{
    return element->type == XML_ELEMENT_NODE && element->ns != NULL &&
           xmlStrEqual(element->ns->href, BAD_CAST XINCLUDE_NAMESPACE) &&
           xmlStrEqual(element->name, BAD_CAST name);
}

static bool read_included(struct document *document, const struct node *include, const char **path_r,
                          struct buf *text, struct error *error)
{
    struct loader *loader = document->loader;
    const char *href = node_text(include, "@href").ptr;
    const char *colon = href + strcspn(href, ":/");
    struct stat status;

    if (*colon == ':' &&
        (strncmp(href, "file:", 5) != 0 || (strncmp(colon, "://", 3) == 0 && colon[3] != '/')))
        return error_set(error, ERROR_INVALID, "only local files can be included");
    if (document->depth == INCLUDE_DEPTH_MAX) {
        /* A file that includes itself twice would otherwise be reported 65,536 times. */
        loader->bytes_read = CONFIG_TEXT_MAX + 1;
        return error_set(error, ERROR_LIMIT, "files include each other, or more than %d deep",
                         INCLUDE_DEPTH_MAX);
    }
    char *plain = xmlURIUnescapeString(href, 0, NULL);
    char *including = xstrdup(document->depth == 0 ? loader->config->path : document->path);

    *path_r = loader_locate(loader, dirname(including), plain != NULL ? plain : href);
    free(including);
    xmlFree(plain);
    if (stat(*path_r, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, ERROR_INVALID, "it is not a regular file");
    loader->bytes_read += INCLUDE_COST;
    return loader_read(loader, *path_r, text, error);
}

static bool convert_fallback(struct document *document, const xmlNode *element, struct node *parent)
{
    for (const xmlNode *fallback = element->children; fallback != NULL; fallback = fallback->next) {
        if (!is_xinclude(fallback, "fallback"))
            continue;
        for (const xmlNode *child = fallback->children; child != NULL; child = child->next)
            convert(document, child, parent);
        return true;
    }
    return false;
}

/* Replaces the node of an <xi:include> with what it names. */
static void include_file(struct document *document, const xmlNode *element, struct node *include)
{
    struct loader *loader = document->loader;
    struct node *parent = include->parent;
    struct document inner = {loader, node_text(include, "@href").ptr, .depth = document->depth + 1};
    struct buf text = {0};
    struct error error;

    list_remove(&include->link);
    if (loader->failed && loader->bytes_read > CONFIG_TEXT_MAX)
        return;
    if (node_child(include, "@xpointer") != NULL) {
        loader_report(loader, FINDING_ERROR, include, "xpointer is not supported; include a whole file");
    } else if (!read_included(document, include, &inner.path, &text, &error)) {
        if (error.code != ERROR_NOT_FOUND || !convert_fallback(document, element, parent))
            loader_report(loader, FINDING_ERROR, include, "cannot include \"%s\": %s", inner.path,
                          error.text);
    } else if (str_is(node_text(include, "@parse"), "text")) {
        substitute(loader, parent, buf_str(&text));
    } else {
        parse_into(&inner, buf_str(&text), parent);
    }
    buf_free(&text);
}

static void put_text(struct buf *text, const xmlNode *first)
{
    for (const xmlNode *child = first; child != NULL; child = child->next) {
        if (child->type == XML_TEXT_NODE || child->type == XML_CDATA_SECTION_NODE)
            buf_put_str(text, str_from((const char *)child->content));
    }
}

static void convert_attributes(struct loader *loader, const xmlNode *element, struct node *node)
{
    for (const xmlAttr *attribute = element->properties; attribute != NULL; attribute = attribute->next) {
        struct buf text = {0};

        if (attribute->ns != NULL) /* xsi:schemaLocation, xml:base and their like */
            continue;
        struct node *child = node_add(loader->arena, node, loader_format(loader, "@%s", attribute->name));

        put_text(&text, attribute->children);
        substitute(loader, child, buf_str(&text));
        if (str_trim(buf_str(&text)).len != text.len && (node_is(child, "@match") || node_is(child, "@name")))
            loader_report(loader, FINDING_WARNING, child,
                          "the spaces around it are dropped here, but Artemis would keep them");
        buf_free(&text);
    }
}

static void convert(struct document *document, const xmlNode *element, struct node *parent)
{
    struct loader *loader = document->loader;
    struct buf text = {0};

    if (element->type != XML_ELEMENT_NODE)
        return;
    struct node *node = node_add(loader->arena, parent, loader_format(loader, "%s", element->name));

    node->file = document->path;
    node->line = (int)xmlGetLineNo(element) + document->skipped_lines;
    convert_attributes(loader, element, node);
    if (is_xinclude(element, "include")) {
        node->name = "xi:include";
        include_file(document, element, node);
        return;
    }
    put_text(&text, element->children);
    substitute(loader, node, buf_str(&text));
    buf_free(&text);
    for (const xmlNode *child = element->children; child != NULL; child = child->next)
        convert(document, child, node);
}

struct node *document_parse(struct loader *loader, struct str xml, const char *path)
{
    struct document document = {loader, .path = loader_format(loader, "%s", path)};
    struct node *top = node_add(loader->arena, NULL, "");

    top->file = document.path;
    parse_into(&document, xml, top);
    if (node_first(top) == NULL && !loader->failed)
        fail(&document, 1, "not a configuration", "it holds no element");
    return loader->failed ? NULL : node_first(top);
}
