/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Making and destroying sync events. */
#ifndef SOFTHCA_VERBS_SYNC_H
#define SOFTHCA_VERBS_SYNC_H

#include "softhca/queue/sync.h"

/*
 * Under the device lock. `address` is 0 for a counter of the device's; `cq` may be NULL.
 * With no `pd` it has no key, and is for a completion counter.
 */
int sync_create(struct context *context, struct object *pd, struct cq *cq, uint64_t address,
		uint32_t access, struct sync **result);
/* Gives a CQ to one that has no key. */
int sync_bind(struct sync *sync, struct cq *cq);
int sync_destroy(struct object *object);

#endif
