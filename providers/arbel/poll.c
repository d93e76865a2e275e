// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* `wide` is a constant wherever speed matters, so each kind of ring gets its own code. */
#include "providers/arbel/poll.h"

#include "providers/arbel/alloc.h"
#include "providers/arbel/cqe.h"
#include "util/payload.h"

static ALWAYS_INLINE struct arbel_wide_cqe *to_wide(struct arbel_cqe *cqe)
{
	return container_of(cqe, struct arbel_wide_cqe, cqe);
}

static ALWAYS_INLINE bool is_written(struct arbel_cqe *cqe, uint32_t index, bool wide)
{
	/* Pairs with the device's release of the stamp. */
	if (wide)
		return load_acquire(&to_wide(cqe)->stamp) == arbel_cqe_stamp(index);
	return arbel_cqe_is_ours(cqe);
}

static ALWAYS_INLINE void land_payload(struct arbel_cq *cq, uint32_t index)
{
	payload_land((struct arbel_wide_cqe *)cq->ring.buffer, cq->mask + 1, index & cq->mask,
		     memcpy);
}

static ALWAYS_INLINE void hand_back(struct arbel_cqe *cqe)
{
	/* Our reads of the entry come first. */
	udma_from_device_barrier();
	store_release(&cqe->owner, ARBEL_CQE_OWNER_HW);
}

/*
 * Looks at a device's ring without the lock, and without a store. Another thread
 * may be polling or resizing meanwhile; if so, the lock is held or the position has
 * moved by the time we look again. A ring that a resize replaced stays readable.
 */
static ALWAYS_INLINE bool is_surely_empty(struct arbel_cq *cq)
{
	struct arbel_cqe *next = load_acquire(&cq->next);
	uint32_t consumer = load_acquire(&cq->consumer);

	return !is_written(next, consumer, true) && !biased_lock_is_taken(&cq->poll_lock) &&
	       load_relaxed(&cq->next) == next && load_relaxed(&cq->consumer) == consumer;
}

static ALWAYS_INLINE bool is_idle(struct arbel_cq *cq)
{
	return is_surely_empty(cq) && !arbel_ring_wants_attention(&cq->ring) &&
	       !arbel_is_inherited(cq->ring.owner);
}

/* Takes the lock, unless it fails. The device may want to hear of an empty poll. */
static ALWAYS_INLINE int begin_poll(struct arbel_cq *cq, bool wide)
{
	if (arbel_is_inherited(cq->ring.owner))
		return arbel_refuse_inherited(cq->ibv.context, "ibv_poll_cq");
	if (wide && arbel_ring_wants_attention(&cq->ring) && is_surely_empty(cq))
		to_arbel_context(cq->ibv.context)->calls.poll_cq(cq->ring.token);
	arbel_cq_lock(cq);
	return 0;
}

static ALWAYS_INLINE void publish_consumer(struct arbel_cq *cq)
{
	arbel_ring_publish(&cq->ring, ARBEL_GROUP_HIGH, cq->consumer);
}

/* ENOENT if there is no entry. One that makes no sense stays, and fails every poll. */
static ALWAYS_INLINE int take_entry(struct arbel_cq *cq, struct ibv_wc *wc, bool wide)
{
	struct arbel_cqe *cqe = cq->next;
	uint32_t index = cq->consumer;
	int error;

	if (!is_written(cqe, index, wide))
		return ENOENT;
	if (wide)
		land_payload(cq, index);
	error = arbel_complete(cq, cqe, wc, wide);
	if (unlikely(error))
		return error;
	if (!wide)
		hand_back(cqe);
	arbel_cq_seek(cq, index + 1, wide);
	return 0;
}

static ALWAYS_INLINE int drain(struct arbel_cq *cq, int count, struct ibv_wc *wc, bool wide)
{
	int error = begin_poll(cq, wide), taken = 0;

	if (likely(!error)) {
		while (taken < count && !(error = take_entry(cq, &wc[taken], wide)))
			taken++;
		if (taken)
			publish_consumer(cq);
		arbel_cq_unlock(cq);
	}
	return taken || error == ENOENT ? taken : -with_errno(error);
}

int arbel_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	return drain(to_arbel_cq(cq), count, wc, false);
}

/* Out of line, so that an empty poll need not even save registers. */
static __attribute__((noinline)) int drain_wide(struct arbel_cq *cq, int count, struct ibv_wc *wc)
{
	return drain(cq, count, wc, true);
}

int arbel_poll_wide_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	return is_idle(to_arbel_cq(cq)) ? 0 : drain_wide(to_arbel_cq(cq), count, wc);
}

static ALWAYS_INLINE struct arbel_cq *from_ex(struct ibv_cq_ex *ex)
{
	return container_of(ex, struct arbel_cq, ex);
}

static ALWAYS_INLINE int take_current(struct arbel_cq *cq, bool wide)
{
	struct arbel_cqe *cqe = cq->next;
	int error = take_entry(cq, &cq->current, wide);

	if (error)
		return error;
	cq->ex.wr_id = cq->current.wr_id;
	cq->ex.status = cq->current.status;
	/* The entry is ours until the consumer record says otherwise. */
	if (wide)
		cq->timestamp = to_wide(cqe)->timestamp;
	return 0;
}

static ALWAYS_INLINE int take_first(struct arbel_cq *cq, const struct ibv_poll_cq_attr *attr,
				    bool wide)
{
	int error;

	if (unlikely(attr && attr->comp_mask))
		return EINVAL;
	if (wide && is_idle(cq))
		return ENOENT;
	error = begin_poll(cq, wide);
	if (error)
		return error;
	error = take_current(cq, wide);
	if (error)
		arbel_cq_unlock(cq);
	return error;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	return take_first(from_ex(ex), attr, false);
}

