/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a thread sleeps on. It lives on that thread's stack, so it is unparked only
 * under a lock that the thread takes before it leaves.
 */
#ifndef LIBRDMACM_EXT_EVENT_PARKER_H
#define LIBRDMACM_EXT_EVENT_PARKER_H

#include "librdmacm-ext/base/lock.h"

/* About what it costs to sleep and be woken. */
#define SPIN_NS (10 * NSEC_PER_USEC)

enum parker_state {
	PARKER_AWAKE,
	PARKER_UNPARKED,
	PARKER_ASLEEP,
	PARKER_LISTENING
};

struct parker {
	_Atomic uint32_t state;
	bool needs_device; /* a completion may be what ends the wait */
};

/*
 * Sleeps unless it has been unparked since the last call. It may return for no reason.
 * False, without sleeping, once the deadline has passed.
 */
bool park(struct parker *parker, uint64_t deadline);
void unpark(struct parker *parker);

/* Threads that wait for something to change, under the lock that guards it. */
struct room {
	struct occupant *occupants;
};

/* Drops the lock while it parks. False once the deadline has passed. */
bool room_wait(struct room *room, struct lock *lock, uint64_t deadline);
void room_wake(struct room *room);

#endif
