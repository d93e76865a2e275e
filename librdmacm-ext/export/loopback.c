// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/export/loopback.h"

#include "librdmacm-ext/link/connection.h"
#include "librdmacm-ext/link/queue.h"

static void observe(struct link *link, const struct operation *operation)
{
	event_updated(link->loopback.event, operation->ticket, operation->previous,
		      operation_result(operation));
}

static void end(struct link *link)
{
	if (link->loopback.mr)
		ibv_dereg_mr(link->loopback.mr);
}

static const struct link_role loopback_role = { .observe = observe,
						.end = end,
						.failure_status = EIO };

static int connect_link(struct link *link, struct event *event, const struct link *exporter)
{
	struct ibv_pd *pd = exporter->domain->pd;
	int error =
		link_create_qp(link, pd->context, pd) ?: qp_connect_to_itself(link, exporter->qp);

	if (error)
		return error;
	link->loopback.event = event->object.name;
	link->loopback.mr = ibv_reg_mr(pd, event->counter, sizeof(uint64_t),
				       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	if (!link->loopback.mr)
		return errno;
	/* observe() wakes the waiters, so no notification is needed. */
	link->info.flags = EXPORT_ARMED;
	link->info.counter =
		(struct remote_addr){ (uintptr_t)event->counter, link->loopback.mr->rkey };
	link->peer = link_local_addr(link);
	return 0;
}

int loopback_create(struct event *event, const struct link *exporter, uint64_t *handle)
{
	struct link *link = link_create(&loopback_role);
	int error;

	if (!link)
		return ENOMEM;
	error = connect_link(link, event, exporter);
	if (error) {
		link_end(link, error);
		link_free(link);
		return error;
	}
	*handle = link->object.name;
	link_unlock(link);
	return 0;
}

void loopback_destroy(uint64_t handle)
{
	struct link *link;

	queue_perform(link_lock(handle), &(struct operation){ .kind = OP_FLUSH });
	link = link_lock(handle);
	link_end(link, EBADF);
	link_free(link);
}

int loopback_perform(uint64_t handle, struct operation *operation, uint64_t value)
{
	struct link *link = link_lock(handle);

	if (!link)
		return EBADF;
	link->last_seen = value;
	return queue_perform(link, operation);
}
