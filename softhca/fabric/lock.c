// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/lock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/fabric/fabric.h"

/* A holder that is running lets go within this; later, it needs our core or is stopped. */
#define SPIN_TIME (20 * NSEC_PER_USEC)
#define YIELD_TIME NSEC_PER_MSEC
#define NAP_TIME (100 * NSEC_PER_USEC)

uint32_t member_self;

void lock_pause(uint64_t waited)
{
	if (waited < SPIN_TIME)
		cpu_relax();
	else if (waited < YIELD_TIME)
		sched_yield();
	else
		/* The bare call, as neither a post nor munmap() is a cancellation point. */
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = NAP_TIME }, NULL);
}

/* Returns 0 when the turn ends, the holder if it is gone, and ourselves if patience runs out. */
static uint32_t watch_turn(struct lock *lock, uint64_t patience)
{
	uint32_t turn = atomic_load_explicit(&lock->turns, memory_order_acquire);
	uint64_t start = 0;
	uint32_t holder;

	while ((holder = atomic_load(&lock->holder)) &&
	       atomic_load_explicit(&lock->turns, memory_order_acquire) == turn) {
		uint64_t now = monotonic_ns();

		if (!start)
			start = now;
		if (now - start >= SPIN_TIME && member_is_gone(holder))
			return holder;
		if (now - start > patience)
			return member_self;
		lock_pause(now - start);
	}
	return 0;
}

bool lock_outwait(struct lock *lock, uint64_t patience)
{
	return watch_turn(lock, patience) != member_self;
}

enum lock_result lock_contend(struct lock *lock, uint64_t patience)
{
	for (;;) {
		uint32_t holder = watch_turn(lock, patience);

		if (holder == member_self)
			return LOCK_BUSY;
		if (atomic_compare_exchange_strong(&lock->holder, &holder, member_self))
			return holder ? LOCK_INHERITED : LOCK_TAKEN;
	}
}
