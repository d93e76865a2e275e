/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What send, receive and shared receive queues have in common. */
#ifndef ARBEL_QUEUE_H
#define ARBEL_QUEUE_H

#include <endian.h>
#include <infiniband/verbs.h>
#include <rdma/arbel-geometry.h>

#include "util/biased-lock.h"

/* The most that the WQE format and its 16-bit counters allow. A device may allow less. */
#define ARBEL_MAX_WRS (1u << 15)
#define ARBEL_MAX_SGES (ARBEL_WQE_MAX_SIZE / ARBEL_WQE_UNIT - 1)
#define ARBEL_MAX_MESSAGE (UINT32_C(1) << 31)

struct arbel_queue {
	struct biased_lock lock; /* held to post */
	uint32_t head; /* WQEs posted */
	uint32_t tail; /* WQEs retired; a QP's is guarded by its CQ's poll lock */
	uint32_t max_wr;
	uint32_t max_sge;
	uint32_t max_sge_length;
	struct arbel_queue_geometry geometry;
	uint64_t *wr_ids; /* by slot */
};

/* A length of 2^31 is encoded as 0, which is not documented for a card, so it is never sent one. */
static inline void arbel_queue_set_limits(struct arbel_queue *queue, uint32_t max_wr,
					  uint32_t max_sge, bool is_own_ring)
{
	queue->max_wr = max_wr;
	queue->max_sge = max_sge;
	queue->max_sge_length = is_own_ring ? ARBEL_MAX_MESSAGE - 1 : ARBEL_MAX_MESSAGE;
}

static ALWAYS_INLINE uint32_t arbel_queue_slot(const struct arbel_queue *queue, uint32_t counter)
{
	return counter & (queue->geometry.depth - 1);
}

/* Masking bounds a bad offset, and suits firmware that names the last slot as offset -1. */
static ALWAYS_INLINE uint32_t arbel_queue_slot_at(const struct arbel_queue *queue, uint32_t offset)
{
	return arbel_queue_slot(queue, (offset - queue->geometry.offset) >> queue->geometry.shift);
}

static ALWAYS_INLINE bool arbel_queue_is_full(const struct arbel_queue *queue, uint32_t head)
{
	/* Pairs with the release by which a poll retires WQEs, having read their wr_ids. */
	return unlikely(head - load_acquire(&queue->tail) >= queue->max_wr);
}

/*
 * Appends an SGE of at most max_sge_length bytes, and returns where the next goes.
 * Bit 31 of a count would mean inline data, so 0 stands for 2^31, and an empty SGE
 * takes no segment.
 */
static ALWAYS_INLINE struct arbel_data_seg *arbel_put_sge(struct arbel_data_seg *segment,
							  const struct ibv_sge *sge)
{
	if (unlikely(!sge->length))
		return segment;
	segment->byte_count = htobe32(sge->length & ~ARBEL_INLINE);
	segment->lkey = htobe32(sge->lkey);
	segment->addr = htobe64(sge->addr);
	return segment + 1;
}

#endif
