// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/event/parker.h"

#include <sched.h>

#include "librdmacm-ext/service/domain.h"
#include "librdmacm-ext/service/service.h"

struct occupant {
	struct parker parker;
	struct occupant *next;
};

/* An unpark() that comes after this finds the state, and one that came before prevents it. */
static bool announce(struct parker *parker, enum parker_state state)
{
	uint32_t awake = PARKER_AWAKE;

	return atomic_compare_exchange_strong(&parker->state, &awake, state);
}

static void sleep_on_channels(struct parker *parker, uint64_t timeout_ns)
{
	uint64_t domain = announce(parker, PARKER_LISTENING) ? service_listen(timeout_ns) : 0;

	atomic_store(&parker->state, PARKER_AWAKE);
	service_resign(domain);
}

bool park(struct parker *parker, uint64_t deadline)
{
	uint64_t now = deadline == NEVER ? 0 : monotonic_ns();

	if (now >= deadline)
		return false;
	if (unlikely(lock_holder.in_task)) {
		/* A handler may have been called by the very thread that would wake it. */
		domain_serve(EVERY_DOMAIN);
		sched_yield();
	} else if (parker->needs_device && service_become_listener(deadline - now)) {
		sleep_on_channels(parker, deadline - now);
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
	case PARKER_LISTENING:
		service_interrupt_listener();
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
