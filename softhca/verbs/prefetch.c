/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/verbs/prefetch.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

#include "softhca/base/timer.h"
#include "softhca/fabric/peer.h"
#include "softhca/memory/paging.h"
#include "softhca/verbs/mr.h"

/* Advice is only a hint, so what would wait beyond this is dropped. */
#define MAX_PENDING 4096
/* Between steps, for the commands that want the device lock. */
#define STEP_GAP (50 * NSEC_PER_USEC)

struct prefetch {
	uint64_t address, length;
	uint32_t key;
	enum ib_uverbs_advise_mr_advice advice;
};

static void work_on_time(struct timer *timer);

static struct {
	struct timer timer;
	struct prefetch *ring;
	uint32_t head, tail;
} pending = { .timer.expired = work_on_time };

static int check_sge(const struct object *pd, const struct ib_uverbs_sge *sge, uint32_t advice,
		     struct prefetch *prefetch)
{
	struct mr *mr = mr_of_key(pd->context, sge->lkey);
	bool writes = advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE;

	*prefetch = (struct prefetch){ sge->addr, sge->length, sge->lkey, advice };
	if (!mr)
		return (uint32_t)region_of_key(self.map.tables, sge->lkey)->tag == sge->lkey &&
				       sge->lkey ?
			       EINVAL :
			       ENOENT;
	if (!(mr->shared->flags & REGION_ON_DEMAND))
		return EINVAL;
	if (mr->pd != pd || (writes && !(mr->shared->access & IBV_ACCESS_LOCAL_WRITE)))
		return EPERM;
	return region_check(mr->shared, mr->key, 0, pd->index, 0, &prefetch->address,
			    sge->length) == KEY_GOOD ?
		       0 :
		       EFAULT;
}

/* False if it has met a page that cannot be had. */
static bool step(struct prefetch *prefetch)
{
	uint64_t done = min_u64(prefetch->length, PAGING_STEP);

	if (prefetch->advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		paging_note_resident(prefetch->address, done);
	else
		done = paging_bring_in(prefetch->address, done,
				       prefetch->advice ==
					       IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE);
	prefetch->address += done;
	prefetch->length -= done;
	return done;
}

static void work_on_time(struct timer *timer)
{
	struct prefetch *prefetch = &pending.ring[pending.tail % MAX_PENDING];
	const struct region *region = region_of_key(self.map.tables, prefetch->key);

	if (atomic_load(&region->tag) != (REGION_OPEN | prefetch->key) || !step(prefetch) ||
	    !prefetch->length)
		pending.tail++;
	if (pending.tail != pending.head)
		timer_start(timer, monotonic_ns() + STEP_GAP);
}

static int defer(const struct prefetch *prefetch)
{
	if (!pending.ring)
		pending.ring = calloc(MAX_PENDING, sizeof(*pending.ring));
	if (!pending.ring)
		return ENOMEM;
	if (prefetch->length && pending.head - pending.tail < MAX_PENDING) {
		pending.ring[pending.head++ % MAX_PENDING] = *prefetch;
		timer_start(&pending.timer, 0);
	}
	return 0;
}

static int flush(struct prefetch *prefetch)
{
	while (prefetch->length)
		if (!step(prefetch))
			return EFAULT;
	return 0;
}

int prefetch_advise(const struct object *pd, const struct arbel_advise_mr *advice)
{
	const struct ib_uverbs_sge *sges = u64_to_ptr(advice->sges);
	struct prefetch prefetch;
	int error = 0;

	if (advice->advice > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return EOPNOTSUPP;
	if (advice->flags & ~IB_UVERBS_ADVISE_MR_FLAG_FLUSH || !advice->count || !sges)
		return EINVAL;
	/* A list with a bad entry does nothing. */
	for (uint32_t i = 0; i < advice->count && !error; i++)
		error = check_sge(pd, &sges[i], advice->advice, &prefetch);
	for (uint32_t i = 0; i < advice->count && !error; i++)
		error = check_sge(pd, &sges[i], advice->advice, &prefetch) ?:
				advice->flags				   ? flush(&prefetch) :
									     defer(&prefetch);
	return error;
}

void prefetches_forget(void)
{
	free(pending.ring);
	pending = (__typeof__(pending)){ .timer.expired = work_on_time };
}
