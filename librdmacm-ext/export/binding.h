/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An event's state for remote access, from its first export until it is destroyed. */
#ifndef LIBRDMACM_EXT_EXPORT_BINDING_H
#define LIBRDMACM_EXT_EXPORT_BINDING_H

#include "librdmacm-ext/event/operation.h"
#include "librdmacm-ext/export/arm.h"

struct link;

struct binding {
	struct event *event;

	/* Under the service lock. */
	LIST_HEAD(, export) exports;
	uint32_t revokers; /* threads in rdma_sync_revoke() */
	struct waitq waitq; /* where rdma_sync_destroy() waits for them */
	struct domain *domain; /* of the first exporter */

	/* Under the event's lock. */
	uint32_t peers;
	struct arms arms;
	uint64_t loopback; /* a link, or 0; see loopback.h */
};

/* Creates it on first use. The caller holds the service lock. */
int binding_get(rdma_sync_t handle, struct binding **result);
/* Sets up arms or a loopback link, as the exporter's device needs. Under the service lock. */
int binding_admit(struct binding *binding, const struct link *exporter, bool updates);

/* Sends the operation over the loopback link, as queue_perform() does. EAGAIN if there is none. */
int binding_perform(rdma_sync_t handle, struct operation *operation);

/* Ends all access by devices to a retired event. EBUSY if a stopped peer may still have some. */
int binding_withdraw(struct binding *binding);
/* After binding_withdraw(), once the waiters have gone. */
int binding_destroy(struct binding *binding);

#endif
