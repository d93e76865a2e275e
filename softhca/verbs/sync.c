// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/verbs/sync.h"

#include <errno.h>

#include "softhca/fabric/arena.h"
#include "softhca/verbs/mr.h"

#define ARMS_SIZE (ARBEL_SYNC_MAX_ARMS * sizeof(struct sync_arm))

static void release(struct sync *sync)
{
	sync->shared->live = false;
	arena_free(sync->shared->arms, ARMS_SIZE);
	if (sync->cq)
		sync->cq->object.users--;
	object_free(&sync->object);
}

int sync_create(struct context *context, struct object *pd, struct cq *cq, uint64_t address,
		uint32_t access, struct sync **result)
{
	struct region_attributes attributes = { .length = sizeof(uint64_t),
						.access = access | IBV_ACCESS_LOCAL_WRITE };
	struct sync *sync;
	int error;

	if (address % sizeof(uint64_t) || access & ~(ACCESS_REMOTE | IBV_ACCESS_LOCAL_WRITE) ||
	    (!pd && (address || access)))
		return EINVAL;
	sync = object_create(OBJECT_SYNC, sizeof(*sync), context);
	if (!sync)
		return ENOMEM;
	sync->shared = &self.map.tables->syncs[sync->object.index];
	*sync->shared = (struct sync_context){ .cq = cq ? cq->object.index : NO_INDEX,
					       .live = true,
					       .arms = cq ? arena_alloc(ARMS_SIZE) : 0 };
	sync->counter = address ? u64_to_ptr(address) : &sync->shared->counter;
	sync->cq = cq;
	if (cq)
		cq->object.users++;

	attributes.address = attributes.iova = (uintptr_t)sync->counter;
	attributes.sync = sync->object.index;
	if (!address)
		attributes.segment_offset = (char *)sync->counter - (char *)self.map.tables;
	error = cq && !sync->shared->arms ? ENOMEM : 0;
	if (!error && pd)
		error = mr_create(NULL, pd, &attributes, &sync->mr);
	if (error) {
		release(sync);
		return error;
	}
	*result = sync;
	return 0;
}

/* It has no arm yet, so nobody reads what this changes until one is added, under the lock. */
int sync_bind(struct sync *sync, struct cq *cq)
{
	if (sync->mr)
		return EINVAL;
	if (sync->cq)
		return sync->cq == cq ? 0 : EBUSY;
	sync->shared->arms = arena_alloc(ARMS_SIZE);
	if (!sync->shared->arms)
		return ENOMEM;
	sync->shared->cq = cq->object.index;
	sync->cq = cq;
	cq->object.users++;
	return 0;
}

/* If the flush gives EBUSY, the key is already gone; a second call finishes. */
int sync_destroy(struct object *object)
{
	struct sync *sync = (struct sync *)object;

	if (sync->mr && mr_destroy(&sync->mr->object))
		return EBUSY;
	sync->mr = NULL;
	if (sync_flush(sync))
		return EBUSY;
	release(sync);
	return 0;
}
