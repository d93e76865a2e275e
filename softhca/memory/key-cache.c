/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/memory/key-cache.h"

#include "softhca/memory/access.h"
#include "softhca/memory/region.h"

void key_cache_fill(struct key_cache *cache, struct peer *peer, const struct qp_context *qp,
		    uint32_t key, uint16_t pd, uint64_t iova)
{
	struct segment *segment = peer->map.tables;
	struct region *region = region_of_key(segment, key);
	uint64_t address = iova, start, end;

	/* The count is read first, so a region_quiesce() that the check misses makes it stale. */
	*cache = (struct key_cache){ .key = key,
				     .pd = pd,
				     .quiescences = atomic_load(&segment->quiescences) };
	if (region_check(region, key, qp->number, pd, 0, &address, 1) != KEY_GOOD)
		return;
	start = region->address;
	end = start + region->length;
	if (peer != &self && !(region->flags & (REGION_IN_SEGMENT | REGION_IN_FILE))) {
		start = max_u64(max_u64(start, region->mapped_start),
				ALIGN_DOWN(address, MAP_CHUNK_SIZE));
		end = min_u64(min_u64(end, region->mapped_end),
			      ALIGN_UP(address + 1, MAP_CHUNK_SIZE));
	}
	cache->pointer = start < end ? access_pointer(peer, region, start, end - start) : NULL;
	/* The file is on its way, so this must not be remembered. */
	if (!cache->pointer && start < end && peer != &self && peer->way == MEMORY_AUTO)
		cache->key = 0;
	if (!cache->pointer)
		return;
	cache->access = region->access;
	cache->iova = iova - (address - start);
	cache->address = start;
	cache->length = end - start;
	cache->sync = region_sync(segment, region);
}
