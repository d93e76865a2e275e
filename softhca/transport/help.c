/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/transport/help.h"

#include "softhca/memory/reach.h"
#include "softhca/memory/region.h"
#include "softhca/queue/cq.h"
#include "softhca/queue/receive.h"

/* Enough for a helper that must first fault its pages in. */
#define HELPER_TIMEOUT (2 * NSEC_PER_MSEC)

static bool is_mappable(uint32_t key, const char *data, uint32_t length)
{
	return reach_is_mappable(region_of_key(self.map.tables, key), (uintptr_t)data, length);
}

/* The records of the receive CQ, if the sender's bytes lie where the receiver can map them. */
static struct arbel_queue_records *find_helper(struct peer *peer, const struct qp_context *qp,
					       uint32_t key, const char *data, uint32_t length)
{
	union arbel_doorbell *record =
		segment_at(&peer->map, receive_cq(peer, qp)->consumer_record);

	if (!record || !is_mappable(key, data, length))
		return NULL;
	return container_of(record, struct arbel_queue_records, high);
}

static enum help_state await_helper(struct peer *peer, struct qp_context *qp)
{
	uint64_t deadline = monotonic_ns() + HELPER_TIMEOUT;
	uint8_t state;

	if (!peer_compare_swap(peer, &qp->help_state, HELP_OFFERED, HELP_NONE, &state) ||
	    state == HELP_OFFERED)
		return HELP_NONE;
	while ((state = atomic_load(&qp->help_state)) == HELP_TAKEN && monotonic_ns() < deadline)
		cpu_relax();
	if (state == HELP_GIVEN)
		peer_store(peer, &qp->help_state, HELP_NONE);
	return state;
}

enum answer help_copy(struct peer *peer, struct qp_context *qp, uint64_t address, char *mapped,
		      uint32_t key, char *data, uint32_t length)
{
	/* The helper's share comes first, since the last byte must land last. */
	uint32_t share = ALIGN_DOWN(address + length / 2, CACHE_LINE) - address;
	struct arbel_queue_records *records = find_helper(peer, qp, key, data, share);
	uint32_t tail = length - sizeof(uint64_t);
	enum help_state state;

	if (!records)
		return copy_mapped(peer, mapped, data, length, TO_PEER) ? ANSWER_DONE : ANSWER_BUSY;
	peer_store(peer, &qp->help.from, (uintptr_t)data, &qp->help.to, address, &qp->help.length,
		   share, &qp->help.permit, held_permit.id, &qp->help.key, key);
	peer_store(peer, &receive_cq(peer, qp)->help_for, qp - peer->map.tables->qps,
		   &qp->help_state, HELP_OFFERED);
	peer_change_bits(peer, (_Atomic uint32_t *)&records->attention, 0, CALL_FOR_HELP);

	copy_mapped(peer, mapped + share, data + share, tail - share, TO_PEER);
	state = await_helper(peer, qp);
	if (state == HELP_TAKEN)
		return ANSWER_BUSY;
	/* A signal handler may have had the pages given back while the helper read them. */
	if (state != HELP_GIVEN || !is_mappable(key, data, share))
		copy_mapped(peer, mapped, data, share, TO_PEER);
	return copy_mapped(peer, mapped + tail, data + tail, length - tail, TO_PEER) ? ANSWER_DONE :
										       ANSWER_BUSY;
}

/* The sender had checked our key, and its permit shows that it is still in that turn. */
static bool copy_from_sender(const struct help *help)
{
	struct peer *sender = peer_find(permit_member(help->permit));
	void *mapped;

	if (!sender)
		return false;
	mapped = reach_pointer(sender, region_of_key(sender->map.tables, help->key), help->from,
			       help->length);
	if (mapped)
		memcpy(u64_to_ptr(help->to), mapped, help->length);
	peer_put(sender);
	return mapped;
}

/* The device lock keeps out whatever would fence the region or reset the QP. */
void help_give(struct cq *cq)
{
	uint8_t offered = HELP_OFFERED;
	struct qp_context *qp;

	ring_want_call(&cq->ring, CALL_FOR_HELP, false);
	qp = &self.map.tables->qps[atomic_load(&cq->shared->help_for) % MAX_QPS];
	if (!device_trylock())
		return;
	if (atomic_compare_exchange_strong(&qp->help_state, &offered, HELP_TAKEN))
		atomic_store_explicit(&qp->help_state,
				      copy_from_sender(&qp->help) ? HELP_GIVEN : HELP_NONE,
				      memory_order_release);
	device_unlock();
}
