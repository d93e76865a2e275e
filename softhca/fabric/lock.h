/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A lock in shared memory whose holder may be killed or stopped. It is taken over from one that
 * has died, or that holds it by permit (permit.h) and takes too long. A member that holds a lock
 * of its own segment cannot be made to let go, so a wait for that has a limit.
 */
#ifndef SOFTHCA_FABRIC_LOCK_H
#define SOFTHCA_FABRIC_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "softhca/fabric/permit.h"
#include "softhca/layout/fabric.h"

enum lock_result {
	LOCK_BUSY,
	LOCK_TAKEN,
	LOCK_TAKEN_OVER, /* what it guards may be half changed */
};

/* How long a holder that has no permit may keep the lock before a waiter gives up. */
#define DATA_TIMEOUT (200 * NSEC_PER_USEC) /* the request is retried later */
#define COMMAND_TIMEOUT NSEC_PER_SEC /* the command fails with EBUSY */
#define NO_TIMEOUT UINT64_MAX /* for a lock that only this process takes */

/* This process's member id. */
extern uint32_t member_self;

/* LOCK_BUSY also if `holder` is a permit that has been revoked. */
enum lock_result lock_contend(struct lock *lock, uint32_t holder, uint64_t timeout);

/* A full barrier, which region_quiesce() relies on. */
static ALWAYS_INLINE bool lock_try(struct lock *lock, uint32_t holder)
{
	uint32_t vacant = 0;

	return atomic_compare_exchange_strong(&lock->holder, &vacant, holder);
}

static ALWAYS_INLINE enum lock_result lock_acquire(struct lock *lock, uint64_t timeout)
{
	return likely(lock_try(lock, member_self)) ? LOCK_TAKEN :
						     lock_contend(lock, member_self, timeout);
}

/* The stores by which its holder releases it. They pair with lock_try() and lock_outwait(). */
#define LOCK_RELEASE(lock)                                                          \
	&(lock)->seq, atomic_load_explicit(&(lock)->seq, memory_order_relaxed) + 1, \
		&(lock)->holder, 0

static ALWAYS_INLINE void lock_release(struct lock *lock)
{
	plain_store(LOCK_RELEASE(lock));
}

/* For the first lock that a thread takes by permit, which this renews. */
enum lock_result lock_acquire_by_permit(struct lock *lock, uint64_t timeout);

/* False if it has been revoked. */
static inline bool lock_release_by_permit(struct lock *lock)
{
	return permit_store(LOCK_RELEASE(lock));
}

/*
 * Calls `change` under the lock, by permit, and again if it fails after a revocation. It must
 * fail unless its last store is done. Returns its errno, or EBUSY.
 */
int lock_and_change(struct lock *lock, int (*change)(void *argument), void *argument);

/* Waits until the present holder, if any, can store no more. False if the time runs out. */
bool lock_outwait(struct lock *lock, uint64_t timeout);

/* Lets another thread run: by spinning, then yielding, then sleeping, as `waited` grows. */
void lock_pause(uint64_t waited);

#endif
