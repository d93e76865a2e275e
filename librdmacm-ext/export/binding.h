/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an event gains when it is first exported, and keeps until it is destroyed. */
#ifndef LIBRDMACM_EXT_EXPORT_BINDING_H
#define LIBRDMACM_EXT_EXPORT_BINDING_H

#include "librdmacm-ext/event/operation.h"
#include "librdmacm-ext/export/arm.h"

struct link;

struct binding {
	struct event *event;

	/* Under the service lock. */
	LIST_HEAD(, export) exports;
	uint32_t revokers;
	struct room room; /* where the destroyer outwaits them */
	struct domain *domain; /* of the first guest */

	/* Under the event's lock. */
	uint32_t peers;
	struct arms arms;
	uint64_t loopback; /* the link that carries our own updates, if only a device may make them
			    */
};

/* The callers of these two hold the service lock. */
int binding_get(rdma_sync_t handle, struct binding **result);
/* Prepares the counter for a guest's device. */
int binding_admit(struct binding *binding, const struct link *guest, bool updates);

/* As operation_perform(); or EAGAIN if the CPU may update the counter itself. */
int binding_perform(rdma_sync_t handle, struct operation *operation);

/* Ends all access by devices to a retired event. EBUSY if a stopped peer may still have some. */
int binding_withdraw(struct binding *binding);
/* Once its waiters have gone too. */
int binding_destroy(struct binding *binding);

#endif
