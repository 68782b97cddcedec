/* The functions behind the table in operations.c. */
#ifndef ADMIN_OPERATIONS_H
#define ADMIN_OPERATIONS_H

#include "admin/call.h"

/* queues.c */
void admin_queue_list(struct admin_call *call);
void admin_queue_get(struct admin_call *call);
void admin_queue_create(struct admin_call *call);
void admin_queue_update(struct admin_call *call);
void admin_queue_delete(struct admin_call *call);
void admin_queue_purge(struct admin_call *call);
void admin_queue_pause(struct admin_call *call);
void admin_queue_resume(struct admin_call *call);

/* topology.c */
void admin_address_list(struct admin_call *call);
void admin_address_create(struct admin_call *call);
void admin_address_delete(struct admin_call *call);
void admin_exchange_list(struct admin_call *call);
void admin_exchange_create(struct admin_call *call);
void admin_exchange_delete(struct admin_call *call);
void admin_binding_list(struct admin_call *call);
void admin_binding_create(struct admin_call *call);
void admin_binding_delete(struct admin_call *call);

/* clients.c */
void admin_broker_info(struct admin_call *call);
void admin_connection_list(struct admin_call *call);
void admin_connection_close(struct admin_call *call);
void admin_consumer_list(struct admin_call *call);
void admin_consumer_close(struct admin_call *call);
void admin_xa_list(struct admin_call *call);
void admin_xa_commit(struct admin_call *call);
void admin_xa_rollback(struct admin_call *call);

/* browse.c */
void admin_message_list(struct admin_call *call);
void admin_message_get(struct admin_call *call);
void admin_waiting_list(struct admin_call *call);
void admin_dlq_list(struct admin_call *call);

/* change.c */
void admin_message_count(struct admin_call *call);
void admin_message_move(struct admin_call *call);
void admin_message_remove(struct admin_call *call);
void admin_message_expire(struct admin_call *call);
void admin_message_dead_letter(struct admin_call *call);
void admin_waiting_release(struct admin_call *call);
void admin_dlq_retry(struct admin_call *call);

#endif
