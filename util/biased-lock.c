// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "util/biased-lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/backoff.h"

/* Acquisitions in a row that earn the bias. It doubles each time the bias is withdrawn. */
#define FIRST_STREAK 1024u
#define MAX_DOUBLINGS 10
/* Far longer than a store can stay in another core's buffer. */
#define STORE_DRAIN_TIME (10 * NSEC_PER_MSEC)

static bool enabled;

void biased_locks_enable(void)
{
	if (!load_relaxed(&enabled))
		store_relaxed(&enabled, !syscall(SYS_membarrier,
						 MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
}

static COLD void withdraw_bias(struct biased_lock *lock)
{
	unsigned int spins = 0;

	__atomic_store_n(&lock->bias, NULL, __ATOMIC_SEQ_CST);
	/* The program may have installed a seccomp filter since. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)) {
		store_relaxed(&enabled, false);
		for (uint64_t start = monotonic_ns(); monotonic_ns() - start < STORE_DRAIN_TIME;)
			back_off(&spins);
	}
	while (load_acquire(&lock->inside))
		back_off(&spins);
}

void biased_lock_contend(struct biased_lock *lock, bool may_bias)
{
	void *me = __builtin_thread_pointer();
	unsigned int spins = 0;

	/* The load keeps a waiter from taking the cache line for writing. */
	while (load_relaxed(&lock->held) ||
	       __atomic_exchange_n(&lock->held, true, __ATOMIC_ACQUIRE))
		back_off(&spins);
	if (unlikely(load_relaxed(&lock->bias))) {
		withdraw_bias(lock);
		lock->withdrawals += may_bias && lock->withdrawals < MAX_DOUBLINGS;
		lock->streak = 0;
	}
	if (!may_bias)
		return;
	lock->streak = lock->last == me ? lock->streak + 1 : 0;
	lock->last = me;
	if (unlikely(lock->streak >= FIRST_STREAK << lock->withdrawals) && load_relaxed(&enabled) &&
	    (!lock->favourite || lock->favourite == me)) {
		store_relaxed(&lock->favourite, me);
		store_relaxed(&lock->bias, me);
	}
}
