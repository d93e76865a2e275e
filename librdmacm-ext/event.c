// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event.h"

#include "librdmacm-ext/descriptor.h"

struct event *event_lock(rdma_sync_t handle)
{
	struct event *event = pool_find(POOL_EVENT, sizeof(*event), handle);

	if (!event)
		return NULL;
	lock_take(&event->lock);
	if (object_is(&event->object, handle))
		return event;
	lock_drop(&event->lock);
	return NULL;
}

void event_sample(struct event *event)
{
	lot_unpark_met(&event->lot, event_read(event), EVERY_TICKET);
}

void event_updated(rdma_sync_t handle, uint64_t ticket, uint64_t previous, uint64_t value)
{
	struct event *event = event_lock(handle);
	uint64_t now;

	if (!event)
		return;
	/* A peer may have left the previous value, and nobody has looked at it yet. */
	lot_unpark_met(&event->lot, previous, ticket);
	now = event_read(event);
	if (now != value)
		lot_unpark_met(&event->lot, value, ticket);
	lot_unpark_met(&event->lot, now, EVERY_TICKET);
	lock_drop(&event->lock);
}

static int create(const struct rdma_sync_attr *attr, rdma_sync_t *handle)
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
	event->updatable = event->counter = attr->counter ? attr->counter : &event->own_counter;
	event->updater_died = false;
	event->window = attr->window;
	event->window_size = attr->window_size;
	event->binding = NULL;
	TAILQ_INIT(&event->lot.arrivals);
	*handle = object_publish(&event->object);
	return 0;
}

int rdma_sync_create(const struct rdma_sync_attr *attr, size_t attr_size, rdma_sync_t *event)
{
	struct rdma_sync_attr copy;
	int error = api_copy_in(&copy, sizeof(copy), attr, attr_size);

	return api_result(error ? error : create(&copy, event));
}

static int destroy(rdma_sync_t handle)
{
	struct event *event = event_lock(handle);
	int error = 0;

	if (!event)
		return EBADF;
	object_retire(&event->object, handle);
	lock_drop(&event->lock);
	pins_outwait(event);

	lock_take(&event->lock);
	event_sample(event);
	lot_fail(&event->lot, 0, EIDRM);
	lock_drop(&event->lock);

	/* Otherwise a stopped peer can still reach the slot. */
	if (!error)
		pool_free(&event->object);
	return error;
}

int rdma_sync_destroy(rdma_sync_t event)
{
	int error = destroy(event);

	descriptor_close(event);
	return api_result(error);
}

static int query(rdma_sync_t handle, struct rdma_sync_info *info)
{
	struct event *event = event_lock(handle);

	if (!event)
		return EBADF;
	info->window_size = event->window_size;
	info->waiters = event->lot.count;
	lock_drop(&event->lock);
	return 0;
}

int rdma_sync_query(rdma_sync_t event, struct rdma_sync_info *info, size_t info_size)
{
	if (!info || info_size < sizeof(*info))
		return api_result(EINVAL);
	memset(info, 0, info_size);
	return api_result(query(event, info));
}
