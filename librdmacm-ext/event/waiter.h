/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Brings waiters to their events, local or remote, and takes them away. */
#ifndef LIBRDMACM_EXT_EVENT_WAITER_H
#define LIBRDMACM_EXT_EVENT_WAITER_H

#include "librdmacm-ext/event/lot.h"

/*
 * Unless this fails, the waiter is woken once, perhaps at once, or it leaves. One that
 * is not `watched` misses the updates of peers, and must poll the counter or be watched later.
 */
int waiter_join(struct waiter *waiter, bool watched);
/* True if its event is one that a device updates. */
bool waiter_watch(struct waiter *waiter);
/* False if it has been woken. Either way, the event has finished with it. */
bool waiter_leave(struct waiter *waiter);

#endif
