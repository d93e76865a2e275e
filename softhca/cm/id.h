/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An rdma_cm_id: its addresses, its port and the order in which it may be used.
 * Everything is under the device lock, and returns 0 or an errno.
 */
#ifndef SOFTHCA_CM_ID_H
#define SOFTHCA_CM_ID_H

#include "softhca/cm/channel.h"
#include "softhca/cm/connection.h"
#include "softhca/cm/route.h"

enum id_state {
	ID_IDLE,
	ID_BOUND,
	ID_LISTENING,
	ID_ADDRESS_RESOLVED,
	ID_ROUTE_RESOLVED,
	ID_CONNECTION, /* connecting or connected: `connection` has the state */
	ID_REMOVED, /* with its device; it can only be destroyed */
};

enum family_option {
	FAMILY_DEFAULT,
	FAMILY_ONE,
	FAMILY_ANY,
};

struct cm_id {
	struct object object; /* a listener's child has no user handle until it is accepted */
	struct channel *channel; /* NULL until the program has been told of a listener's child */
	LIST_ENTRY(cm_id) entry;
	uint32_t events_queued, events_reported;

	enum id_state state;
	uint16_t space;
	uint8_t qp_type; /* enum ibv_qp_type */
	struct cm_address source, destination;
	struct binding *binding;
	bool is_attached;
	struct attachment attachment;
	struct cm_path path;
	struct connection *connection;
	LIST_HEAD(, cm_group) groups;

	bool reuse_address, has_ack_timeout;
	enum family_option family_option;
	uint8_t type_of_service, ack_timeout;

	/* A listener posts this many more requests. The rest wait until the program takes some. */
	uint32_t backlog_room;
	struct cm_events waiting;
	struct cm_event *request; /* a child's, until the program takes it */
};

/* NULL if memory or the table is exhausted. */
struct cm_id *id_create(uint16_t space, uint8_t qp_type);
void id_destroy(struct cm_id *id);
/* Gives up its port and its connection. */
void id_retire(struct cm_id *id);

/* Gives the id, with its queued events, to `channel`. */
void id_move(struct cm_id *id, struct channel *channel);

int id_bind(struct cm_id *id, const struct cm_address *address);
int id_listen(struct cm_id *id, uint32_t backlog);

/* `source` counts only if the id is not yet bound, and its family may be AF_UNSPEC. */
int id_resolve_address(struct cm_id *id, const struct cm_address *source,
		       const struct cm_address *destination);
/* `path` is the program's own choice, or NULL. */
int id_resolve_route(struct cm_id *id, const struct cm_path *path);

int id_set_reuse_address(struct cm_id *id, bool reuse);
int id_set_one_family(struct cm_id *id, bool one_family);

bool id_is_datagram(const struct cm_id *id);
uint32_t id_qkey(const struct cm_id *id);

/* Posts a connection request to its listener, as soon as the backlog has room. */
void id_queue_request(struct cm_event *event);
/* The program has taken this connection request, and with it the child id. */
void id_request_taken(const struct cm_event *event);
/* Destroys a child id whose request the program has not taken, and now never will. */
void id_drop_child(struct cm_id *child);

/*
 * Ends the device's ids: each gets DEVICE_REMOVAL and can then only be destroyed,
 * and its peer is disconnected. A wildcard listener has no device, and stays.
 */
void cm_device_removed(unsigned int device);

/* Gives ADDR_CHANGE to the ids that use the GID. They go on as before. */
void cm_address_changed(const uint8_t old_gid[16]);

#endif
