// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/parker.h"

#include <sched.h>

struct occupant {
	struct parker parker;
	struct occupant *next;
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
	case PARKER_LISTENING:
		park_ops->interrupt();
		break;
	default:
		break;
	}
}

bool room_wait(struct room *room, struct lock *lock, uint64_t deadline)
{
	struct occupant occupant = { .parker.needs_device = true, .next = room->occupants },
			**place;
	bool in_time;

	room->occupants = &occupant;
	lock_drop(lock);
	in_time = park(&occupant.parker, deadline);
	lock_take(lock);
	for (place = &room->occupants; *place != &occupant; place = &(*place)->next)
		;
	*place = occupant.next;
	return in_time;
}

void room_wake(struct room *room)
{
	for (struct occupant *occupant = room->occupants; occupant; occupant = occupant->next)
		unpark(&occupant->parker);
}
