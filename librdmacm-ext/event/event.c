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

/* Even a counter that only grows can pass through such a condition between two polls. */
static bool is_transient(const struct condition *condition)
{
	return (condition->how & HOW_COMPARISON) == RDMA_SYNC_EQ || condition->mask != UINT64_MAX;
}

static void watch_binding(struct event *event, struct waiter *waiter, bool watched)
{
	if (waiter->condition.how & RDMA_SYNC_FAIL_ON_DEATH)
		event->binding_ops->watch_peers(event);
	if (watched || is_transient(&waiter->condition))
		event->binding_ops->watch_counter(event, waiter);
}

static void join(struct event *event, struct waiter *waiter, bool watched)
{
	uint64_t value;

	lot_add(&event->lot, waiter);
	value = event_read(event);
	if (condition_is_met(&waiter->condition, value))
		lot_unpark(&event->lot, waiter, 0, value);
	else if (waiter->condition.how & RDMA_SYNC_FAIL_ON_DEATH && event->updater_died)
		lot_unpark(&event->lot, waiter, ECONNRESET, 0);
	else if (event->binding)
		watch_binding(event, waiter, watched);
}

int event_join(struct waiter *waiter, bool watched)
{
	struct event *event = event_lock(waiter->event);

	if (!event)
		return EBADF;
	join(event, waiter, watched);
	lock_drop(&event->lock);
	return 0;
}

/* Works even if the event has been destroyed, since the lock belongs to the pool's slot. */
static struct event *lock_event_of(const struct waiter *waiter)
{
	for (;;) {
		rdma_sync_t handle = waiter->event;
		struct event *event = event_slot(handle);

		lock_take(&event->lock);
		if (waiter->event == handle)
			return event;
		lock_drop(&event->lock);
	}
}

bool event_watch(struct waiter *waiter)
{
	struct event *event = lock_event_of(waiter);
	bool bound = waiter->queued && event->binding;

	if (bound)
		event->binding_ops->watch_counter(event, waiter);
	lock_drop(&event->lock);
	return bound;
}

bool event_leave(struct waiter *waiter)
{
	struct event *event = lock_event_of(waiter);
	bool queued = waiter->queued;

	if (queued)
		lot_remove(&event->lot, waiter);
	lock_drop(&event->lock);
	return queued;
}

int event_evict(struct event *from, struct event *to, int count)
{
	struct waiter *waiter = TAILQ_FIRST(&from->lot.fifo), *next;
	int evicted = 0;

	for (; waiter && evicted < count; waiter = next) {
		next = TAILQ_NEXT(waiter, fifo_entry);
		if (waiter->internal)
			continue;
		evicted++;
		if (!to) {
			lot_unpark(&from->lot, waiter, ECANCELED, 0);
			continue;
		}
		lot_remove(&from->lot, waiter);
		waiter->event = to->object.name;
		join(to, waiter, true);
	}
	return evicted;
}
