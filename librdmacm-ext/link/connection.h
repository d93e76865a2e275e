/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * rdma_cm's handshake. We change the QP's state ourselves, so that librdmacm never touches
 * a QP that another thread may be destroying.
 */
#ifndef LIBRDMACM_EXT_LINK_CONNECTION_H
#define LIBRDMACM_EXT_LINK_CONNECTION_H

#include <rdma/rdma_cma.h>

#include "librdmacm-ext/link/link.h"

/* A connection request that has been acknowledged. */
struct caller {
	struct rdma_cm_id *id;
	const struct rdma_cm_id *listener; /* only to be compared: it may be gone */
	struct petition petition;
	uint8_t max_incoming, max_outgoing;
};

/* The caller of these two holds the service lock and the link's. The rest goes on behind it. */
int connection_start(struct link *link, struct rdma_event_channel *channel,
		     const union address *address);
int connection_accept(struct link *link, const struct caller *caller, const char *name);
/* Leaves the ID to be destroyed. */
void connection_refuse(const struct caller *caller, int error);

/* For the service thread: handles one event. */
void connection_serve(void);

#endif
