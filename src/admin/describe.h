/* A message as JSON. */
#ifndef ADMIN_DESCRIBE_H
#define ADMIN_DESCRIBE_H

#include "admin/call.h"
#include "broker/scan.h"

/* What fits a row of a table. */
void describe_summary(json_t *row, const struct scanned *scanned);
/* Adds headers, properties, history and at most `body_limit` bytes of the body. */
void describe_details(json_t *row, struct message *message, size_t body_limit);
/* Sets the body from its first bytes: as text if it is that, and else as Base64. */
void describe_body(json_t *row, struct str start, uint64_t size, size_t limit);

#endif
