// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/import/importer.h"

#include "librdmacm-ext/link/queue.h"
#include "librdmacm-ext/service/service.h"

static const struct message farewell = { .type = MESSAGE_CLOSE };

static struct link *link_of(const struct waiter *waiter)
{
	return pool_follow(POOL_LINK, sizeof(struct link), waiter->event);
}

static void tell_of_wait(const struct waiter *waiter, enum message_type type)
{
	const struct condition *condition = &waiter->condition;

	queue_message(link_of(waiter),
		      &(struct message){ .type = type,
					 .wait = { waiter->ticket, condition->how,
						   condition->operand, condition->mask } });
}

static void cancel_proxy(struct waiter *waiter)
{
	tell_of_wait(waiter, MESSAGE_CANCEL);
}

static void wake_waiter(struct lot *lot, const struct message *message)
{
	const struct condition condition = { message->wait.operand, message->wait.mask,
					     message->wait.how };
	struct waiter *waiter = lot_find(lot, &condition, message->wait.ticket);

	if (!waiter)
		return;
	waiter->unwatch = NULL;
	lot_unpark(lot, waiter, wire_error(message->status), message->value);
}

static int receive(struct link *link, const struct message *message)
{
	struct importer *importer = &link->importer;

	if (message->type == MESSAGE_WOKEN) {
		wake_waiter(&importer->lot, message);
		return 0;
	}
	if (message->type != MESSAGE_CLOSE && message->type != MESSAGE_CLOSE_AT)
		return EPROTO;
	link_close(link, wire_error(message->status) ?: EIDRM, &farewell);
	importer->has_last_value = message->type == MESSAGE_CLOSE_AT;
	importer->last_value = message->value;
	if (importer->has_last_value)
		lot_unpark_met(&importer->lot, message->value, EVERY_TICKET);
	lot_fail(&importer->lot, 0, link->status);
	return 0;
}

/* Our own updates can overtake our waits on their way into the owner's lot. */
static void observe(struct link *link, const struct operation *operation)
{
	struct lot *lot = &link->importer.lot;

	if (lot->count) {
		lot_unpark_met(lot, operation->previous, operation->ticket);
		lot_unpark_met(lot, operation_result(operation), operation->ticket);
	}
}

static bool tick(struct link *link)
{
	return link->importer.lot.count;
}

static void leave(struct link *link, int exit_status)
{
	link_close(link, ESHUTDOWN,
		   &(struct message){ .type = MESSAGE_CLOSE,
				      .status = wire_status(exit_status ? ECONNRESET : 0) });
}

static void end(struct link *link)
{
	lot_fail(&link->importer.lot, 0, link->status);
}

static const struct link_role importer_role = {
	.receive = receive,
	.observe = observe,
	.tick = tick,
	.exit = leave,
	.end = end,
	.loss = EOWNERDEAD,
};

struct link *importer_create(void)
{
	struct link *link = link_create(&importer_role);

	if (link)
		TAILQ_INIT(&link->importer.lot.arrivals);
	return link;
}

static inline struct link *lock_importer(rdma_sync_t handle)
{
	struct link *link = link_lock(handle);

	if (likely(!link || link->is_imported))
		return link;
	link_unlock(link);
	return NULL;
}

/* For a link that has ended. */
static int lost_adds(const struct link *link)
{
	return queue_has_unconfirmed_adds(&link->queue) ? link->cause : 0;
}

int importer_destroy(rdma_sync_t handle)
{
	struct link *link = lock_importer(handle);
	int error;

	if (!link)
		return EBADF;
	link->is_imported = false;
	link_close(link, EIDRM, &farewell);
	lot_fail(&link->importer.lot, 0, EIDRM);
	link_drain(link);
	error = lost_adds(link);
	link_free(link);
	return error;
}

int importer_query(rdma_sync_t handle, struct rdma_sync_info *info)
{
	struct link *link = lock_importer(handle);

	if (!link)
		return EBADF;
	info->window_size = link->grant.window_size;
	info->waiters = link->importer.lot.count;
	info->flags = RDMA_SYNC_INFO_REMOTE;
	if (link->importer.read_only)
		info->flags |= RDMA_SYNC_INFO_READ_ONLY;
	if (link->grant.flags & GRANT_ARMED)
		info->flags |= RDMA_SYNC_INFO_ARMED;
	link_unlock(link);
	return 0;
}

int importer_perform(rdma_sync_t handle, struct operation *operation)
{
	struct link *link = lock_importer(handle);
	int error;

	if (!link)
		return EBADF;
	if (link->importer.read_only &&
	    (operation_updates(operation) || operation->kind == OP_WRITE))
		error = EACCES;
	else
		error = operation_check_bounds(operation, link->grant.window_size);
	if (error) {
		link_unlock(link);
		return error;
	}
	operation->ticket = link->importer.lot.tickets;
	return queue_perform(link, operation);
}

int importer_post_add(rdma_sync_t handle, uint64_t amount)
{
	struct link *link = lock_importer(handle);
	int error;

	if (unlikely(!link))
		return EBADF;
	error = link->importer.read_only ? EACCES : queue_post_add(link, amount);
	link_unlock(link);
	return error;
}

/* An owner may close the moment that our last add wakes it, and that is no failure. */
int importer_flush(rdma_sync_t handle)
{
	struct link *link = lock_importer(handle);
	int error;

	if (!link)
		return EBADF;
	if (!link->status)
		return queue_perform(link, &(struct operation){ .kind = OP_FLUSH });
	link_drain(link);
	error = object_is(&link->object, handle) ? lost_adds(link) : EIDRM;
	link_unlock(link);
	return error;
}

int importer_join(struct waiter *waiter)
{
	struct link *link = lock_importer(waiter->event);
	struct importer *importer;
	int error = 0;

	if (!link)
		return EBADF;
	importer = &link->importer;
	if (!link->status) {
		lot_add(&importer->lot, waiter);
		waiter->unwatch = cancel_proxy;
		tell_of_wait(waiter, MESSAGE_WAIT);
		service_expect_tick();
		link_attend(link);
	} else if (importer->has_last_value &&
		   condition_is_met(&waiter->condition, importer->last_value)) {
		waiter_finish(waiter, 0, importer->last_value);
	} else {
		error = link->status;
	}
	link_unlock(link);
	return error;
}

/* The link may be gone: the lock is the slot's. */
bool importer_leave(struct waiter *waiter)
{
	struct link *link = link_of(waiter);
	bool queued;

	lock_take(&link->lock);
	queued = waiter->queued;
	if (queued) {
		lot_remove(&link->importer.lot, waiter);
		link_attend(link);
	}
	link_unlock(link);
	return queued;
}
