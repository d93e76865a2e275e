/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What forward.c, which fills a request ring, shares with forward-answers.c, which empties it. */
#ifndef SOFTHCA_TRANSPORT_FORWARDER_H
#define SOFTHCA_TRANSPORT_FORWARDER_H

#include "softhca/base/timer.h"
#include "softhca/memory/ring-copy.h"
#include "softhca/transport/busy-poll.h"
#include "softhca/transport/forward.h"

struct forwarder {
	/* Under the peer's ring lock. */
	uint32_t head; /* the next slot to fill */
	uint32_t head_at_begin;
	uint32_t data_head;
	bool is_reviewed;
	bool review_is_soon; /* a hint, for the agent and polls too */
	uint32_t area;
	struct copy_timing timing;
	uint32_t invitation_gap, head_at_invitation;

	/* Under the device lock. */
	uint32_t tail; /* the oldest slot whose answer has not been taken */
	struct ring_end end;
	struct peer *peer;
	uint64_t vain_since; /* when a poll first found the oldest fragment unanswered; or 0 */
	bool must_lend;
	struct timer review;
	uint32_t reviewed_head, reviewed_tail, reviewed_polls;
	uint64_t stall; /* in reviews, so that time which we spend stopped does not count */

	struct forwarded sent[RING_SLOTS];
};

/* These two are under the ring lock. */
static inline void enqueue(struct peer *peer, struct waiter *waiter)
{
	if (!waiter->queued_on)
		TAILQ_INSERT_TAIL(&peer->queue, waiter, link);
	waiter->queued_on = peer;
}

static inline void dequeue(struct peer *peer, struct waiter *waiter)
{
	if (waiter->queued_on)
		TAILQ_REMOVE(&peer->queue, waiter, link);
	waiter->queued_on = NULL;
}

static inline uint32_t data_in_use(const struct forwarder *forwarder, uint32_t tail,
				   uint32_t data_head)
{
	return data_head - forwarder->sent[tail % RING_SLOTS].data_position;
}

static inline bool either_end_is_watched(const struct request_ring *ring)
{
	return ring_is_watched(&ring->slot_watcher) || ring_is_watched(&ring->answer_watcher);
}

void forwarder_wake_owner(struct peer *peer);

/* Sets up the taking of answers. */
void forwarder_init_answers(struct forwarder *forwarder, struct request_ring *ring);
/* Brings the next review forward, if it is due later. */
void forwarder_schedule_review(struct forwarder *forwarder);

#endif
