// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/transport/outcome.h"

#include "softhca/queue/completion.h"
#include "softhca/queue/event.h"
#include "softhca/transport/qp.h"
#include "softhca/transport/stall.h"
#include "softhca/transport/tally.h"

static struct qp *qp_of(struct requester *requester)
{
	return container_of(requester, struct qp, requester);
}

/* Before its CQE, which lets the program post over it. */
static void finish_with_wqe(const struct requester *requester)
{
	if (unlikely(requester->uar))
		wqe_erase_link(requester);
}

void outcome_fail_qp(struct requester *requester)
{
	if (atomic_exchange(&requester->shared->state, QP_ERROR) != QP_ERROR) {
		requester->report->cause = CAUSE_FATAL;
		event_raise_on_qp(&self, requester->shared, ARBEL_EVENT_QP_FATAL);
	}
	qp_flush_receives(qp_of(requester));
}

enum progress outcome_write(struct requester *requester, struct outcome outcome)
{
	struct cq_context *cq = requester->cq->shared;
	struct arbel_cqe *entry;
	enum cq_room room = completion_begin(&self, cq, &entry);

	if (likely(room == CQ_ROOM)) {
		const struct completion completion = {
			.qpn = requester->base.source_qpn,
			.immediate = completion_syndrome(outcome.syndrome),
			.byte_count = outcome.byte_count,
			.wqe = arbel_wqe_offset(&requester->queue, requester->completed),
			.opcode = outcome.syndrome ? ARBEL_CQE_SEND_ERROR : outcome.opcode,
			.flags = ARBEL_CQE_IS_SEND,
			.solicited = outcome.syndrome,
			.debt = COMMIT_NO_DEBT,
		};

		finish_with_wqe(requester);
		completion_commit(&self, cq, entry, completion);
		completion_end(&self, cq, entry, completion);
	} else if (room == CQ_BROKEN) {
		outcome_fail_qp(requester);
	} else {
		requester->outcome = outcome;
		requester->outcome.pending = true;
		stall_locally(requester);
		return PROGRESS_STALLED;
	}
	outcome_retire(requester);
	return PROGRESS_MADE;
}

enum progress outcome_report(struct requester *requester, struct outcome outcome)
{
	if (unlikely(requester->shared->counted))
		tally_request(requester, outcome);
	return outcome_write(requester, outcome);
}

/* The state changes first: a program that has polled the error must find it so. */
enum progress outcome_fail(struct requester *requester, uint8_t syndrome)
{
	_Atomic uint8_t *state = &requester->shared->state;
	uint8_t before = atomic_load(state);
	enum progress progress;

	debug_hooks.explain_send(requester, syndrome);
	requester->report->send_syndrome = syndrome;
	if (before != QP_ERROR)
		requester->report->cause = CAUSE_SEND;
	stall_end(requester);
	if (requester->base.transport == TRANSPORT_RC)
		atomic_store(state, QP_ERROR);
	else if (before != QP_ERROR)
		atomic_compare_exchange_strong(state, &before, QP_SQE);
	progress = outcome_report(requester, (struct outcome){ .syndrome = syndrome });
	if (requester->base.transport == TRANSPORT_RC)
		qp_flush_receives(qp_of(requester));
	return progress;
}

enum progress outcome_succeed(struct requester *requester, const struct send_wqe *wqe)
{
	requester->base.psn = request_next_psn(&wqe->request);
	return outcome_finish(requester, wqe);
}

enum progress outcome_finish(struct requester *requester, const struct send_wqe *wqe)
{
	const struct outcome outcome = { .opcode = wqe->request.opcode,
					 .byte_count = wqe->request.length };

	if (wqe->signaled)
		return outcome_report(requester, outcome);
	if (unlikely(requester->shared->counted))
		tally_request(requester, outcome);
	finish_with_wqe(requester);
	outcome_retire(requester);
	return PROGRESS_MADE;
}
