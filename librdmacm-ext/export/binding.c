// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/export/binding.h"

#include <stdlib.h>

#include "librdmacm-ext/export/export.h"
#include "librdmacm-ext/export/loopback.h"
#include "librdmacm-ext/service/service.h"

/* The tick probes each connection, which is how a dead host is found. */
static void watch_peers(struct event *event)
{
	if (event->binding->peers)
		service_expect_tick();
}

static const struct binding_ops binding_ops = {
	.updated = arms_note_update,
	.watch_counter = arm_join,
	.watch_peers = watch_peers,
};

int binding_get(rdma_sync_t handle, struct binding **result)
{
	struct event *event = event_lock(handle);

	if (!event)
		return handle_tag(handle) == POOL_LINK ? EREMOTE : EBADF;
	if (!event->binding && (event->binding = calloc(1, sizeof(*event->binding)))) {
		event->binding->event = event;
		event->binding_ops = &binding_ops;
	}
	*result = event->binding;
	lock_drop(&event->lock);
	return *result ? 0 : ENOMEM;
}

static int start_loopback(struct binding *binding, const struct link *exporter)
{
	struct event *event = binding->event;
	uint64_t loopback;
	int error = loopback_create(event, exporter, &loopback);

	if (error)
		return error;
	lock_take(&event->lock);
	binding->loopback = loopback;
	event->updatable = NULL;
	hazards_synchronize(event);
	lock_drop(&event->lock);
	return 0;
}

int binding_admit(struct binding *binding, const struct link *exporter, bool updates)
{
	struct domain *domain = exporter->domain, *first = binding->domain;

	if (first && first->guid != domain->guid &&
	    !(first->shares_atomics && domain->shares_atomics))
		return EXDEV;
	if (!first)
		binding->domain = domain_hold(domain);
	if (!domain->shares_atomics)
		return updates && !binding->loopback ? start_loopback(binding, exporter) : 0;
	/* An arm's key outlives an export, and we cannot cut a program's QP off from it. */
	if (!binding->arms.sync && !exporter->attached && domain->max_arms > OWN_ARMS)
		arms_create(binding->event, domain, first);
	return 0;
}

int binding_perform(rdma_sync_t handle, struct operation *operation)
{
	struct event *event = event_lock(handle);
	uint64_t loopback, value;

	if (!event)
		return EBADF;
	loopback = event->binding ? event->binding->loopback : 0;
	operation->ticket = event->lot.tickets;
	value = event_read(event);
	lock_drop(&event->lock);
	return loopback ? loopback_perform(loopback, operation, value) : EAGAIN;
}

int binding_withdraw(struct binding *binding)
{
	int error = exports_destroy(binding);

	if (binding->loopback)
		loopback_destroy(binding->loopback);
	return error;
}

int binding_destroy(struct binding *binding)
{
	int error = arms_destroy(binding->event);

	if (binding->domain)
		domain_put(binding->domain);
	free(binding);
	return error;
}
