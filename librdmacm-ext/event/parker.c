// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/parker.h"

#include <sched.h>

struct waitq_entry {
	struct parker parker;
	struct waitq_entry *next;
};

_Atomic(const struct park_ops *) park_ops;

bool park(struct parker *parker, uint64_t deadline)
{
	const struct park_ops *ops = park_ops;
	uint64_t now = deadline == NEVER ? 0 : monotonic_ns();

	if (now >= deadline)
		return false;
	if (unlikely(lock_holder.in_task)) {
		/* A handler may have been called by the very thread that would wake it. */
		if (ops)
			ops->poll();
		sched_yield();
	} else if (!parker->needs_device || !ops || !ops->sleep(parker, deadline - now)) {
		if (parker_announce(parker, PARKER_ASLEEP))
			futex_sleep(&parker->state, PARKER_ASLEEP, deadline);
		atomic_store(&parker->state, PARKER_AWAKE);
	}
	return true;
}

void unpark(struct parker *parker)
{
	switch (atomic_exchange(&parker->state, PARKER_UNPARKED)) {
	case PARKER_ASLEEP:
		defer_wake(&parker->state);
		break;
	case PARKER_IN_EPOLL:
		park_ops->interrupt();
		break;
	default:
		break;
	}
}

bool waitq_wait(struct waitq *waitq, struct lock *lock, uint64_t deadline)
{
	struct waitq_entry entry = { .parker.needs_device = true, .next = waitq->first }, **link;
	bool in_time;

	waitq->first = &entry;
	lock_drop(lock);
	in_time = park(&entry.parker, deadline);
	lock_take(lock);
	for (link = &waitq->first; *link != &entry; link = &(*link)->next)
		;
	*link = entry.next;
	return in_time;
}

void waitq_wake(struct waitq *waitq)
{
	for (struct waitq_entry *entry = waitq->first; entry; entry = entry->next)
		unpark(&entry->parker);
}
