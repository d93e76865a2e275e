// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/receive.h"

#include "softhca/debug/explain.h"
#include "softhca/device/event.h"
#include "softhca/device/help.h"
#include "softhca/device/tally.h"

void receive_raise_fault(struct peer *peer, struct qp_context *qp)
{
	uint8_t event = qp->fault_event;

	if (!event)
		return;
	event_raise_on_qp(peer, qp, event % ARBEL_EVENT_COUNT);
	peer_store(peer, &qp->fault_event, 0);
}

/* What the last responder left half done, it left under one of these locks. */
void receive_repair(struct peer *peer, struct qp_context *qp)
{
	struct cq_context *cq = receive_cq(peer, qp);

	if (!qp->number)
		return;
	if (atomic_load(&qp->state) == QP_ERROR)
		receive_raise_fault(peer, qp);
	else if (!qp->xrc_domain)
		peer_store(peer, &qp->fault_event, 0, &qp->syndrome, ARBEL_SYNDROME_NONE);
	if (qp->srq != NO_INDEX)
		srq_settle(peer, receive_srq(peer, qp));
	if (completion_lock(peer, cq, PATIENCE_COMMAND))
		completion_unlock_and_notify(peer, cq);
}

bool receive_flush_held(struct peer *peer, struct qp_context *qp)
{
	struct cq_context *cq = receive_cq(peer, qp);
	struct arbel_cqe *entry;
	enum cq_room room;

	if (!(qp->cursor.taken & RECEIVE_HOLDING))
		return true;
	if (!help_is_over(peer, qp))
		return false;
	room = completion_begin(peer, cq, &entry);
	if (room == CQ_BUSY || room == CQ_UNREACHABLE)
		return false;
	if (room == CQ_ROOM) {
		struct completion completion = receive_completion(peer, qp, ARBEL_CQE_RECV_ERROR);

		completion.immediate = completion_syndrome(qp->syndrome ?: ARBEL_SYNDROME_FLUSHED);
		completion.solicited = true;
		if (peer == &self)
			explain_receive(qp);
		if (!completion_commit(peer, cq, entry, completion))
			return false;
		if (qp->counted)
			tally_end_receive(peer, qp, entry, &completion, NULL);
		else
			completion_end(peer, cq, entry, completion);
	}
	peer_store(peer, &qp->cursor.taken, qp->cursor.taken & ~RECEIVE_HOLDING, &qp->syndrome,
		   ARBEL_SYNDROME_NONE);
	return true;
}

/* An SRQ's WQEs stay for its other QPs. */
bool receive_flush_all(struct qp_context *qp)
{
	do {
		if (!receive_flush_held(&self, qp))
			return false;
	} while (qp->srq == NO_INDEX && receive_hold(&self, qp) == ANSWER_DONE);

	if (qp->srq != NO_INDEX && !qp->last_wqe_raised) {
		qp->last_wqe_raised = true;
		event_raise_on_qp(&self, qp, ARBEL_EVENT_LAST_WQE);
	}
	return true;
}
