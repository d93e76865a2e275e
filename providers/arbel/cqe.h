/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Turns a CQE into a work completion, and retires its WQE. Callers hold the poll lock. */
#ifndef ARBEL_CQE_H
#define ARBEL_CQE_H

#include <errno.h>
#include <infiniband/arbeldv.h>

#include "providers/arbel/cq.h"
#include "providers/arbel/qp.h"
#include "providers/arbel/srq.h"

enum ibv_wc_status arbel_syndrome_status(enum arbel_syndrome syndrome);

static ALWAYS_INLINE uint32_t arbel_cqe_qpn(const struct arbel_cqe *cqe)
{
	return FIELD_GET(ARBEL_CQE_QPN, be32toh(cqe->qpn));
}

static ALWAYS_INLINE bool arbel_cqe_is_error(const struct arbel_cqe *cqe)
{
	return unlikely(cqe->opcode >= ARBEL_CQE_RECV_ERROR);
}

static ALWAYS_INLINE bool arbel_cqe_is_send(const struct arbel_cqe *cqe)
{
	return arbel_cqe_is_error(cqe) ? cqe->opcode == ARBEL_CQE_SEND_ERROR :
					 cqe->flags & ARBEL_CQE_IS_SEND;
}

/* Frees the WQE at a CQE's offset and all before it, and returns its wr_id. */
static ALWAYS_INLINE uint64_t arbel_queue_retire(struct arbel_queue *queue, uint32_t offset)
{
	uint32_t slot = arbel_queue_slot_at(queue, offset);
	uint64_t wr_id = queue->wr_ids[slot];

	/* Pairs with the acquire in arbel_queue_is_full(). */
	store_release(&queue->tail, queue->tail + arbel_queue_slot(queue, slot - queue->tail) + 1);
	return wr_id;
}

static ALWAYS_INLINE void arbel_decode_send(const struct arbel_cqe *cqe, struct ibv_wc *wc)
{
	static const struct {
		uint8_t opcode;
		uint8_t flags;
	} sends[ARBEL_OP_COUNT] = {
		[ARBEL_OP_WRITE] = { IBV_WC_RDMA_WRITE, 0 },
		[ARBEL_OP_WRITE_IMM] = { IBV_WC_RDMA_WRITE, IBV_WC_WITH_IMM },
		[ARBEL_OP_SEND] = { IBV_WC_SEND, 0 },
		[ARBEL_OP_SEND_IMM] = { IBV_WC_SEND, IBV_WC_WITH_IMM },
		[ARBEL_OP_READ] = { IBV_WC_RDMA_READ, 0 },
		[ARBEL_OP_COMPARE_SWAP] = { IBV_WC_COMP_SWAP, 0 },
		[ARBEL_OP_FETCH_ADD] = { IBV_WC_FETCH_ADD, 0 },
		[ARBEL_OP_SEND_INVALIDATE] = { IBV_WC_SEND, 0 },
		[ARBEL_OP_ATOMIC_WRITE] = { VERBS_WC_ATOMIC_WRITE, 0 },
		[ARBEL_OP_BIND_MW] = { IBV_WC_BIND_MW, 0 },
		[ARBEL_OP_LOCAL_INVALIDATE] = { IBV_WC_LOCAL_INV, 0 },
	};

	wc->opcode = sends[cqe->opcode % ARBEL_OP_COUNT].opcode;
	wc->wc_flags = sends[cqe->opcode % ARBEL_OP_COUNT].flags;
	wc->byte_len = be32toh(cqe->byte_count);
}

static ALWAYS_INLINE void arbel_decode_receive(const struct arbel_cqe *cqe, struct ibv_wc *wc)
{
	const uint32_t writes =
		BIT(ARBEL_CQE_RECV_WRITE_LAST_IMM) | BIT(ARBEL_CQE_RECV_WRITE_ONLY_IMM);
	const uint32_t immediates =
		writes | BIT(ARBEL_CQE_RECV_SEND_LAST_IMM) | BIT(ARBEL_CQE_RECV_SEND_ONLY_IMM);
	const uint32_t invalidations =
		BIT(ARBEL_CQE_RECV_SEND_LAST_INVALIDATE) | BIT(ARBEL_CQE_RECV_SEND_ONLY_INVALIDATE);
	uint32_t opcode = BIT(cqe->opcode & ARBEL_CQE_RECV_OPCODE);
	uint32_t source = be32toh(cqe->source);

	wc->opcode = opcode & writes ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->wc_flags = (opcode & immediates ? IBV_WC_WITH_IMM : 0) |
		       (source & ARBEL_CQE_GRH ? IBV_WC_GRH : 0);
	wc->byte_len = be32toh(cqe->byte_count);
	wc->imm_data = cqe->immediate;
	if (unlikely(opcode & invalidations)) {
		wc->wc_flags |= IBV_WC_WITH_INV;
		wc->invalidated_rkey = be32toh(cqe->immediate);
	}
	wc->src_qp = FIELD_GET(ARBEL_CQE_QPN, be32toh(cqe->source_qpn));
	wc->slid = FIELD_GET(ARBEL_CQE_SLID, source);
	wc->sl = FIELD_GET(ARBEL_CQE_SL, source);
	wc->dlid_path_bits = FIELD_GET(ARBEL_CQE_PATH_BITS, source);
}

