/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Queues waiters on local events, and removes them. */
#ifndef LIBRDMACM_EXT_EVENT_WAITER_H
#define LIBRDMACM_EXT_EVENT_WAITER_H

#include "librdmacm-ext/event/event.h"

/*
 * Unless this fails, the waiter is woken once, perhaps at once, or is removed by event_leave(). If
 * it is not `watched`, peers' updates may not wake it: its thread must poll the counter, or call
 * event_watch() before it sleeps.
 */
int event_join(struct waiter *waiter, bool watched);
/* Makes it watched. True if it is still queued on an event that peers can update. */
bool event_watch(struct waiter *waiter);
/* False if it has been woken already. Either way, the caller may then free it. */
bool event_leave(struct waiter *waiter);

/*
 * Moves the oldest waiters to another event, or cancels them if `to` is NULL. Returns how many.
 * The caller holds the lock of each event.
 */
int event_evict(struct event *from, struct event *to, int count);

#endif
