/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Where a queue's buffer and doorbell records are. */
#ifndef SOFTHCA_QUEUE_RING_H
#define SOFTHCA_QUEUE_RING_H

#include "softhca/layout/segment.h"

struct ring {
	uint64_t buffer; /* offsets in the segment */
	uint64_t low_record, high_record;
	size_t size;
	struct arbel_queue_records *records; /* unless they are the program's */
	uint64_t low_seen, high_seen; /* by the poller */
};

/*
 * Under the device lock. Takes the program's ring, if `given` has one that is big
 * enough, and otherwise allocates. Returns 0 or an errno.
 */
int ring_open(struct ring *ring, const struct ring *given, size_t size);
void ring_free(struct ring *ring);

/* Bits of the word that asks the provider for a doorbell call. */
enum call_reason {
	CALL_FOR_WORK = 1 << 0,
	CALL_FOR_SPLIT_COPY = 1 << 1,
	CALL_FOR_WIRE = 1 << 2,
	CALL_FOR_RINGS = 1 << 3, /* of requests; see transport/busy-poll.h */
};

static inline void ring_want_call(const struct ring *ring, enum call_reason reason, bool wanted)
{
	if (ring->records && wanted)
		__atomic_fetch_or(&ring->records->attention, reason, __ATOMIC_SEQ_CST);
	else if (ring->records)
		__atomic_fetch_and(&ring->records->attention, ~reason, __ATOMIC_SEQ_CST);
}

struct arbel_ring_resp ring_describe(const struct ring *ring, const void *token);

#endif
