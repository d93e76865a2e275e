/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Writing a CQE, in any member's CQ. Inline, since every message passes through it. */
#ifndef SOFTHCA_DEVICE_COMPLETION_H
#define SOFTHCA_DEVICE_COMPLETION_H

#include <endian.h>

#include "softhca/device/peer.h"

enum cq_room {
	CQ_ROOM, /* the lock is held */
	CQ_BUSY,
	CQ_UNREACHABLE,
	CQ_BROKEN,
};

/* Finishes what a dead producer began. */
void completion_repair(struct peer *peer, struct cq_context *cq);
/* Rereads the consumer's record. Unless it gives CQ_ROOM, it has dropped the lock. */
enum cq_room completion_find_room(struct peer *peer, struct cq_context *cq);
/* Drops the lock, then delivers the completion events that are owed. */
void completion_unlock_and_notify(struct peer *peer, struct cq_context *cq);

static ALWAYS_INLINE bool completion_lock(struct peer *peer, struct cq_context *cq,
					  uint64_t patience)
{
	enum lock_result result = lock_acquire(&cq->lock, patience);

	if (unlikely(result == LOCK_INHERITED))
		completion_repair(peer, cq);
	return result != LOCK_BUSY;
}

/* One entry always stays spare. */
static ALWAYS_INLINE bool completion_fits(const struct cq_context *cq)
{
	return cq->producer - cq->consumer + cq->reserved < cq->entries - 1;
}

static ALWAYS_INLINE void *completion_slot(struct peer *peer, const struct cq_context *cq,
					   uint32_t index)
{
	size_t stride = cq->wide ? sizeof(struct arbel_wide_cqe) : sizeof(struct arbel_cqe);

	return segment_at(&peer->map, cq->ring + (index & (cq->entries - 1)) * stride);
}

/* On CQ_ROOM, fill in `*entry` up to its owner byte, and call completion_end(). */
static ALWAYS_INLINE enum cq_room completion_begin(struct peer *peer, struct cq_context *cq,
						   struct arbel_cqe **entry)
{
	if (unlikely(!completion_lock(peer, cq, PATIENCE_DATA)))
		return atomic_load(&cq->failure) ? CQ_BROKEN : CQ_BUSY;
	if (unlikely(!completion_fits(cq) ||
		     atomic_load_explicit(&cq->failure, memory_order_relaxed))) {
		enum cq_room room = completion_find_room(peer, cq);

		if (room != CQ_ROOM)
			return room;
	}
	*entry = completion_slot(peer, cq, cq->producer);
	if (unlikely(!*entry)) {
		lock_release(&cq->lock);
		return CQ_UNREACHABLE;
	}
	return CQ_ROOM;
}

static inline void completion_fire(struct cq_context *cq, uint32_t index)
{
	cq->announced = index + 1;
	atomic_fetch_add(&cq->events_owed, 1);
	cq->fired_sequence = cq->arm_sequence;
	cq->arm = ARBEL_ARM_NONE;
}

/* Safe to repeat, from any point. The releases keep its steps in order for an heir. */
static ALWAYS_INLINE void completion_publish(struct peer *peer, struct cq_context *cq,
					     struct arbel_cqe *entry, union cq_commit commit,
					     bool solicited)
{
	if (commit.debt != COMMIT_NO_DEBT) {
		uint32_t *word = (uint32_t *)peer->map.tables + commit.debt / 32;

		store_release(word, *word & ~BIT(commit.debt % 32));
	}
	/* Pairs with the acquire in the provider's poll. */
	if (likely(cq->wide))
		store_release(&((struct arbel_wide_cqe *)entry)->stamp,
			      arbel_cqe_stamp(commit.index));
	else
		store_release(&entry->owner, 0);
	store_release(&cq->producer, commit.index + 1);
	if (solicited)
		cq->solicited = commit.index + 1;
	if (unlikely(cq->arm) && (cq->arm == ARBEL_ARM_NEXT || solicited))
		completion_fire(cq, commit.index);
	store_release(&cq->commit.whole, 0);
}

/* Names a bit of the segment's tables for completion_end() to clear. */
static ALWAYS_INLINE uint32_t completion_debt(const struct peer *peer, const uint32_t *word,
					      uint32_t mask)
{
	return (uint32_t)(word - (const uint32_t *)peer->map.tables) * 32 + __builtin_ctz(mask);
}

/* Errors count as solicited. */
static ALWAYS_INLINE void completion_end(struct peer *peer, struct cq_context *cq,
					 struct arbel_cqe *entry, uint32_t debt, bool solicited)
{
	union cq_commit commit = { .index = cq->producer, .debt = debt };

	if (unlikely(cq->timestamps))
		((struct arbel_wide_cqe *)entry)->timestamp = monotonic_ns();
	store_release(&cq->commit.whole, commit.whole);
	completion_publish(peer, cq, entry, commit, solicited);
	/* Relaxed: what matters is our own completion_fire(). */
	if (unlikely(atomic_load_explicit(&cq->events_owed, memory_order_relaxed)))
		completion_unlock_and_notify(peer, cq);
	else
		lock_release(&cq->lock);
}

/* Fills in all that a completion has unless it is a good receive. */
static ALWAYS_INLINE void completion_fill(const struct cq_context *cq, struct arbel_cqe *entry,
					  uint32_t qpn, uint32_t wqe, uint8_t opcode)
{
	entry->qpn = htobe32(qpn);
	entry->ee = entry->source_qpn = entry->source = 0;
	entry->immediate = entry->byte_count = 0;
	entry->wqe = htobe32(wqe);
	entry->opcode = opcode;
	entry->flags = 0;
	/* A producer that died before its commit may have left one here. */
	if (likely(cq->wide))
		((struct arbel_wide_cqe *)entry)->payload = ARBEL_PAYLOAD_NONE;
}

static inline void completion_set_syndrome(struct arbel_cqe *entry, enum arbel_syndrome syndrome)
{
	entry->immediate = htobe32(FIELD_PREP(ARBEL_CQE_SYNDROME, syndrome));
}

#endif