/* Verbs leave a failure's opcode undefined, but programs do use it to tell the two queues apart. */
static inline void arbel_decode_error(const struct arbel_cqe *cqe, struct ibv_wc *wc)
{
	uint32_t word = be32toh(cqe->immediate);

	wc->status = arbel_syndrome_status(FIELD_GET(ARBEL_CQE_SYNDROME, word));
	wc->vendor_err = FIELD_GET(ARBEL_CQE_VENDOR_ERROR, word);
	wc->opcode = arbel_cqe_is_send(cqe) ? IBV_WC_SEND : IBV_WC_RECV;
}

/* The inverse of arbeldv_wc_sync_value(). */
static inline void arbel_decode_sync(const struct arbel_wide_cqe *entry, struct ibv_wc *wc)
{
	wc->wr_id = entry->sync.wr_id;
	wc->status = entry->cqe.opcode == ARBEL_CQE_SYNC_MET ? IBV_WC_SUCCESS : IBV_WC_WR_FLUSH_ERR;
	wc->opcode = ARBELDV_WC_SYNC;
	wc->byte_len = (uint32_t)entry->sync.value;
	wc->imm_data = htobe32(entry->sync.value >> 32);
}

static ALWAYS_INLINE struct arbel_qp *arbel_cq_find_qp(struct arbel_cq *cq, uint32_t qpn)
{
	struct ibv_qp *qp;

	if (likely(cq->last_qp && cq->last_qp->verbs.qp.qp_num == qpn))
		return cq->last_qp;
	qp = arbel_table_find(&to_arbel_context(cq->ibv.context)->objects[ARBEL_OBJECT_QP], qpn);
	/* A scribbled entry must not retire the requests of another CQ's QP. */
	if (qp && qp->send_cq != &cq->ibv && qp->recv_cq != &cq->ibv)
		qp = NULL;
	cq->last_qp = qp ? to_arbel_qp(qp) : NULL;
	return cq->last_qp;
}

/* The QP that it names is a target, which this process need not have opened. */
static inline int arbel_complete_xrc(struct arbel_cq *cq, const struct arbel_cqe *cqe,
				     struct ibv_wc *wc)
{
	struct ibv_srq *srq =
		arbel_table_find(&to_arbel_context(cq->ibv.context)->objects[ARBEL_OBJECT_XRC_SRQ],
				 be32toh(cqe->ee));

	if (!srq)
		return EIO;
	wc->wr_id = arbel_srq_retire(to_arbel_srq(srq), be32toh(cqe->wqe));
	if (arbel_cqe_is_error(cqe))
		arbel_decode_error(cqe, wc);
	else
		arbel_decode_receive(cqe, wc);
	return 0;
}

/* Fails, changing nothing, if the CQE names no queue of ours. */
static ALWAYS_INLINE int arbel_complete(struct arbel_cq *cq, const struct arbel_cqe *cqe,
					struct ibv_wc *wc, bool wide)
{
	uint32_t qpn = arbel_cqe_qpn(cqe), offset = be32toh(cqe->wqe);
	bool is_send = arbel_cqe_is_send(cqe);
	struct arbel_queue *queue;
	struct arbel_qp *qp;

	*wc = (struct ibv_wc){ .qp_num = qpn };
	if (wide && unlikely(!qpn)) {
		arbel_decode_sync((const struct arbel_wide_cqe *)cqe, wc);
		return 0;
	}
	if (wide && unlikely(cqe->ee))
		return arbel_complete_xrc(cq, cqe, wc);
	qp = arbel_cq_find_qp(cq, qpn);
	if (unlikely(!qp))
		return EIO;

	queue = is_send ? &qp->sq : &qp->rq;
	if (likely(queue->geometry.depth))
		wc->wr_id = arbel_queue_retire(queue, offset);
	else if (!is_send && qp->verbs.qp.srq)
		wc->wr_id = arbel_srq_retire(to_arbel_srq(qp->verbs.qp.srq), offset);
	else
		return EIO;

	if (arbel_cqe_is_error(cqe))
		arbel_decode_error(cqe, wc);
	else if (is_send)
		arbel_decode_send(cqe, wc);
	else
		arbel_decode_receive(cqe, wc);
	return 0;
}

#endif
