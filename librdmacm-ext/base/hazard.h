/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Hazard pointers, one to a thread. A reader sets its own to an object, checks that the object is
 * live, uses it without blocking, and clears the pointer. Whoever retires an object waits until no
 * pointer names it, and fences the readers with membarrier(2), so a reader makes only two plain
 * stores.
 */
#ifndef LIBRDMACM_EXT_BASE_HAZARD_H
#define LIBRDMACM_EXT_BASE_HAZARD_H

#include <sys/queue.h>

#include "librdmacm-ext/base/lock.h"

struct hazard {
	_Atomic(const void *) pointer;
	bool unfenced; /* it is listed, and membarrier(2) works */
	bool listed;
	LIST_ENTRY(hazard) entry;
};

extern HIDDEN THREAD_LOCAL struct hazard hazard;

static inline void hazard_set_unfenced(const void *object)
{
	/* The barrier in hazards_synchronize() orders this before the loads that follow. */
	atomic_store_explicit(&hazard.pointer, object, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
}

void hazard_set_fenced(const void *object);

static inline void hazard_set(const void *object)
{
	if (likely(hazard.unfenced))
		hazard_set_unfenced(object);
	else
		hazard_set_fenced(object);
}

static inline void hazard_clear(void)
{
	/* Pairs with the load in hazards_synchronize(). */
	atomic_store_explicit(&hazard.pointer, NULL, memory_order_release);
}

/* Waits for the current readers. Later ones see what the caller stored before the call. */
void hazards_synchronize(const void *object);

#endif
