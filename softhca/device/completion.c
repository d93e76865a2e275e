// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/device/completion.h"

#include "softhca/debug/check.h"
#include "softhca/device/attention.h"
#include "softhca/device/event.h"

void completion_repair(struct peer *peer, struct cq_context *cq)
{
	struct arbel_cqe *entry = completion_slot(peer, cq, cq->commit.index);

	if (cq->commit.whole && entry)
		completion_publish(peer, cq, entry, cq->commit, true);
}

enum cq_room completion_find_room(struct peer *peer, struct cq_context *cq)
{
	union arbel_doorbell *record = segment_at(&peer->map, cq->consumer_record);
	uint8_t working = CQ_WORKING;
	bool overran;

	if (!record) {
		lock_release(&cq->lock);
		return CQ_UNREACHABLE;
	}
	/* Pairs with the release that ends the provider's poll. */
	cq->consumer = be32toh(load_acquire(&record->word[0]));
	if (completion_fits(cq) && !atomic_load(&cq->failure))
		return CQ_ROOM;
	overran = atomic_compare_exchange_strong(&cq->failure, &working, CQ_OVERRUN);
	lock_release(&cq->lock);
	if (overran) {
		check_explain("CQ %#x of pid %d has overrun: all its %u entries were unpolled",
			      cq->events.number, peer->pid, cq->entries - 1);
		event_raise_on_cq(peer, cq, ARBEL_EVENT_CQ_ERROR);
	}
	return CQ_BROKEN;
}

void completion_unlock_and_notify(struct peer *peer, struct cq_context *cq)
{
	lock_release(&cq->lock);
	if (!event_deliver_completions(peer, cq))
		attention_request(peer, ATTEND_CQ, cq - peer->map.tables->cqs);
}
