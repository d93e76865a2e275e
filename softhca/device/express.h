/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The common case of transmit(): a connected QP with nothing under way, a mapped
 * peer, and a WQE with one data segment. The steps are the general ones, compiled
 * once for each opcode so that the request stays in registers. Whatever does not
 * succeed at once is left, untouched, for transmit(). Under the requester lock.
 */
#ifndef SOFTHCA_DEVICE_EXPRESS_H
#define SOFTHCA_DEVICE_EXPRESS_H

#include "softhca/device/destination.h"
#include "softhca/device/outcome.h"
#include "softhca/device/responder-steps.h"

static inline bool express_is_open(const struct requester *requester)
{
	return requester->to.qp && requester->to.qpn == requester->base.dest_qpn &&
	       requester->to.peer->way != MEMORY_AGENT && requester->arrives &&
	       requester->base.transport != TRANSPORT_UD && !requester->wait && !requester->begun &&
	       !requester->suspends && !requester->uar && !requester->notify_drained;
}

static ALWAYS_INLINE bool express_send(struct requester *requester, struct wqe_link link,
				       enum answer *refusal)
{
	struct wqe_cursor cursor;
	struct request request;
	struct piece piece;
	enum answer answer;
	bool signaled;

	if (unlikely(wqe_read_header(requester, link, &cursor, &request, &signaled) ||
		     cursor.at == cursor.end ||
		     wqe_read_piece(requester, link.opcode, &cursor, &piece) ||
		     cursor.at != cursor.end || piece.length - 1 >= FRAGMENT_SIZE))
		return false;
	request.length = request.span = piece.length;
	answer = respond_inline(requester->to.peer, requester->to.qp, &request, piece.data);
	if (unlikely(answer != ANSWER_DONE)) {
		if (answer >= ANSWER_INVALID_REQUEST && answer <= ANSWER_OPERATION_ERROR)
			*refusal = answer;
		return false;
	}
	requester->base.psn = request_next_psn(&request);
	if (signaled)
		return outcome_report(requester, (struct outcome){ .opcode = link.opcode,
								   .byte_count = piece.length });
	requester->completed++;
	return true;
}

static ALWAYS_INLINE bool express_dispatch(struct requester *requester, enum answer *refusal)
{
	struct wqe_link link = wqe_link_in(wqe_at(requester, requester->completed - 1));

#define EXPRESS(opcode) \
	case opcode:    \
		return express_send(requester, (struct wqe_link){ opcode, link.units }, refusal)

	switch (link.opcode) {
		EXPRESS(ARBEL_OP_WRITE);
		EXPRESS(ARBEL_OP_WRITE_IMM);
		EXPRESS(ARBEL_OP_SEND);
		EXPRESS(ARBEL_OP_SEND_IMM);
		EXPRESS(ARBEL_OP_READ);
		EXPRESS(ARBEL_OP_COMPARE_SWAP);
		EXPRESS(ARBEL_OP_FETCH_ADD);
	default:
		return false;
	}
#undef EXPRESS
}

/*
 * True if all that was posted is done. A request that the responder has failed
 * cannot be offered again, so its answer is stored in `*refusal`.
 */
static ALWAYS_INLINE bool express_run(struct requester *requester, enum answer *refusal)
{
	uint16_t posted = requester_posted(requester);

	if (unlikely((uint16_t)(posted - requester->completed) > requester->queue.depth))
		return false;
	while (requester->completed != posted) {
		if (unlikely(atomic_load_explicit(&requester->shared->state,
						  memory_order_relaxed) != QP_RTS ||
			     !destination_is_alive(&requester->to) ||
			     !express_dispatch(requester, refusal))) {
			requester->express = false;
			return false;
		}
	}
	return true;
}

#endif
