/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Locks, and the work that has to wait until a thread holds none: waking sleepers,
 * and tasks, which may then take any lock. A chain of tasks is a loop, not a recursion.
 *
 * The order is: descriptors, the service, a link, an event, an async context; then
 * domains, and last those that guard only a list or a pool.
 */
#ifndef LIBRDMACM_EXT_BASE_LOCK_H
#define LIBRDMACM_EXT_BASE_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

#include "librdmacm-ext/base/api.h"

/* All zeros is unlocked, so a lock in a pool outlives the objects that it guards. */
struct lock {
	_Atomic uint32_t state;
};

enum {
	LOCK_FREE,
	LOCK_HELD,
	LOCK_CONTENDED
};

struct task {
	struct task *next;
	void (*run)(struct task *task);
};

struct lock_holder {
	uint32_t held;
	bool has_work;
	bool in_task;
};

extern HIDDEN THREAD_LOCAL struct lock_holder lock_holder;

void futex_sleep(_Atomic uint32_t *word, uint32_t expected, uint64_t deadline);

/* The caller of either holds a lock. The word may be gone by the time that it is woken. */
void defer_wake(_Atomic uint32_t *word);
void defer_task(struct task *task);

void lock_contend(struct lock *lock);
void lock_run_deferred(void);

static inline bool lock_try(struct lock *lock)
{
	uint32_t expected = LOCK_FREE;

	if (!atomic_compare_exchange_strong(&lock->state, &expected, LOCK_HELD))
		return false;
	lock_holder.held++;
	return true;
}

static inline void lock_take(struct lock *lock)
{
	if (unlikely(!lock_try(lock)))
		lock_contend(lock);
}

void futex_wake(_Atomic uint32_t *word);

static inline void lock_drop(struct lock *lock)
{
	if (unlikely(atomic_exchange(&lock->state, LOCK_FREE) == LOCK_CONTENDED))
		futex_wake(&lock->state);
	if (!--lock_holder.held && unlikely(lock_holder.has_work))
		lock_run_deferred();
}

#endif
