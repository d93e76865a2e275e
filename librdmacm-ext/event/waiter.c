// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/waiter.h"

#include "librdmacm-ext/event/event.h"
#include "librdmacm-ext/export/binding.h"
#include "librdmacm-ext/import/importer.h"
#include "librdmacm-ext/service/service.h"

/* A counter that only grows can pass through such a condition between two looks. */
static bool is_fleeting(const struct condition *condition)
{
	return (condition->how & HOW_COMPARISON) == RDMA_SYNC_EQ || condition->mask != UINT64_MAX;
}

static void watch_peers(struct event *event, struct waiter *waiter, bool watched)
{
	if (waiter->condition.how & RDMA_SYNC_FAIL_ON_DEATH && event->binding->peers)
		service_expect_tick();
	if (watched || is_fleeting(&waiter->condition))
		arm_join(event, waiter);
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
		watch_peers(event, waiter, watched);
}

int waiter_join(struct waiter *waiter, bool watched)
{
	struct event *event;

	if (is_remote(waiter->event))
		return importer_join(waiter);
	event = event_lock(waiter->event);
	if (!event)
		return EBADF;
	join(event, waiter, watched);
	lock_drop(&event->lock);
	return 0;
}

/* The event may be on its way out, or gone: the lock is the slot's. */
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

bool waiter_watch(struct waiter *waiter)
{
	struct event *event;
	bool bound;

	if (is_remote(waiter->event))
		return true;
	event = lock_event_of(waiter);
	bound = waiter->queued && event->binding;
	if (bound)
		arm_join(event, waiter);
	lock_drop(&event->lock);
	return bound;
}

bool waiter_leave(struct waiter *waiter)
{
	struct event *event;
	bool queued;

	if (is_remote(waiter->event))
		return importer_leave(waiter);
	event = lock_event_of(waiter);
	queued = waiter->queued;
	if (queued)
		lot_remove(&event->lot, waiter);
	lock_drop(&event->lock);
	return queued;
}

/* Moves the oldest waiters to another event, or with none, cancels them. */
static int evict(struct event *from, struct event *to, int count)
{
	struct waiter *waiter = TAILQ_FIRST(&from->lot.arrivals), *next;
	int evicted = 0;

	for (; waiter && evicted < count; waiter = next) {
		next = TAILQ_NEXT(waiter, arrival);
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

int rdma_sync_unpark(rdma_sync_t event, int count)
{
	struct event *locked;

	if (count < 0 || is_remote(event))
		return api_result(count < 0 ? EINVAL : EREMOTE);
	locked = event_lock(event);
	if (!locked)
		return api_result(EBADF);
	count = evict(locked, NULL, count);
	lock_drop(&locked->lock);
	return count;
}

int rdma_sync_requeue(rdma_sync_t from, rdma_sync_t to, int count)
{
	bool ascending = handle_index(from) < handle_index(to);
	struct event *first, *second = NULL;

	if (count < 0 || from == to)
		return api_result(EINVAL);
	if (is_remote(from) || is_remote(to))
		return api_result(EREMOTE);
	first = event_lock(ascending ? from : to);
	if (!first)
		return api_result(EBADF);
	if (handle_index(from) != handle_index(to))
		second = event_lock(ascending ? to : from);
	if (second) {
		count = ascending ? evict(first, second, count) : evict(second, first, count);
		lock_drop(&second->lock);
	}
	lock_drop(&first->lock);
	return second ? count : api_result(EBADF);
}
