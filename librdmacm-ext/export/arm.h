/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Armed counters, where the provider has them. The first waiters get an arm each, whose
 * completion carries the value that met it. The rest, the crowd, share one that fires on
 * any change. Callers hold the event's lock unless a function says otherwise.
 */
#ifndef LIBRDMACM_EXT_EXPORT_ARM_H
#define LIBRDMACM_EXT_EXPORT_ARM_H

#include "librdmacm-ext/event/event.h"
#include "librdmacm-ext/link/protocol.h"
#include "librdmacm-ext/service/domain.h"

#define OWN_ARMS 31
#define CROWD_ARM OWN_ARMS

struct arms {
	struct arbeldv_sync
		*sync; /* NULL if the counter is not armed; also under the service lock */
	struct domain *domain;
	struct ibv_cq *cq;
	uint32_t busy; /* the arms whose completions are yet to be polled */
	struct waiter *waiters[OWN_ARMS];
	uint32_t crowd;
};

/*
 * Unless it has keys, a counter of the library's moves to the device's memory, which is faster.
 * The caller holds the service lock, and not the event's.
 */
void arms_create(struct event *event, struct domain *domain, bool has_keys);
/* The event has no waiters or guests, and the caller holds no lock. */
int arms_destroy(struct event *event);
/* False unless the counter is armed in this domain. */
bool arms_export(const struct arms *arms, const struct domain *domain, struct place *counter);

/* Has a queued waiter woken by peers' updates. It may unpark any of the event's waiters. */
void arm_join(struct event *event, struct waiter *waiter);
/* After an update that the device did not see, and before looking at the counter. */
void arms_note_update(struct event *event);
/* Handles the completions that there are. */
void arms_poll(struct event *event);
/* False if the crowd is still without its arm. */
bool arms_retry(struct event *event);

#endif
