/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Queues waiters on local events, and removes them. */
#ifndef LIBRDMACM_EXT_EVENT_WAITER_H
#define LIBRDMACM_EXT_EVENT_WAITER_H

#include "librdmacm-ext/event/event.h"

/*
 * Unless this fails, the waiter is woken once, perhaps at once, or it leaves. One that
 * is not `watched` misses the updates of peers, and must poll the counter or be watched later.
 */
int event_join(struct waiter *waiter, bool watched);
/* True if its event is one that a device updates. */
bool event_watch(struct waiter *waiter);
/* False if it has been woken. Either way, the event has finished with it. */
bool event_leave(struct waiter *waiter);

/*
 * Moves the oldest waiters to another event, or cancels them if `to` is NULL. Returns how many.
 * The caller holds the lock of each event.
 */
int event_evict(struct event *from, struct event *to, int count);

#endif
