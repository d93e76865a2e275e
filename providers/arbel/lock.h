/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The data path's lock: one atomic exchange to take, one plain store to release. */
#ifndef ARBEL_LOCK_H
#define ARBEL_LOCK_H

#include <stdbool.h>

#include "util/util.h"

/* All zero is a free lock. */
struct arbel_lock {
	bool held;
};

void arbel_lock_contended(struct arbel_lock *lock);

static ALWAYS_INLINE void arbel_lock(struct arbel_lock *lock)
{
	/* Pairs with the release in arbel_unlock(). */
	if (unlikely(__atomic_exchange_n(&lock->held, true, __ATOMIC_ACQUIRE)))
		arbel_lock_contended(lock);
}

static ALWAYS_INLINE void arbel_unlock(struct arbel_lock *lock)
{
	store_release(&lock->held, false);
}

#endif
