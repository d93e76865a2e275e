// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/queue/rq.h"

#include "softhca/queue/event.h"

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
	if (atomic_load(&qp->state) == IBV_QPS_ERR)
		receive_raise_fault(peer, qp);
	else if (!qp->xrc_domain)
		peer_store(peer, &qp->fault_event, 0, &qp->syndrome, ARBEL_SYNDROME_NONE);
	if (qp->srq != NO_INDEX)
		srq_settle(peer, receive_srq(peer, qp));
	if (completion_lock(peer, cq, COMMAND_TIMEOUT))
		completion_unlock_and_notify(peer, cq);
}

bool split_copy_withdraw(struct peer *peer, struct qp_context *qp)
{
	uint8_t state = atomic_load(&qp->split_state), old;

	return state != SPLIT_TAKEN &&
	       peer_compare_swap(peer, &qp->split_state, state, SPLIT_NONE, &old) && old == state;
}
