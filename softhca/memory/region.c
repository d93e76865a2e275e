// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/region.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "softhca/device/qp.h"
#include "softhca/memory/adoption.h"
#include "softhca/memory/hooks.h"
#include "softhca/memory/vma.h"

#define KEY_INDEX_BITS 18
#define KEY_VARIANTS (1u << (32 - KEY_INDEX_BITS))

static_assert(MAX_REGIONS == 1u << KEY_INDEX_BITS, "a key holds any index");

/*
 * The card's key: the index, with a variant above it, rotated left by a byte.
 * Variants start apart in each member, so that a program which sends its own key
 * in place of its peer's fails here as it would there.
 */
static uint32_t next_key(uint32_t index)
{
	static uint32_t issued;
	uint32_t variant = (member_self * 0x9e3779b1u >> 16) + issued++;
	uint32_t key = variant % KEY_VARIANTS << KEY_INDEX_BITS | index;

	return key << 8 | key >> 24;
}

static int check_attributes(const struct region_attributes *attributes)
{
	uint64_t end = attributes->address + attributes->length;
	uint32_t access = attributes->access;

	if (end < attributes->address || ALIGN_UP(end, getpagesize()) < end ||
	    (attributes->length && attributes->iova + (attributes->length - 1) < attributes->iova))
		return EINVAL;
	if (access & (ACCESS_REMOTE_WRITE | ACCESS_REMOTE_ATOMIC) && !(access & ACCESS_LOCAL_WRITE))
		return EINVAL;
	if (attributes->place || !attributes->length)
		return 0;
	return vma_check_range(attributes->address, end,
			       access & ACCESS_LOCAL_WRITE ? PROT_READ | PROT_WRITE : PROT_READ);
}

int mr_create(struct context *context, struct object *pd,
	      const struct region_attributes *attributes, struct mr **result)
{
	int error = check_attributes(attributes);
	struct region *region;
	struct mr *mr;

	if (error)
		return error;
	mr = object_create(OBJECT_MR, sizeof(*mr), context);
	if (!mr)
		return ENOMEM;
	region = &self.map.tables->regions[mr->object.index];
	mr->pd = pd;
	mr->shared = region;
	mr->key = next_key(mr->object.index);
	pd->users++;

	atomic_store(&region->users, 0);
	region->iova = attributes->iova;
	region->length = attributes->length;
	region->address = attributes->address;
	region->pd = pd->index;
	region->access = attributes->access;
	region->sync = attributes->sync;
	region->in_segment = attributes->place;
	region->mapped_start = attributes->place;
	region->mapped_end = 0;
	/* With no rights, only our own sends read it, and they need no mapping. */
	if (!attributes->place && attributes->access && attributes->length) {
		region->mapped_start = attributes->address;
		region->mapped_end = attributes->address + attributes->length;
		adoption_acquire(&region->mapped_start, &region->mapped_end);
	}
	atomic_store(&region->tag, REGION_OPEN | mr->key);
	*result = mr;
	return 0;
}

struct mr *mr_of_key(const struct context *context, uint32_t key)
{
	struct segment *segment = self.map.tables;
	struct mr *mr =
		object_lookup(context, OBJECT_MR, region_of_key(segment, key) - segment->regions);

	return mr && mr->key == key ? mr : NULL;
}

static bool fence_qp(struct qp *owner, const struct region *region)
{
	uint64_t end = region->address + region->length;
	struct qp_context *qp = owner->shared;

	biased_lock_visit(&owner->requester.lock);
	biased_unlock(&owner->requester.lock);
	if (!lock_outwait(&qp->responder, PATIENCE_COMMAND))
		return false;
	/* A payload that is still parked would land after the region had gone. */
	return load_relaxed(&qp->parked_start) >= end ||
	       load_relaxed(&qp->parked_end) <= region->address ||
	       cq_land_payloads(&self.map.tables->cqs[qp->recv_cq], PATIENCE_COMMAND);
}

/* Holds up new accesses and waits out those that have begun. On failure it is open again. */
static bool region_fence(struct mr *mr)
{
	struct region *region = mr->shared;

	atomic_store(&region->tag, REGION_CLOSING | mr->key);
	atomic_fetch_add(&self.map.tables->fences, 1);
	for (uint64_t users = atomic_load(&region->users); users; users &= users - 1) {
		for (uint32_t index = __builtin_ctzll(users); index < object_bound(OBJECT_QP);
		     index += 64) {
			struct qp *qp = object_at(OBJECT_QP, index);

			if (qp && !fence_qp(qp, region)) {
				atomic_store(&region->tag, REGION_OPEN | mr->key);
				return false;
			}
		}
	}
	return true;
}

static void release_pages(struct region *region)
{
	if (!region->in_segment && region->mapped_start != region->mapped_end)
		adoption_release(region->mapped_start, region->mapped_end);
	region->mapped_start = region->mapped_end = 0;
}

int mr_destroy(struct object *object)
{
	struct mr *mr = (struct mr *)object;

	if (object->users || !region_fence(mr))
		return EBUSY;
	atomic_store(&mr->shared->tag, 0);
	release_pages(mr->shared);
	mr->pd->users--;
	object_free(object);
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

		if (!mr || mr->shared->in_segment || mr->shared->mapped_start >= end ||
		    mr->shared->mapped_end <= start || !region_fence(mr))
			continue;
		release_pages(mr->shared);
		atomic_store(&mr->shared->tag, REGION_OPEN | mr->key);
	}
	adoption_rejoin(start, end);
	device_unlock();
}
