// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/queue/srq.h"

#include <endian.h>
#include <errno.h>

#include "softhca/fabric/peer-access.h"
#include "softhca/queue/event.h"

/* A posted WQE's link is final, but only until its completion, so it is read now. */
static void step_past(struct peer *peer, struct srq_context *srq, const char *buffer)
{
	const struct arbel_next_seg *wqe = (const void *)(buffer + srq->cursor.next);
	uint32_t link = be32toh(load_relaxed(&wqe->nda_op)) >> srq->queue.shift;
	union srq_cursor cursor = { .whole = 0 };

	cursor.next = arbel_wqe_offset(&srq->queue, link);
	cursor.taken = srq->cursor.taken + 1;
	peer_store(peer, &srq->cursor.whole, cursor.whole, &srq->taker, NO_INDEX);
}

static bool lock_srq(struct peer *peer, struct srq_context *srq, const char *buffer,
		     uint64_t timeout)
{
	enum lock_result result = peer_lock(peer, &srq->lock, timeout);
	uint32_t taker = result == LOCK_TAKEN_OVER ? load_relaxed(&srq->taker) : NO_INDEX;

	if (unlikely(taker < MAX_QPS)) {
		union receive_cursor held = peer->map.tables->qps[taker].cursor;

		if (held.taken & RECEIVE_HOLDING && held.wqe == srq->cursor.next)
			step_past(peer, srq, buffer);
		else
			peer_store(peer, &srq->taker, NO_INDEX);
	}
	return result != LOCK_BUSY;
}

/* Under the lock, lest a taker that has raised the last limit's event disarm this one. */
int srq_set_limit(struct srq *srq, uint32_t limit)
{
	struct srq_context *shared = srq->shared;

	if (!lock_srq(&self, shared, segment_at(&self.map, shared->buffer), COMMAND_TIMEOUT))
		return EBUSY;
	shared->limit = limit;
	lock_release(&shared->lock);
	return 0;
}

bool srq_settle(struct peer *peer, struct srq_context *srq)
{
	const char *buffer = segment_at(&peer->map, srq->buffer);

	return buffer && lock_srq(peer, srq, buffer, COMMAND_TIMEOUT) &&
	       peer_unlock(peer, &srq->lock);
}

enum resp_status srq_take(struct peer *peer, struct srq_context *srq, struct qp_context *qp)
{
	union arbel_doorbell *record = segment_at(&peer->map, srq->record);
	const char *buffer = segment_at(&peer->map, srq->buffer);
	union receive_cursor held = { .taken = RECEIVE_HOLDING };
	uint16_t posted, left;

	if (!record || !buffer)
		return RESP_OWNER;
	if (!lock_srq(peer, srq, buffer, DATA_TIMEOUT))
		return RESP_BUSY;
	posted = srq->posted;
	/* Pairs with the release in the provider's post. */
	if ((uint16_t)(posted - srq->cursor.taken) <= srq->limit)
		posted = be32toh(load_acquire(&record->word[0]));
	left = posted - srq->cursor.taken;
	held.wqe = srq->cursor.next;
	/* First, and under the lock, so that the next taker sees to it if we are stopped. */
	if (unlikely(left <= srq->limit) && left) {
		event_raise_on_srq(peer, srq, ARBEL_EVENT_SRQ_LIMIT);
		peer_store(peer, &srq->limit, 0);
	}
	if (left && peer_store(peer, &srq->posted, posted, &qp->starved_since, 0, &srq->taker,
			       qp - peer->map.tables->qps, &qp->cursor.whole, held.whole))
		step_past(peer, srq, buffer);
	if (!peer_unlock(peer, &srq->lock))
		return RESP_BUSY;
	return left ? RESP_DONE : RESP_RNR;
}

bool srq_serve(struct object *object)
{
	return event_deliver(&self, &((struct srq *)object)->shared->events);
}
