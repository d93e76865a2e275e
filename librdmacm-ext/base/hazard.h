/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Hazard pointers. A thread pins an object, checks that it is live, uses it without
 * blocking, and unpins it. Whoever retires the object outwaits its pins, and pays for
 * the fence of both sides with membarrier(2); so a pin costs two plain stores.
 */
#ifndef LIBRDMACM_EXT_BASE_HAZARD_H
#define LIBRDMACM_EXT_BASE_HAZARD_H

#include <sys/queue.h>

#include "librdmacm-ext/base/lock.h"

struct pinner {
	_Atomic(const void *) pinned;
	bool unfenced; /* it is listed, and membarrier(2) works */
	bool listed;
	LIST_ENTRY(pinner) entry;
};

extern HIDDEN THREAD_LOCAL struct pinner pinner;

static inline void pin_unfenced(const void *object)
{
	/* The barrier in pins_outwait() orders this before the loads that follow. */
	atomic_store_explicit(&pinner.pinned, object, memory_order_release);
	atomic_signal_fence(memory_order_seq_cst);
}

void pin_fenced(const void *object);

static inline void pin(const void *object)
{
	if (likely(pinner.unfenced))
		pin_unfenced(object);
	else
		pin_fenced(object);
}

static inline void unpin(void)
{
	/* Pairs with the load in pins_outwait(). */
	atomic_store_explicit(&pinner.pinned, NULL, memory_order_release);
}

/* On return, every pin of the object sees what the caller stored before the call. */
void pins_outwait(const void *object);

#endif
