// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/event.h"

#include "librdmacm-ext/descriptor.h"
#include "librdmacm-ext/export/arm.h"
#include "librdmacm-ext/export/binding.h"
#include "librdmacm-ext/import/importer.h"

struct event *event_lock(rdma_sync_t handle)
{
	return pool_lock(POOL_EVENT, sizeof(struct event), offsetof(struct event, lock), handle);
}

void event_sample(struct event *event)
{
	if (!event->lot.count)
		return;
	if (event->binding)
		arms_note_update(event);
	lot_unpark_met(&event->lot, event_read(event), EVERY_TICKET);
}

void event_offer(struct event *event, uint64_t ticket, uint64_t previous, uint64_t value)
{
	uint64_t now;

	/* A peer may have left the previous value, and nobody has looked at it yet. */
	lot_unpark_met(&event->lot, previous, ticket);
	if (event->binding)
		arms_note_update(event);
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
	event->owns_counter = !attr->counter;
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
	if (event->binding && lock_holder.in_task) {
		lock_drop(&event->lock);
		return EDEADLK;
	}
	object_retire(&event->object, handle);
	lock_drop(&event->lock);
	pins_outwait(event);
	if (event->binding)
		error = binding_withdraw(event->binding);

	lock_take(&event->lock);
	if (event->binding)
		arms_poll(event);
	event_sample(event);
	lot_fail(&event->lot, 0, EIDRM);
	lock_drop(&event->lock);

	if (event->binding)
		error = binding_destroy(event->binding) ?: error;
	/* Otherwise a stopped peer can still reach the slot. */
	if (!error)
		pool_free(&event->object);
	return error;
}

int rdma_sync_destroy(rdma_sync_t event)
{
	int error;

	/* A drain may need the very thread that is running the handler. */
	if (is_remote(event))
		error = lock_holder.in_task ? EDEADLK : importer_destroy(event);
	else
		error = destroy(event);
	if (error != EDEADLK)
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
	if (event->binding) {
		info->flags = event->binding->arms.sync ? RDMA_SYNC_INFO_ARMED : 0;
		info->peers = event->binding->peers;
	}
	lock_drop(&event->lock);
	return 0;
}

int rdma_sync_query(rdma_sync_t event, struct rdma_sync_info *info, size_t info_size)
{
	if (!info || info_size < sizeof(*info))
		return api_result(EINVAL);
	memset(info, 0, info_size);
	return api_result(is_remote(event) ? importer_query(event, info) : query(event, info));
}
