/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ucma commands. Each runs under the device lock and returns 0 or an errno. */
#ifndef SOFTHCA_UCMA_COMMAND_H
#define SOFTHCA_UCMA_COMMAND_H

#include "softhca/cm/id.h"

/* Commands that are newer than the oldest kernel headers that we build with. */
#define CM_COMMAND_RESOLVE_IB_SERVICE 23
#define CM_COMMAND_WRITE_EVENT 24

struct cm_write_event {
	uint32_t id, reserved;
	uint32_t event, status;
	uint64_t argument;
};

/* Both buffers are zeroed copies with room for any structure, however little the caller passed. */
struct cm_command {
	struct channel *channel;
	struct cm_id *id; /* the one that the request names, if it names one */
	const void *request;
	void *response;
	size_t response_size; /* the room that the caller gave, which a handler may reduce */
};

typedef int cm_handler(struct cm_command *command);

/* command.c */
cm_handler ucma_create_id, ucma_destroy_id, ucma_migrate_id, ucma_get_event, ucma_write_event,
	ucma_bind_ip, ucma_bind, ucma_listen, ucma_resolve_ip, ucma_resolve_addr,
	ucma_resolve_route, ucma_resolve_ib_service, ucma_connect, ucma_accept, ucma_reject,
	ucma_disconnect, ucma_notify, ucma_join_ip_mcast, ucma_join_mcast, ucma_leave_mcast;

/* option.c */
cm_handler ucma_set_option;

/* query.c */
cm_handler ucma_query, ucma_query_route, ucma_init_qp_attr;

#endif
