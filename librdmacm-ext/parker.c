// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/parker.h"

#include <sched.h>

struct guest {
	struct parker parker;
	struct guest *next;
};

/* An unpark() that comes after this finds the state, and one that came before prevents it. */
static bool announce(struct parker *parker, enum parker_state state)
{
	uint32_t awake = PARKER_AWAKE;

	return atomic_compare_exchange_strong(&parker->state, &awake, state);
}

bool park(struct parker *parker, uint64_t deadline)
{
	uint64_t now = deadline == NEVER ? 0 : monotonic_ns();

	if (now >= deadline)
		return false;
	if (unlikely(lock_holder.in_task)) {
		/* A handler may have been called by the very thread that would wake it. */
		sched_yield();
	} else {
		if (announce(parker, PARKER_ASLEEP))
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
	default:
		break;
	}
}

bool room_wait(struct room *room, struct lock *lock, uint64_t deadline)
{
	struct guest guest = { .parker.needs_device = true, .next = room->guests }, **place;
	bool in_time;

	room->guests = &guest;
	lock_drop(lock);
	in_time = park(&guest.parker, deadline);
	lock_take(lock);
	for (place = &room->guests; *place != &guest; place = &(*place)->next)
		;
	*place = guest.next;
	return in_time;
}

void room_wake(struct room *room)
{
	for (struct guest *guest = room->guests; guest; guest = guest->next)
		unpark(&guest->parker);
}
