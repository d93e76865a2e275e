// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/fabric/lock.h"

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/fabric/fabric.h"

/* A holder that is running lets go within this; later, it needs our core or is stopped. */
#define SPIN_TIME (20 * NSEC_PER_USEC)
#define YIELD_TIME NSEC_PER_MSEC
#define NAP_TIME (100 * NSEC_PER_USEC)
/* By now it is more likely stopped than waiting for a CPU. A mistake only costs it a retry. */
#define REVOCATION_TIME (50 * NSEC_PER_MSEC)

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

/* False if the time runs out. Otherwise `*last` is the holder to take over from, or 0. */
static bool watch_holder(struct lock *lock, uint64_t timeout, uint32_t *last)
{
	uint32_t seq = atomic_load_explicit(&lock->seq, memory_order_acquire);
	uint64_t start = 0;
	uint32_t holder;

	*last = 0;
	while ((holder = atomic_load(&lock->holder)) &&
	       atomic_load_explicit(&lock->seq, memory_order_acquire) == seq) {
		uint64_t now = monotonic_ns();

		/* A takeover changes the holder and not `seq`. */
		if (holder != *last)
			start = now;
		*last = holder;
		if (!(holder & PERMIT_IS_REVOCABLE)) {
			if (now - start >= SPIN_TIME && member_is_gone(holder))
				return true;
			if (now - start > timeout)
				return false;
		} else if (now - start > REVOCATION_TIME ||
			   (now - start >= SPIN_TIME && permit_has_lapsed(holder))) {
			if (permit_revoke(holder))
				return true;
			if (now - start > timeout)
				return false;
		}
		lock_pause(now - start);
	}
	*last = 0;
	return true;
}

bool lock_outwait(struct lock *lock, uint64_t timeout)
{
	return watch_holder(lock, timeout, &(uint32_t){ 0 });
}

enum lock_result lock_contend(struct lock *lock, uint32_t holder, uint64_t timeout)
{
	uint32_t last;

	while ((holder == member_self || permit_is_valid()) && watch_holder(lock, timeout, &last))
		if (atomic_compare_exchange_strong(&lock->holder, &last, holder))
			return last ? LOCK_TAKEN_OVER : LOCK_TAKEN;
	return LOCK_BUSY;
}

enum lock_result lock_acquire_by_permit(struct lock *lock, uint64_t timeout)
{
	enum lock_result result;

	do {
		permit_renew();
		result = lock_contend(lock, held_permit.id, timeout);
	} while (result == LOCK_BUSY && !permit_is_valid());
	return result;
}

int lock_and_change(struct lock *lock, int (*change)(void *argument), void *argument)
{
	int error;

	/* Without the lock to the end, a refusal may rest on what was half changed. */
	do {
		if (!lock_acquire_by_permit(lock, COMMAND_TIMEOUT))
			return EBUSY;
		error = change(argument);
	} while (!lock_release_by_permit(lock) && error);
	return error;
}
