/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Where the WQEs lie in a queue's buffer. No stride or offset crosses the ABI:
 * both sides derive them from the caller's raw capabilities, which they must
 * have bounded first.
 */
#ifndef RDMA_ARBEL_GEOMETRY_H
#define RDMA_ARBEL_GEOMETRY_H

#include <rdma/arbel-wqe.h>

#define ARBEL_MIN_STRIDE_SHIFT 6u

struct arbel_queue_geometry {
	__u32 depth; /* a power of two, or 0 */
	__u32 shift; /* log2 of the stride */
	__u32 offset;
};

/* The least n for which 2^n >= value. */
static inline __u32 arbel_order(__u32 value)
{
	return value > 1 ? 32 - (__u32)__builtin_clz(value - 1) : 0;
}

static inline struct arbel_queue_geometry arbel_geometry(__u32 wrs, __u32 wqe_size)
{
	struct arbel_queue_geometry queue = { .depth = wrs ? 1u << arbel_order(wrs) : 0,
					      .shift = arbel_order(wqe_size) };

	if (queue.shift < ARBEL_MIN_STRIDE_SHIFT)
		queue.shift = ARBEL_MIN_STRIDE_SHIFT;
	return queue;
}

static inline __u32 arbel_queue_end(const struct arbel_queue_geometry *queue)
{
	return queue->offset + (queue->depth << queue->shift);
}

static inline __u32 arbel_wqe_offset(const struct arbel_queue_geometry *queue, __u32 counter)
{
	return queue->offset + ((counter & (queue->depth - 1)) << queue->shift);
}

static inline __u32 arbel_recv_wqe_size(__u32 sges)
{
	return ARBEL_WQE_UNIT * (1 + sges);
}

/* What precedes the data in a QP's longest ordinary send WQE. UD and XRC WQEs are addressed. */
static inline __u32 arbel_send_header_size(int is_addressed)
{
	return sizeof(struct arbel_next_seg) +
	       (is_addressed ? sizeof(struct arbel_ud_seg) : sizeof(struct arbel_raddr_seg));
}

/* An atomic takes 64 bytes, which the smallest stride holds. */
static inline __u32 arbel_send_wqe_size(int is_addressed, __u32 sges, __u32 inline_bytes)
{
	__u32 units = (inline_bytes + sizeof(struct arbel_inline_seg) + ARBEL_WQE_UNIT - 1) /
		      ARBEL_WQE_UNIT;

	return arbel_send_header_size(is_addressed) +
	       ARBEL_WQE_UNIT * (units > sges ? units : sges);
}

static inline struct arbel_queue_geometry arbel_rq_geometry(__u32 wrs, __u32 sges)
{
	return arbel_geometry(wrs, arbel_recv_wqe_size(sges));
}

/* One WQE of an SRQ is never posted: it is the tail of the free list. */
static inline struct arbel_queue_geometry arbel_srq_geometry(__u32 wrs, __u32 sges)
{
	return arbel_rq_geometry(wrs + 1, sges);
}

/* The send queue follows the receive queue and ends the buffer. */
static inline struct arbel_queue_geometry arbel_sq_geometry(const struct arbel_queue_geometry *rq,
							    __u32 wrs, __u32 wqe_size)
{
	struct arbel_queue_geometry sq = arbel_geometry(wrs, wqe_size);
	__u32 slack = (1u << sq.shift) - 1;

	sq.offset = (arbel_queue_end(rq) + slack) & ~slack;
	return sq;
}

#endif
