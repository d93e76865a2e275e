// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/srq.h"

#include <endian.h>
#include <errno.h>

#include "softhca/device/event.h"
#include "softhca/device/number.h"
#include "softhca/device/qp.h"

int srq_create(struct context *context, struct object *pd, uint32_t wrs, uint32_t sges,
	       const struct ring *given, struct srq **result)
{
	struct arbel_queue_geometry queue = arbel_srq_geometry(wrs, sges);
	struct srq *srq = object_create(OBJECT_SRQ, sizeof(*srq), context);
	uint32_t number;
	int error;

	if (!srq)
		return ENOMEM;
	number = number_of(NUMBERS_SRQ, srq->object.index);
	error = number ? ring_open(&srq->ring, given, arbel_queue_end(&queue)) : ENOMEM;
	if (error) {
		object_free(&srq->object);
		return error;
	}
	srq->pd = pd;
	srq->asked_wrs = wrs;
	pd->users++;
	srq->shared = &self.map.tables->srqs[srq->object.index];
	*srq->shared = (struct srq_context){ .taker = NO_INDEX,
					     .pd = pd->index,
					     .sges = sges,
					     .queue = queue,
					     .buffer = srq->ring.buffer,
					     .record = srq->ring.high_record };
	event_source_open(&srq->shared->events, context, number);
	*result = srq;
	return 0;
}

int srq_destroy(struct object *object)
{
	struct srq *srq = (struct srq *)object;

	if ((srq->behind && qp_destroy(&srq->behind->object)) || object->users)
		return EBUSY;
	event_source_close(&srq->shared->events, SRQ_EVENTS);
	srq->shared->events.number = 0; /* for arbelctl */
	ring_free(&srq->ring);
	srq->pd->users--;
	object_free(object);
	return 0;
}

/* A posted WQE's link is final, but only until its completion, so it is read now. */
static void step_past(struct srq_context *srq, const char *buffer)
{
	const struct arbel_next_seg *wqe = (const void *)(buffer + srq->cursor.next);
	uint32_t link = be32toh(load_relaxed(&wqe->nda_op)) >> srq->queue.shift;
	union srq_cursor cursor = { .whole = 0 };

	cursor.next = arbel_wqe_offset(&srq->queue, link);
	cursor.taken = srq->cursor.taken + 1;
	store_release(&srq->cursor.whole, cursor.whole);
}

static bool lock_srq(struct peer *peer, struct srq_context *srq, const char *buffer)
{
	enum lock_result result = lock_acquire(&srq->lock, PATIENCE_DATA);

	if (unlikely(result == LOCK_INHERITED) && srq->taker < MAX_QPS) {
		union receive_cursor held = peer->map.tables->qps[srq->taker].cursor;

		if (held.taken & RECEIVE_HOLDING && held.wqe == srq->cursor.next)
			step_past(srq, buffer);
		srq->taker = NO_INDEX;
	}
	return result != LOCK_BUSY;
}

bool srq_settle(struct peer *peer, struct srq_context *srq)
{
	const char *buffer = segment_at(&peer->map, srq->buffer);

	if (!buffer || !lock_srq(peer, srq, buffer))
		return false;
	lock_release(&srq->lock);
	return true;
}

enum answer srq_take(struct peer *peer, struct srq_context *srq, struct qp_context *qp)
{
	union arbel_doorbell *record = segment_at(&peer->map, srq->record);
	const char *buffer = segment_at(&peer->map, srq->buffer);
	union receive_cursor held = { .taken = RECEIVE_HOLDING };
	uint32_t limit, left;

	if (!record || !buffer)
		return ANSWER_OWNER;
	if (!lock_srq(peer, srq, buffer))
		return ANSWER_BUSY;
	limit = atomic_load_explicit(&srq->limit, memory_order_relaxed);
	left = (uint16_t)(srq->posted - srq->cursor.taken);
	if (left <= limit) {
		/* Pairs with the release in the provider's post. */
		srq->posted = be32toh(load_acquire(&record->word[0]));
		left = (uint16_t)(srq->posted - srq->cursor.taken);
	}
	if (left) {
		held.wqe = srq->cursor.next;
		srq->taker = qp - peer->map.tables->qps;
		store_release(&qp->cursor.whole, held.whole);
		step_past(srq, buffer);
		store_release(&srq->taker, NO_INDEX);
	}
	lock_release(&srq->lock);
	if (!left)
		return ANSWER_RNR;
	if (unlikely(left - 1 < limit) && atomic_compare_exchange_strong(&srq->limit, &limit, 0))
		event_raise_on_srq(peer, srq, ARBEL_EVENT_SRQ_LIMIT);
	return ANSWER_DONE;
}

bool srq_serve(struct object *object)
{
	return event_deliver(&self, &((struct srq *)object)->shared->events);
}
