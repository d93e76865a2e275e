// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/event.h"

struct event *event_lock(rdma_sync_t handle)
{
	return pool_lock(POOL_EVENT, sizeof(struct event), offsetof(struct event, lock), handle);
}

void event_sample(struct event *event)
{
	if (!event->lot.count)
		return;
	if (event->binding)
		event->binding_ops->updated(event);
	lot_unpark_met(&event->lot, event_read(event), EVERY_TICKET);
}

void event_offer(struct event *event, uint64_t ticket, uint64_t previous, uint64_t value)
{
	uint64_t now;

	/*
	 * A peer may have left the previous value, and the waiters have not been tested against
	 * it.
	 */
	lot_unpark_met(&event->lot, previous, ticket);
	if (event->binding)
		event->binding_ops->updated(event);
	now = event_read(event);
	if (now != value)
		lot_unpark_met(&event->lot, value, ticket);
	lot_unpark_met(&event->lot, now, EVERY_TICKET);
}

void event_updated(rdma_sync_t handle, uint64_t ticket, uint64_t previous, uint64_t value)
{
	struct event *event = event_lock(handle);

	if (!event)
		return;
	event_offer(event, ticket, previous, value);
	lock_drop(&event->lock);
}

int event_create(const struct rdma_sync_attr *attr, rdma_sync_t *handle)
{
	struct event *event;

	if (!handle || (uintptr_t)attr->counter % sizeof(uint64_t) ||
	    !attr->window != !attr->window_size ||
	    attr->window_size > UINTPTR_MAX - (uintptr_t)attr->window)
		return EINVAL;
	event = pool_allocate(POOL_EVENT, sizeof(*event));
	if (!event)
		return ENOMEM;
	event->own_counter = 0;
	event->owns_counter = !attr->counter;
	event->updatable = event->counter = attr->counter ? attr->counter : &event->own_counter;
	event->updater_died = false;
	event->window = attr->window;
	event->window_size = attr->window_size;
	event->binding = NULL;
	TAILQ_INIT(&event->lot.fifo);
	*handle = object_publish(&event->object);
	return 0;
}
