// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/memory/region.h"

#include "softhca/fabric/peer-access.h"

uint8_t *mr_unmapped_reason(const struct mr *mr)
{
	return &self.map.tables->unmapped_reasons[key_entry(mr->key)];
}

bool window_may_close(struct segment *segment, const struct qp_context *qp, uint32_t key)
{
	struct region *window = region_of_key(segment, key);

	/* As a user, we are waited for by whoever would bind it anew. */
	if (window < segment->regions + FIRST_WINDOW || (uint32_t)atomic_load(&window->tag) != key)
		return false;
	atomic_fetch_or(&window->users, region_user(qp->number));
	return (uint32_t)atomic_load(&window->tag) == key && window->flags & REGION_TIED &&
	       window->pd == qp->pd && (!window_is_bound(window) || window->qpn == qp->number);
}

void window_close_tied(struct peer *peer, uint32_t key)
{
	_Atomic uint64_t *tag = &region_of_key(peer->map.tables, key)->tag;

	for (uint64_t seen = atomic_load(tag), old;
	     (uint32_t)seen == key && peer_compare_swap(peer, tag, seen, key, &old) && old != seen;)
		seen = old;
	atomic_fetch_add(&peer->map.tables->quiescences, 1);
}
