// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/region.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/debug/check.h"
#include "softhca/debug/withhold.h"
#include "softhca/device/qp.h"
#include "softhca/memory/adoption.h"
#include "softhca/memory/hooks.h"
#include "softhca/memory/paging.h"
#include "softhca/memory/vma.h"
#include "softhca/memory/window.h"

static bool is_implicit(const struct region_attributes *attributes)
{
	return attributes->on_demand && !attributes->address && !attributes->iova &&
	       attributes->length == UINT64_MAX;
}

static int check_attributes(const struct region_attributes *attributes)
{
	uint64_t end = attributes->address + attributes->length;
	uint32_t access = attributes->access;
	int error;

	if (access & (ACCESS_REMOTE_WRITE | ACCESS_REMOTE_ATOMIC) && !(access & ACCESS_LOCAL_WRITE))
		return refuse(EINVAL,
			      "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE too");
	if (is_implicit(attributes))
		return 0;
	if (end < attributes->address || ALIGN_UP(end, getpagesize()) < end ||
	    (attributes->length && attributes->iova + (attributes->length - 1) < attributes->iova))
		return refuse(EINVAL, "the range wraps around the address space");
	if (attributes->place || attributes->on_demand || !attributes->length)
		return 0;
	error = vma_check_range(attributes->address, end,
				access & ACCESS_LOCAL_WRITE ? PROT_READ | PROT_WRITE : PROT_READ);
	if (error == EFAULT)
		return refuse(error, "%" PRIu64 " bytes at %#" PRIx64 " are not all mapped%s",
			      attributes->length, attributes->address,
			      access & ACCESS_LOCAL_WRITE ? " and writable" : "");
	return error;
}

static uint8_t *refusal_of(const struct region *region)
{
	return &self.map.tables->adoption_refusals[region - self.map.tables->regions];
}

/* The region is not open. */
static void describe(struct region *region, const struct object *pd,
		     const struct region_attributes *attributes)
{
	region->iova = attributes->iova;
	region->length = attributes->length;
	region->address = attributes->address;
	region->pd = pd->index;
	region->access = attributes->access | ACCESS_LOCAL_READ;
	region->sync = attributes->sync;
	region->flags = (attributes->place ? REGION_IN_SEGMENT : 0) |
			(attributes->on_demand ? REGION_ON_DEMAND : 0) |
			(attributes->sync == NO_INDEX ? 0 : REGION_SYNC);
	region->mapped_start = attributes->place;
	region->mapped_end = 0;
	*refusal_of(region) =
		attributes->access || attributes->place ? ADOPTED : UNADOPTED_NO_RIGHTS;
	if (attributes->on_demand) {
		paging_hold();
	} else if (!attributes->place && attributes->access && attributes->length) {
		/* With no rights, only our own sends read it, and they need no mapping. */
		region->mapped_start = attributes->address;
		region->mapped_end = attributes->address + attributes->length;
		*refusal_of(region) = adoption_acquire(&region->mapped_start, &region->mapped_end,
						       attributes->fresh);
	}
}

static bool has_adopted_pages(const struct region *region)
{
	return !(region->flags & REGION_IN_SEGMENT) && region->mapped_start != region->mapped_end;
}

static void release_pages(const struct region *region)
{
	if (region->flags & REGION_ON_DEMAND)
		paging_release(region->address, region->length);
	else if (has_adopted_pages(region))
		adoption_release(region->mapped_start, region->mapped_end);
}

int mr_create(struct context *context, struct object *pd,
	      const struct region_attributes *attributes, struct mr **result)
{
	int error = check_attributes(attributes);
	struct mr *mr;

	if (error)
		return error;
	mr = object_create(OBJECT_MR, sizeof(*mr), context);
	if (!mr)
		return ENOMEM;
	error = key_issue(&mr->object, &mr->key);
	if (error) {
		object_free(&mr->object);
		return error;
	}
	mr->pd = pd;
	mr->backing = attributes->backing;
	mr->shared = region_of_key(self.map.tables, mr->key);
	pd->users++;
	if (mr->backing)
		mr->backing->users++;
	atomic_store(&mr->shared->users, 0);
	describe(mr->shared, pd, attributes);
	atomic_store(&mr->shared->tag, REGION_OPEN | mr->key);
	*result = mr;
	return 0;
}

struct mr *mr_of_key(const struct context *context, uint32_t key)
{
	struct mr *mr = object_lookup(context, OBJECT_MR, key_owner_index(key));

