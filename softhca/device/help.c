/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/device/help.h"

#include "softhca/device/cq.h"
#include "softhca/device/receive.h"
#include "softhca/memory/reach.h"
#include "softhca/memory/region.h"

/* Enough for a helper that must first fault its pages in. */
#define HELPER_PATIENCE (2 * NSEC_PER_MSEC)

enum help_state {
	HELP_NONE,
	HELP_OFFERED,
	HELP_TAKEN,
	HELP_GIVEN,
};

bool help_withdraw(struct qp_context *qp)
{
	uint8_t state = atomic_load(&qp->help_state);

	return state != HELP_TAKEN &&
	       atomic_compare_exchange_strong(&qp->help_state, &state, HELP_NONE);
}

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

static enum help_state await_helper(struct qp_context *qp)
{
	uint64_t deadline = monotonic_ns() + HELPER_PATIENCE;
	uint8_t state = HELP_OFFERED;

	if (atomic_compare_exchange_strong(&qp->help_state, &state, HELP_NONE))
		return HELP_NONE;
	while ((state = atomic_load(&qp->help_state)) == HELP_TAKEN && monotonic_ns() < deadline)
		cpu_relax();
	if (state == HELP_GIVEN)
		atomic_store(&qp->help_state, HELP_NONE);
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

	if (!records) {
		copy_mapped(mapped, data, length, TO_PEER);
		return ANSWER_DONE;
	}
	qp->help = (struct help){ .from = (uintptr_t)data,
				  .to = address,
				  .length = share,
				  .member = member_self,
				  .key = key };
	atomic_store(&qp->help_state, HELP_OFFERED);
	atomic_store(&receive_cq(peer, qp)->help_for, qp - peer->map.tables->qps);
	__atomic_fetch_or(&records->attention, CALL_FOR_HELP, __ATOMIC_SEQ_CST);

	copy_mapped(mapped + share, data + share, tail - share, TO_PEER);
	state = await_helper(qp);
	if (state == HELP_TAKEN)
		return ANSWER_BUSY;
	/* A signal handler may have had the pages given back while the helper read them. */
	if (state != HELP_GIVEN || !is_mappable(key, data, share))
		copy_mapped(mapped, data, share, TO_PEER);
	copy_mapped(mapped + tail, data + tail, length - tail, TO_PEER);
	return ANSWER_DONE;
}

/* A live sender had checked our key and was still in its turn when we took the offer. */
static bool copy_from_sender(const struct help *help)
{
	struct peer *sender = peer_find(help->member);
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
