/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A QP's receive WQEs. The responder takes one and holds it until its CQE is
 * written, so a fragment that must be offered again finds the same WQE. All of
 * this needs the QP's responder lock.
 */
#ifndef SOFTHCA_QUEUE_RQ_H
#define SOFTHCA_QUEUE_RQ_H

#include "softhca/queue/cqe.h"
#include "softhca/queue/srq.h"

#define RECEIVE_LOOKAHEAD 3

/* Raises the event of the fault that has put the QP in the error state, if that is still owed. */
void receive_raise_fault(struct peer *peer, struct qp_context *qp);
/* Of the receiver that copies half of a long send; see transport/split-copy.h. */
enum split_state {
	SPLIT_NONE,
	SPLIT_OFFERED,
	SPLIT_TAKEN,
	SPLIT_COPIED,
};

/* Not COLD, or GCC takes all that follows split_copy_is_over() for cold too. */
bool split_copy_withdraw(struct peer *peer, struct qp_context *qp);

/* False while a receiver that was not waited for may still write to the held receive. */
static ALWAYS_INLINE bool split_copy_is_over(struct peer *peer, struct qp_context *qp)
{
	/* Pairs with the release in split_copy_receive(). */
	return likely(!atomic_load_explicit(&qp->split_state, memory_order_acquire)) ||
	       split_copy_withdraw(peer, qp);
}

void receive_repair(struct peer *peer, struct qp_context *qp);

static ALWAYS_INLINE bool receive_lock(struct peer *peer, struct qp_context *qp, uint64_t timeout)
{
	enum lock_result result = peer_lock(peer, &qp->responder, timeout);

	if (unlikely(result == LOCK_TAKEN_OVER))
		receive_repair(peer, qp);
	return result != LOCK_BUSY;
}

static inline struct cq_context *receive_cq(struct peer *peer, const struct qp_context *qp)
{
	return &peer->map.tables->cqs[qp->recv_cq % MAX_CQS];
}

static inline struct srq_context *receive_srq(struct peer *peer, const struct qp_context *qp)
{
	return qp->srq == NO_INDEX ? NULL : &peer->map.tables->srqs[qp->srq % MAX_SRQS];
}

/* RESP_DONE once a WQE is held; RESP_RNR if none is posted. */
static ALWAYS_INLINE enum resp_status receive_hold(struct peer *peer, struct qp_context *qp)
{
	union receive_cursor cursor = qp->cursor;
	uint16_t taken = cursor.taken, posted = qp->posted;

	if (unlikely(cursor.taken & RECEIVE_HOLDING))
		return RESP_DONE;
	if (qp->srq != NO_INDEX)
		return srq_take(peer, receive_srq(peer, qp), qp);
	if (taken == posted) {
		union arbel_doorbell *record = segment_at(&peer->map, qp->rq_record);

		if (unlikely(!record))
			return RESP_OWNER;
		/* Pairs with the release in the provider's post. */
		posted = be32toh(load_acquire(&record->word[0]));
		/* More than the ring holds is a scribbled record. */
		if ((uint16_t)(posted - taken - 1) >= qp->rq.depth)
			return RESP_RNR;
	}
	cursor.wqe = arbel_wqe_offset(&qp->rq, taken);
	cursor.taken = (uint16_t)(taken + 1) | RECEIVE_HOLDING;
	if (!peer_store(peer, &qp->posted, posted, &qp->starved_since, 0, &qp->cursor.whole,
			cursor.whole))
		return RESP_BUSY;
	/* A WQE comes from another core's cache. A prefetch of NULL is harmless. */
	if ((uint16_t)(posted - taken) > RECEIVE_LOOKAHEAD)
		__builtin_prefetch(segment_at(
			&peer->map,
			qp->buffer + arbel_wqe_offset(&qp->rq, taken + RECEIVE_LOOKAHEAD)));
	return RESP_DONE;
}

struct scatter_list {
	const struct arbel_data_seg *first; /* NULL if we cannot map it */
	uint32_t count; /* at most: ARBEL_LKEY_END may end it sooner */
	uint16_t pd;
};

/* Of the held WQE. */
static ALWAYS_INLINE struct scatter_list receive_scatter_list(struct peer *peer,
							      const struct qp_context *qp)
{
	const struct srq_context *srq = receive_srq(peer, qp);
	const struct arbel_next_seg *wqe =
		segment_at(&peer->map, (srq ? srq->buffer : qp->buffer) + qp->cursor.wqe);

	return (struct scatter_list){ wqe ? (const void *)(wqe + 1) : NULL,
				      min_u64(srq ? srq->sges : qp->recv_sges, MAX_SGES),
				      srq ? srq->pd : qp->pd };
}

/* What every CQE of the held WQE has. Behind an XRC SRQ, it names the target and the SRQ. */
static ALWAYS_INLINE struct completion
receive_completion(const struct peer *peer, const struct qp_context *qp, uint8_t opcode)
{
	return (struct completion){
		.qpn = qp->xrc_target ?: qp->number,
		.ee = qp->xrc_target ? qp->number : 0,
		.wqe = qp->cursor.wqe,
		.opcode = opcode,
		.commit_bit = completion_commit_bit(peer, &qp->cursor.taken, RECEIVE_HOLDING),
	};
}

#endif