	return mr && mr->key == key ? mr : NULL;
}

/* Only the responder uses a window, and only for what lands at once. */
static bool fence_qp(struct qp *owner, const struct region *region, uint64_t patience)
{
	uint64_t end = region->address + region->length;
	struct qp_context *qp = owner->shared;

	if (!(region->access & ACCESS_LOCAL_READ))
		return lock_outwait(&qp->responder, patience);
	biased_lock_visit(&owner->requester.lock);
	biased_unlock(&owner->requester.lock);
	if (!lock_outwait(&qp->responder, patience))
		return false;
	/* A payload that is still parked would land after the region had gone. */
	return load_relaxed(&qp->parked_start) >= end ||
	       load_relaxed(&qp->parked_end) <= region->address ||
	       cq_land_payloads(&self.map.tables->cqs[qp->recv_cq], patience);
}

bool region_fence(struct region *region, uint64_t patience)
{
	uint64_t key = (uint32_t)atomic_load(&region->tag), open = REGION_OPEN | key;

	atomic_compare_exchange_strong(&region->tag, &open, REGION_CLOSING | key);
	atomic_fetch_add(&self.map.tables->fences, 1);
	for (uint64_t users = atomic_load(&region->users); users; users &= users - 1) {
		for (uint32_t index = __builtin_ctzll(users); index < object_bound(OBJECT_QP);
		     index += 64) {
			struct qp *qp = object_at(OBJECT_QP, index);

			if (qp && !fence_qp(qp, region, patience)) {
				region_reopen(region);
				return false;
			}
		}
	}
	return true;
}

static bool mr_fence(struct mr *mr)
{
	if (windows_remain_on(mr))
		return refuse(false, "a window is still bound to region %#x", mr->key);
	if (mr->object.users || !region_fence(mr->shared, PATIENCE_COMMAND))
		return false;
	if (withholding)
		withhold_release_range(mr->shared->address, mr->shared->length);
	return true;
}

int mr_destroy(struct object *object)
{
	struct mr *mr = (struct mr *)object;

	if (!mr_fence(mr))
		return EBUSY;
	atomic_store(&mr->shared->tag, 0);
	release_pages(mr->shared);
	mr->pd->users--;
	if (mr->backing)
		mr->backing->users--;
	key_withdraw(object);
	object_free(object);
	return 0;
}

struct region_attributes mr_attributes(const struct mr *mr)
{
	const struct region *region = mr->shared;

	return (struct region_attributes){ .address = region->address,
					   .length = region->length,
					   .iova = region->iova,
					   .access = region->access & ~ACCESS_LOCAL_READ,
					   .sync = NO_INDEX,
					   .on_demand = region->flags & REGION_ON_DEMAND };
}

int mr_change(struct mr *mr, struct object *pd, const struct region_attributes *attributes)
{
	int error = mr->backing ? EOPNOTSUPP : check_attributes(attributes);
	struct region before;

	if (error || !mr_fence(mr))
		return error ?: EBUSY;
	/* The new pages first, so that those in both are not copied out and back. */
	memcpy(&before, mr->shared, sizeof(before));
	describe(mr->shared, pd, attributes);
	release_pages(&before);
	mr->pd->users--;
	mr->pd = pd;
	pd->users++;
	region_reopen(mr->shared);
	return 0;
}

/* The regions stay good wherever the memory stays put, by the next way down. */
void adoption_before_mremap(void *address, size_t length)
{
	uint64_t start = (uintptr_t)address, end = start + ALIGN_UP(length, getpagesize());

	if (start % getpagesize() || !adoption_may_overlap(start, end) || device_is_locked_by_us())
		return;
	device_lock();
	for (uint32_t index = 0; index < object_bound(OBJECT_MR); index++) {
		struct mr *mr = object_at(OBJECT_MR, index);
		struct region *region = mr ? mr->shared : NULL;

		if (!mr || !has_adopted_pages(region) || region->mapped_start >= end ||
		    region->mapped_end <= start || !windows_unmap(mr) ||
		    !region_fence(region, PATIENCE_COMMAND))
			continue;
		release_pages(region);
		region->mapped_start = region->mapped_end = 0;
		*refusal_of(region) = UNADOPTED_REMAPPED;
		region_reopen(region);
	}
	adoption_rejoin(start, end);
	device_unlock();
}
