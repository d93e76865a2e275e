/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A key check, remembered. A QP tends to use the same keys again and again, and
 * what was found of one holds until its owner next fences any region.
 */
#ifndef SOFTHCA_MEMORY_GRANT_H
#define SOFTHCA_MEMORY_GRANT_H

#include "softhca/fabric/peer.h"

/* All zero grants nothing. */
struct grant {
	uint32_t key;
	uint16_t pd;
	uint8_t access;
	uint64_t fences; /* the segment's count */
	uint64_t iova, length; /* the part of the region that is in one piece here */
	char *pointer;
	struct sync_context *sync; /* the counter that the key exports, or NULL */
};

/*
 * Checks the key afresh, for the part of its region around `iova`. The caller
 * holds a lock of the QP, as for region_check().
 */
COLD void grant_renew(struct grant *grant, struct peer *peer, const struct qp_context *qp,
		      uint32_t key, uint64_t iova);

/* Sequentially consistent with region_fence(), as region_check() is. */
static ALWAYS_INLINE bool grant_is_current(const struct grant *grant, const struct segment *segment,
					   const struct qp_context *qp, uint32_t key)
{
	return likely(grant->key == key) && likely(grant->pd == qp->pd) &&
	       likely(grant->fences == atomic_load(&segment->fences));
}

static ALWAYS_INLINE bool grant_covers(const struct grant *grant, uint8_t access, uint64_t iova,
				       uint32_t length)
{
	uint64_t offset = iova - grant->iova;

	return likely(!(access & ~grant->access)) && likely(offset < grant->length) &&
	       likely(length <= grant->length - offset);
}

static ALWAYS_INLINE char *grant_pointer(const struct grant *grant, uint64_t iova)
{
	return grant->pointer + (iova - grant->iova);
}

#endif
