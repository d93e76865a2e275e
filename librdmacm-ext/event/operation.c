// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/operation.h"

static int copy_locally(const struct event *event, const struct operation *operation)
{
	int error = operation_check_bounds(operation, event->window_size);

	if (error || !operation->length)
		return error;
	if (operation->kind == OP_WRITE)
		memmove(event->window + operation->offset, operation->data, operation->length);
	else
		memmove(operation->data, event->window + operation->offset, operation->length);
	return 0;
}

static int update_locally(rdma_sync_t handle, struct operation *operation)
{
	struct event *event = event_protect(handle);
	struct update update;
	uint64_t *counter;

	if (!event)
		return EBADF;
	if (operation->kind == OP_SET)
		event->updater_died = false;
	counter = event->updatable;
	if (!counter) {
		hazard_clear();
		return EAGAIN;
	}
	update = update_counter(event, counter, operation->kind, operation->value);
	hazard_clear();
	operation->previous = update.previous;
	if (update.has_waiters)
		event_updated(handle, update.ticket, update.previous, operation_result(operation));
	return 0;
}

int event_perform(rdma_sync_t handle, struct operation *operation)
{
	if (operation->kind == OP_GET)
		return event_get(handle, &operation->previous);
	if (operation_copies(operation)) {
		struct event *event = event_protect(handle);
		int error = event ? copy_locally(event, operation) : EBADF;

		hazard_clear();
		if (error || !operation->value)
			return error;
		operation->kind = OP_ADD;
		operation->length = 0;
	}
	return update_locally(handle, operation);
}
