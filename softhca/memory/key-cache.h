/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A key check, remembered for one QP, which tends to use the same keys again and again.
 * It holds until the key's owner next withdraws or restricts any key.
 */
#ifndef SOFTHCA_MEMORY_KEY_CACHE_H
#define SOFTHCA_MEMORY_KEY_CACHE_H

#include "softhca/fabric/peer.h"

/* All zero allows nothing. */
struct key_cache {
	uint32_t key;
	uint16_t pd;
	uint8_t access;
	uint64_t quiescences; /* the segment's count */
	uint64_t iova, length; /* the part of the region that is in one piece here */
	char *pointer;
	uint64_t address; /* of that part, in its owner */
	struct sync_context *sync; /* the counter that the key exports, or NULL */
	uint32_t last_missed; /* key */
};

/*
 * Checks the key afresh, for the part of its region around `iova`. The caller
 * holds a lock of the QP, as for region_check().
 */
COLD void key_cache_fill(struct key_cache *cache, struct peer *peer, const struct qp_context *qp,
			 uint32_t key, uint16_t pd, uint64_t iova);

/*
 * True if region_check() would allow this access, and the range is in one piece here. False says
 * nothing. A key that misses twice running is cached; one in a long rotation is not worth it.
 */
static ALWAYS_INLINE bool key_cache_allows(struct key_cache *cache, struct peer *peer,
					   const struct qp_context *qp, uint32_t key, uint16_t pd,
					   uint8_t access, uint64_t iova, uint32_t length)
{
	uint64_t offset = iova - cache->iova;

	/* Sequentially consistent with region_quiesce(), as region_check() is. */
	if (likely(cache->key == key) && likely(cache->pd == pd) &&
	    likely(cache->quiescences == atomic_load(&peer->map.tables->quiescences)))
		return likely(!(access & ~cache->access)) && likely(offset < cache->length) &&
		       likely(length <= cache->length - offset);
	if (cache->last_missed == key)
		key_cache_fill(cache, peer, qp, key, pd, iova);
	cache->last_missed = key;
	return false;
}

static ALWAYS_INLINE char *key_cache_pointer(const struct key_cache *cache, uint64_t iova)
{
	return cache->pointer + (iova - cache->iova);
}

#endif
