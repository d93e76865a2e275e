/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A lock between the threads of one process that costs its regular user two plain
 * stores. A locked instruction would be a third of a post, and most queues are
 * only ever used by one thread.
 *
 * It starts as a spin lock. A thread that takes it many times in a row is given
 * the bias, and from then on only sets `inside` and checks that the bias is still
 * its own. Any other thread withdraws the bias and calls membarrier(), which
 * supplies the fence that the regular user left out, and then waits for `inside`.
 */
#ifndef UTIL_BIASED_LOCK_H
#define UTIL_BIASED_LOCK_H

#include <stdbool.h>

#include "util/util.h"

/* All zero is a free lock. */
struct biased_lock {
	void *bias; /* a thread pointer, or NULL */
	uint8_t inside;
	bool held;
	bool waived; /* set before first use, where the program has promised that none is needed */
	/* The rest is guarded by `held`. */
	uint8_t withdrawals;
	uint32_t streak;
	void *last;
	void *favourite; /* the bias goes to no other, so `inside` has one writer for ever */
};

/* Until this has been called, or if the kernel refuses, no lock is ever biased. */
void biased_locks_enable(void);

void biased_lock_contend(struct biased_lock *lock, bool may_bias);

static ALWAYS_INLINE bool biased_lock_enter(struct biased_lock *lock)
{
	void *me = __builtin_thread_pointer();

	if (unlikely(load_relaxed(&lock->bias) != me))
		return false;
	store_relaxed(&lock->inside, 1);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	if (likely(load_acquire(&lock->bias) == me))
		return true;
	store_release(&lock->inside, 0);
	return false;
}

static ALWAYS_INLINE void biased_lock(struct biased_lock *lock)
{
	if (unlikely(!biased_lock_enter(lock)) && !lock->waived)
		biased_lock_contend(lock, true);
}

/* For a thread that should not become the regular user, however often it comes. */
static inline void biased_lock_visit(struct biased_lock *lock)
{
	if (!biased_lock_enter(lock))
		biased_lock_contend(lock, false);
}

/* The releases pair with the acquires in biased_lock_contend(). */
static ALWAYS_INLINE void biased_unlock(struct biased_lock *lock)
{
	if (likely(load_relaxed(&lock->favourite) == __builtin_thread_pointer() &&
		   load_relaxed(&lock->inside)))
		store_release(&lock->inside, 0);
	else
		store_release(&lock->held, false);
}

static ALWAYS_INLINE bool biased_lock_is_taken(const struct biased_lock *lock)
{
	return load_acquire(&lock->inside) || load_acquire(&lock->held);
}

/* For a signal handler: whether it has interrupted a biased_lock() of its thread's. */
static inline bool biased_lock_is_ours(const struct biased_lock *lock)
{
	void *me = __builtin_thread_pointer();

	return load_relaxed(&lock->inside) ?
		       load_relaxed(&lock->favourite) == me :
		       load_relaxed(&lock->held) && load_relaxed(&lock->last) == me;
}

#endif