static int start_wide_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	return take_first(from_ex(ex), attr, true);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	return take_current(from_ex(ex), false);
}

static int next_wide_poll(struct ibv_cq_ex *ex)
{
	return take_current(from_ex(ex), true);
}

static void tell_polled(struct arbel_cq *cq)
{
	to_arbel_context(cq->ibv.context)
		->calls.polled(cq->ring.token, load_relaxed(&cq->consumer));
}

int arbel_poll_checked_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	int taken = arbel_poll_wide_cq(cq, count, wc);

	if (taken > 0)
		tell_polled(to_arbel_cq(cq));
	return taken;
}

static int start_checked_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	int error = start_wide_poll(ex, attr);

	if (!error)
		tell_polled(from_ex(ex));
	return error;
}

static int next_checked_poll(struct ibv_cq_ex *ex)
{
	int error = next_wide_poll(ex);

	if (!error)
		tell_polled(from_ex(ex));
	return error;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	publish_consumer(from_ex(ex));
	arbel_cq_unlock(from_ex(ex));
}

#define DEFINE_READER(type, name, field)              \
	static type read_##name(struct ibv_cq_ex *ex) \
	{                                             \
		return from_ex(ex)->field;            \
	}

DEFINE_READER(enum ibv_wc_opcode, opcode, current.opcode)
DEFINE_READER(uint32_t, vendor_err, current.vendor_err)
DEFINE_READER(uint32_t, byte_len, current.byte_len)
DEFINE_READER(__be32, imm_data, current.imm_data)
DEFINE_READER(uint32_t, qp_num, current.qp_num)
DEFINE_READER(uint32_t, src_qp, current.src_qp)
DEFINE_READER(unsigned int, wc_flags, current.wc_flags)
DEFINE_READER(uint32_t, slid, current.slid)
DEFINE_READER(uint8_t, sl, current.sl)
DEFINE_READER(uint8_t, dlid_path_bits, current.dlid_path_bits)
DEFINE_READER(uint64_t, completion_ts, timestamp)

void arbel_set_poll_ops(struct arbel_cq *cq)
{
	bool wide = !arbel_ring_is_own(&cq->ring);

	cq->ex.start_poll = wide ? start_wide_poll : start_poll;
	cq->ex.next_poll = wide ? next_wide_poll : next_poll;
	if (arbel_has(to_arbel_context(cq->ibv.context), ARBEL_CAP_CHECK)) {
		cq->ex.start_poll = start_checked_poll;
		cq->ex.next_poll = next_checked_poll;
	}
	cq->ex.end_poll = end_poll;
	cq->ex.read_opcode = read_opcode;
	cq->ex.read_vendor_err = read_vendor_err;
	cq->ex.read_byte_len = read_byte_len;
	cq->ex.read_imm_data = read_imm_data;
	cq->ex.read_qp_num = read_qp_num;
	cq->ex.read_src_qp = read_src_qp;
	cq->ex.read_wc_flags = read_wc_flags;
	cq->ex.read_slid = read_slid;
	cq->ex.read_sl = read_sl;
	cq->ex.read_dlid_path_bits = read_dlid_path_bits;
	cq->ex.read_completion_ts = read_completion_ts;
}

/* Returns the index after the last written entry, having landed payloads up to there. */
static uint32_t settle_entries(struct arbel_cq *cq, bool wide)
{
	uint32_t end = cq->consumer;

	while (end - cq->consumer <= cq->mask &&
	       is_written(arbel_cq_entry(cq, end, wide), end, wide)) {
		if (wide)
			land_payload(cq, end);
		end++;
	}
	return end;
}

/* Both are settled. The stamp belongs to the slot, so it stays. */
static void move_entry(struct arbel_cqe *to, struct arbel_cqe *from, bool wide)
{
	*to = *from;
	if (wide) {
		to_wide(to)->timestamp = to_wide(from)->timestamp;
		to_wide(to)->sync = to_wide(from)->sync;
	}
}

/* The device owns the far end, so the entries that remain close up towards it. */
void arbel_discard_completions(struct ibv_cq *ibcq, uint32_t number, struct arbel_srq *srq)
{
	bool wide = arbel_has(to_arbel_context(ibcq->context), ARBEL_CAP_DEVICE_RINGS);
	struct arbel_cq *cq = to_arbel_cq(ibcq);
	uint32_t gap = 0;

	arbel_cq_lock(cq);
	cq->last_qp = NULL;
	for (uint32_t index = settle_entries(cq, wide); index != cq->consumer;) {
		struct arbel_cqe *cqe = arbel_cq_entry(cq, --index, wide);

		if ((wide && cqe->ee ? be32toh(cqe->ee) : arbel_cqe_qpn(cqe)) == number) {
			if (srq && !arbel_cqe_is_send(cqe))
				arbel_srq_retire(srq, be32toh(cqe->wqe));
			gap++;
		} else if (gap) {
			move_entry(arbel_cq_entry(cq, index + gap, wide), cqe, wide);
		}
	}
	for (uint32_t i = 0; !wide && i < gap; i++)
		hand_back(arbel_cq_entry(cq, cq->consumer + i, false));
	if (gap) {
		arbel_cq_seek(cq, cq->consumer + gap, wide);
		publish_consumer(cq);
	}
	arbel_cq_unlock(cq);
}
