// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/queue/ring.h"

#include <errno.h>

#include "softhca/base/hooks.h"
#include "softhca/fabric/arena.h"
#include "softhca/fabric/peer.h"

int ring_open(struct ring *ring, const struct ring *given, size_t size)
{
	if (given->buffer) {
		*ring = *given;
		device_handlers.activity();
		return size <= given->size ? 0 : EINVAL;
	}
	*ring = (struct ring){ .size = size,
			       .buffer = arena_alloc(size),
			       .low_record = arena_alloc(sizeof(*ring->records)) };
	if (!ring->buffer || !ring->low_record) {
		ring_free(ring);
		return ENOMEM;
	}
	ring->high_record = ring->low_record + offsetof(struct arbel_queue_records, high);
	ring->records = segment_at(&self.map, ring->low_record);
	return 0;
}

void ring_free(struct ring *ring)
{
	arena_free(ring->buffer, ring->size);
	arena_free(ring->low_record, sizeof(*ring->records));
}

struct arbel_ring_resp ring_describe(const struct ring *ring, const void *token)
{
	if (!ring->records)
		return (struct arbel_ring_resp){};
	return (struct arbel_ring_resp){ .buffer = (uintptr_t)segment_at(&self.map, ring->buffer),
					 .records = (uintptr_t)ring->records,
					 .token = (uintptr_t)token };
}
