// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/lock.h"

#include <sched.h>

/* Longer than any holder that is running needs. One that was preempted needs our core. */
#define SPINS_BEFORE_YIELD 128

COLD void arbel_lock_contended(struct arbel_lock *lock)
{
	unsigned int spins = 0;

	/* The load only spares the line; the exchange pairs with arbel_unlock(). */
	while (load_relaxed(&lock->held) ||
	       __atomic_exchange_n(&lock->held, true, __ATOMIC_ACQUIRE)) {
		if (spins++ < SPINS_BEFORE_YIELD)
			cpu_relax();
		else
			sched_yield();
	}
}
