/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A lock in shared memory whose holder may be killed or stopped. Nobody waits
 * for another process without a limit, and a dead holder's lock is inherited.
 */
#ifndef SOFTHCA_FABRIC_LOCK_H
#define SOFTHCA_FABRIC_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/util.h"

struct lock {
	_Atomic uint32_t holder; /* a member id, or 0 */
	_Atomic uint32_t turns; /* lets a watcher see progress without taking the lock */
};

enum lock_result {
	LOCK_BUSY,
	LOCK_TAKEN,
	LOCK_INHERITED, /* taken from the dead: what it guards may be half changed */
};

/* How long one holder may keep the lock before a waiter gives up. */
#define PATIENCE_DATA (200 * NSEC_PER_USEC) /* the request is retried later */
#define PATIENCE_COMMAND NSEC_PER_SEC /* the command fails with EBUSY */
#define PATIENCE_ENDLESS UINT64_MAX /* for a lock that only this process takes */

/* This process's member id. */
extern uint32_t member_self;

enum lock_result lock_contend(struct lock *lock, uint64_t patience);

/* A full barrier, which region_fence() relies on. */
static ALWAYS_INLINE bool lock_try(struct lock *lock)
{
	uint32_t vacant = 0;

	return atomic_compare_exchange_strong(&lock->holder, &vacant, member_self);
}

static ALWAYS_INLINE enum lock_result lock_acquire(struct lock *lock, uint64_t patience)
{
	return likely(lock_try(lock)) ? LOCK_TAKEN : lock_contend(lock, patience);
}

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
	/* Only the holder writes it. Pairs with the acquire in lock_outwait(). */
	atomic_store_explicit(&lock->turns,
			      atomic_load_explicit(&lock->turns, memory_order_relaxed) + 1,
			      memory_order_release);
	/* Pairs with lock_acquire(). */
	atomic_store_explicit(&lock->holder, 0, memory_order_release);
}

/* Waits for the present holder, if any, to finish its turn or die. False if it does neither. */
bool lock_outwait(struct lock *lock, uint64_t patience);

/* Lets another thread run: by spinning, then yielding, then sleeping, as `waited` grows. */
void lock_pause(uint64_t waited);

#endif
