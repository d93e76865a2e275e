/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The body of respond(). It is inline so that a caller which knows the opcode, and
 * that the message is whole, gets only the steps that apply.
 */
#ifndef SOFTHCA_TRANSPORT_RESPONDER_STEPS_H
#define SOFTHCA_TRANSPORT_RESPONDER_STEPS_H

#include "softhca/memory/access.h"
#include "softhca/memory/region.h"
#include "softhca/queue/event.h"
#include "softhca/queue/receive.h"
#include "softhca/queue/sync.h"
#include "softhca/transport/comp-cntr.h"
#include "softhca/transport/split-copy.h"

#define RECEIVING_STATES (BIT(QP_RTR) | BIT(QP_RTS) | BIT(QP_SQD) | BIT(QP_SQE))
enum fault {
	FAULT_INVALID_REQUEST,
	FAULT_ACCESS,
	FAULT_IMMEDIATE_ACCESS,
	FAULT_INVALIDATE,
	FAULT_RECEIVE_LENGTH,
	FAULT_RECEIVE_KEY,
	FAULT_CQ,
};

/* A checked range of the owner's memory. */
struct target {
	struct region *region;
	uint64_t address;
	uint32_t length;
	uint32_t ahead; /* what the message has left for this region, from `address` */
};

/* What tells a QP that is still waiting for a message from one that has moved on. */
struct message_id {
	uint32_t dest_qpn, source_qpn, psn;
	uint8_t landed_mark; /* with ANSWER_LANDED */
};

/* Never 0. A sender that was reset may use the PSN again, for another message. */
static ALWAYS_INLINE uint8_t landed_mark(const struct request *request)
{
	return request->incarnation | 0x80;
}

static ALWAYS_INLINE struct message_id message_of(const struct request *request)
{
	return (struct message_id){ request->dest_qpn, request->source_qpn, request->psn, 0 };
}

/*
 * A fragment takes effect with one store: its last byte, its atomic, or its CQE's commit. If our
 * permit is revoked before that, it is offered again. If afterwards, the steps that remain are
 * done under the responder lock, which this takes anew. False if the QP no longer wants them.
 */
COLD bool responder_relock(struct peer *peer, struct qp_context *qp, struct message_id message);
/* What end_response() does after a revocation, or with ANSWER_LANDED. */
COLD enum answer responder_end_slowly(struct peer *peer, struct qp_context *qp,
				      struct message_id message, uint32_t psn, uint32_t offset,
				      enum answer answer);

/* The rare steps. They take values, so that a request can stay in registers. */
COLD enum answer responder_fail(struct peer *peer, struct qp_context *qp, enum fault fault);
/* For a fault that a reliable QP reports on the receive which the message would have used. */
COLD enum answer responder_fail_receive(struct peer *peer, struct qp_context *qp, enum fault fault);
COLD enum answer responder_not_ready(struct peer *peer, struct qp_context *qp);
COLD enum answer responder_settle(struct peer *peer, struct qp_context *qp, uint64_t start,
				  uint64_t end);
bool responder_merge(struct peer *peer, uint64_t *word, size_t offset, const void *data,
		     size_t length, uint64_t *merged);
/* Under --check, where the QP is always our own. True if it has given the answer. */
COLD bool responder_check(struct qp_context *qp, struct target target, const void *data,
			  enum copy_direction direction, enum fault if_unmapped,
			  enum answer *answer);
/* What transfer() and update_word() do when either end is guarded. */
COLD enum answer responder_page_transfer(struct peer *peer, struct qp_context *qp,
					 struct target target, void *data, bool data_guarded,
					 enum copy_direction direction, enum fault if_unmapped);
COLD enum answer responder_page_word(struct peer *peer, struct qp_context *qp,
				     struct request request, struct target target, void *data);

static ALWAYS_INLINE enum answer hold_receive(struct peer *peer, struct qp_context *qp)
{
	enum answer answer = split_copy_is_over(peer, qp) ? receive_hold(peer, qp) : ANSWER_BUSY;

	return unlikely(answer == ANSWER_RNR) ? responder_not_ready(peer, qp) : answer;
}

static ALWAYS_INLINE enum answer clear_the_way(struct peer *peer, struct qp_context *qp,
					       const struct target *target)
{
	if (likely(target->address >= qp->inline_end) ||
	    target->address + target->length <= qp->inline_start)
		return ANSWER_DONE;
	return responder_settle(peer, qp, target->address, target->address + target->length);
}

static ALWAYS_INLINE enum answer transfer(struct peer *peer, struct qp_context *qp,
					  const struct target *target, void *data,
					  bool data_guarded, enum copy_direction direction,
					  enum fault if_unmapped)
{
	enum answer answer = clear_the_way(peer, qp, target);
	void *mapped;

	if (unlikely(answer != ANSWER_DONE))
		return answer;
	if (unlikely(poisoning) && responder_check(qp, *target, data_guarded ? NULL : data,
						   direction, if_unmapped, &answer))
		return answer;
	if (unlikely(data_guarded || target->region->flags & REGION_GUARDED))
		return responder_page_transfer(peer, qp, *target, data, data_guarded, direction,
					       if_unmapped);
	mapped = access_pointer(peer, target->region, target->address, target->length);
	if (likely(mapped))
		return copy_mapped(peer, mapped, data, target->length, direction) ? ANSWER_DONE :
										    ANSWER_BUSY;
	answer = access_in_parts(peer, target->region, target->address, data, target->length,
				 direction, false);
	return answer == ANSWER_ACCESS_ERROR ? responder_fail(peer, qp, if_unmapped) : answer;
}

static ALWAYS_INLINE uint8_t receive_opcode(const struct request *request)
{
	bool one_packet =
		request->transport == TRANSPORT_UD || request->length <= mtu_bytes(request->mtu);

	switch (request->opcode) {
	case ARBEL_OP_SEND:
		return one_packet ? ARBEL_CQE_RECV_SEND_ONLY : ARBEL_CQE_RECV_SEND_LAST;
	case ARBEL_OP_SEND_IMM:
		return one_packet ? ARBEL_CQE_RECV_SEND_ONLY_IMM : ARBEL_CQE_RECV_SEND_LAST_IMM;
	case ARBEL_OP_SEND_INVALIDATE:
		return one_packet ? ARBEL_CQE_RECV_SEND_ONLY_INVALIDATE :
				    ARBEL_CQE_RECV_SEND_LAST_INVALIDATE;
	default:
		return one_packet ? ARBEL_CQE_RECV_WRITE_ONLY_IMM : ARBEL_CQE_RECV_WRITE_LAST_IMM;
	}
}

static ALWAYS_INLINE void store_inline(struct peer *peer, struct qp_context *qp,
				       const struct cq_context *cq, struct arbel_wide_cqe *entry,
				       const struct target *target, const void *data)
{
	uint32_t slot = cq->producer & (cq->entries - 1);

	peer_store(peer, &qp->inline_start,
		   qp->inline_end ? min_u64(qp->inline_start, target->address) : target->address,
		   &qp->inline_end, max_u64(qp->inline_end, target->address + target->length),
		   &entry->address, target->address, &entry->payload_length, target->length);
	peer_copy(peer, arbel_cqe_payload(entry - slot, cq->entries, slot, target->length), data,
		  target->length);
}

/* With `inlined`, the data travels beside the CQE. */
static ALWAYS_INLINE enum answer complete_receive(struct peer *peer, struct qp_context *qp,
						  const struct request *request,
						  const struct target *inlined, const void *data)
{
	struct cq_context *cq = receive_cq(peer, qp);
	struct completion completion;
	struct arbel_cqe *entry;
	enum cq_room room = completion_begin(peer, cq, &entry);

	if (unlikely(room == CQ_BROKEN))
		return responder_fail(peer, qp, FAULT_CQ);
	if (unlikely(room != CQ_ROOM))
		return room == CQ_BUSY ? ANSWER_BUSY : ANSWER_OWNER;
	/* The consumer has the line from the last lap. It is not yet watching one this far on. */
	prefetch_for_write(completion_slot(peer, cq, cq->producer + RECEIVE_LOOKAHEAD));
	if (operation_of(request->opcode)->flags & OP_INVALIDATE)
		window_close_tied(peer, be32toh(request->immediate));
	if (unlikely(poisoning))
		debug_hooks.poison_until(qp, cq->producer);
	if (inlined)
		store_inline(peer, qp, cq, (struct arbel_wide_cqe *)entry, inlined, data);
	completion = receive_completion(peer, qp, receive_opcode(request));
	completion.source_qpn = request->source_qpn;
	completion.source = request->source;
	completion.immediate = request->immediate;
	completion.byte_count = request->length;
	completion.payload = inlined ? ARBEL_PAYLOAD_PARKED : ARBEL_PAYLOAD_NONE;
	completion.solicited = request->solicited;
	if (!completion_commit(peer, cq, entry, completion))
		return ANSWER_BUSY;
	/* Only for arbelctl, so a late one does no harm. */
	qp->receives++;
	if (unlikely(request->counted)) {
		/* If their own addresses escaped, all of each would have to live in memory. */
		const struct completion whole = completion;
		const struct request copy = *request;

		comp_cntr_end_receive(peer, qp, entry, &whole, &copy);
	} else {
		completion_end(peer, cq, entry, completion);
	}
	return ANSWER_DONE;
}

/* For a request that has done what must not be done twice, and then tried to write its CQE. */
static ALWAYS_INLINE enum answer unless_completed(enum answer answer)
{
	return answer == ANSWER_BUSY || answer == ANSWER_OWNER ? answer | ANSWER_LANDED : answer;
}

/*
 * Checks all the entries of the held WQE that the message needs, so that one
 * which is refused changes nothing, and lists the ranges that this fragment fills.
 */
static ALWAYS_INLINE enum answer read_scatter_list(struct peer *peer, struct qp_context *qp,
						   const struct request *request,
						   struct target *targets, unsigned int *count)
{
	const struct scatter_list list = receive_scatter_list(peer, qp);
	uint32_t sges = list.count, fragment_end = request->offset + request->span;
	struct segment *segment = peer->map.tables;
	const struct arbel_data_seg *seg = list.first;

	if (unlikely(!seg))
		return ANSWER_OWNER;
	for (uint32_t start = 0, end; start < request->length; start = end, seg++, sges--) {
		uint32_t key = sges ? be32toh(load_relaxed(&seg->lkey)) : ARBEL_LKEY_END;
		struct region *region = region_of_key(segment, key);
		uint32_t from, to;
		enum key_check check;
		uint64_t address;

		if (unlikely(key == ARBEL_LKEY_END)) {
			peer_store(peer, &qp_report(peer, qp)->refused_length, request->length);
			return responder_fail(peer, qp, FAULT_RECEIVE_LENGTH);
		}
		address = be64toh(load_relaxed(&seg->addr));
		end = start +
		      min_u64(be32toh(load_relaxed(&seg->byte_count)) ?: segment->zero_count_length,
			      request->length - start);
		if (unlikely(end == start))
			continue;
		check = region_check(region, key, region_user(request->dest_qpn), list.pd,
				     ACCESS_LOCAL_WRITE, &address, end - start);
		if (unlikely(check != KEY_GOOD))
			return check == KEY_BAD ? responder_fail(peer, qp, FAULT_RECEIVE_KEY) :
						  ANSWER_BUSY;
		from = max_u64(start, request->offset);
		to = min_u64(end, fragment_end);
		if (from < to)
			targets[(*count)++] = (struct target){ region, address + (from - start),
							       to - from, end - from };
	}
	return ANSWER_DONE;
}

/* A receive buffer is undefined until its completion is polled, so the poll may fill it. */
static ALWAYS_INLINE bool should_inline(struct peer *peer, const struct target *target)
{
	return target->length <= ARBEL_PAYLOAD_MAX && peer->way == MEMORY_AUTO &&
	       !(target->region->flags & REGION_GUARDED) &&
	       !access_pointer(peer, target->region, target->address, target->length);
}

static ALWAYS_INLINE enum answer scatter(struct peer *peer, struct qp_context *qp,
					 const struct target *target, const struct request *request,
					 char *data)
{
	char *mapped = NULL;

	if (unlikely(target->length >= SPLIT_LEAST) && request->source_key && peer != &self)
		mapped = access_pointer(peer, target->region, target->address, target->length);
	if (likely(!mapped))
		return transfer(peer, qp, target, data, request->guarded, TO_PEER,
				FAULT_RECEIVE_KEY);
	return clear_the_way(peer, qp, target) ?:
		       split_copy_send(peer, qp, target->address, mapped, request->source_key, data,
				       target->length);
}

static ALWAYS_INLINE enum answer take_send(struct peer *peer, struct qp_context *qp,
					   const struct request *request, char *data)
{
	bool invalidates = operation_of(request->opcode)->flags & OP_INVALIDATE;
	struct target targets[MAX_SGES];
	unsigned int count = 0;
	enum answer answer;
	bool is_inline;

	if (invalidates && qp->landed != landed_mark(request) &&
	    !window_may_close(peer->map.tables, qp, be32toh(request->immediate)))
		return responder_fail_receive(peer, qp, FAULT_INVALIDATE);
	answer = hold_receive(peer, qp) ?: read_scatter_list(peer, qp, request, targets, &count);
	if (unlikely(answer != ANSWER_DONE))
		return answer;
	/* A program may trust a counter, and read the buffer with no poll. */
	is_inline = count == 1 && request_is_last(request) && !request->guarded &&
		    !request->counted && should_inline(peer, targets);
	for (unsigned int i = 0; i < count && !is_inline; data += targets[i++].length) {
		answer = scatter(peer, qp, &targets[i], request, data);
		if (unlikely(answer != ANSWER_DONE))
			return answer;
	}
	if (unlikely(!request_is_last(request)))
		return ANSWER_DONE;
	answer = complete_receive(peer, qp, request, is_inline ? targets : NULL, data);
	return invalidates ? unless_completed(answer) : answer;
}

/* Only the packet that has the immediate data takes a receive, and an earlier one fails first. */
static ALWAYS_INLINE enum answer deny_access(struct peer *peer, struct qp_context *qp,
					     const struct request *request)
{
	if (request->opcode == ARBEL_OP_WRITE_IMM && !qp->xrc_domain &&
	    request->length - request->offset <= mtu_bytes(request->mtu))
		return responder_fail_receive(peer, qp, FAULT_IMMEDIATE_ACCESS);
	return responder_fail(peer, qp, FAULT_ACCESS);
}

/* The whole message's range is checked for each fragment. An empty one needs no key. */
static ALWAYS_INLINE enum answer check_remote_access(struct peer *peer, struct qp_context *qp,
						     const struct request *request, uint8_t access,
						     struct target *target)
{
	struct segment *segment = peer->map.tables;
	enum key_check check;

	*target = (struct target){ region_of_key(segment, request->key), request->address,
				   request->span, request->length - request->offset };
	if (unlikely(!(qp->access & access)))
		return responder_fail(peer, qp, FAULT_INVALID_REQUEST);
	if (unlikely(!request->length))
		return ANSWER_DONE;
	check = region_check(target->region, request->key, region_user(request->dest_qpn), qp->pd,
			     access, &target->address, request->length);
	if (unlikely(check != KEY_GOOD))
		return check == KEY_BAD ? deny_access(peer, qp, request) : ANSWER_BUSY;
	if (unlikely(target->region->flags & REGION_TIED) &&
	    target->region->qpn != request->dest_qpn)
		return deny_access(peer, qp, request);
	target->address += request->offset;
	return ANSWER_DONE;
}

/* Always a CPU atomic, so it is atomic with the owner's own. Gives the value that it left. */
static ALWAYS_INLINE bool apply_atomic(struct peer *peer, const struct request *request,
				       uint64_t *word, void *result, uint64_t *left)
{
	uint64_t old;

	if (request->opcode == ARBEL_OP_FETCH_ADD) {
		if (!peer_fetch_add(peer, word, request->swap_add, &old))
			return false;
		*left = old + request->swap_add;
	} else {
		if (!peer_compare_swap(peer, word, request->compare, request->swap_add, &old))
			return false;
		*left = old == request->compare ? request->swap_add : old;
	}
	memcpy(result, &old, sizeof(old));
	return true;
}

/* An atomic, or a write to a sync event, at bytes of one mapped word. */
static ALWAYS_INLINE enum answer change_word(struct peer *peer, struct sync_context *sync,
					     const struct request *request, char *mapped,
					     void *data)
{
	size_t offset = (uintptr_t)mapped % sizeof(uint64_t);
	uint64_t *word = (uint64_t *)(mapped - offset), value;
	enum answer answer = unlikely(sync) ? sync_begin_update(peer, sync) : ANSWER_DONE;

	if (unlikely(answer != ANSWER_DONE))
		return answer;
	if (operation_of(request->opcode)->flags & OP_ATOMIC ?
		    !apply_atomic(peer, request, word, data, &value) :
		    !responder_merge(peer, word, offset, data, request->span, &value))
		return ANSWER_BUSY;
	if (unlikely(sync))
		sync_end_update(peer, sync, value);
	return ANSWER_DONE;
}

static ALWAYS_INLINE enum answer update_word(struct peer *peer, struct qp_context *qp,
					     const struct request *request,
					     const struct target *target, void *data)
{
	enum answer answer = clear_the_way(peer, qp, target);
	char *mapped;

	if (unlikely(answer != ANSWER_DONE))
		return answer;
	if (unlikely(poisoning) &&
	    responder_check(qp, *target, NULL, TO_PEER, FAULT_ACCESS, &answer))
		return answer;
	if (unlikely(target->region->flags & REGION_GUARDED))
		return responder_page_word(peer, qp, *request, *target, data);
	mapped = access_pointer(peer, target->region, target->address, target->length);
	if (unlikely(!mapped))
		return ANSWER_OWNER;
	return change_word(peer, region_sync(peer->map.tables, target->region), request, mapped,
			   data);
}

static ALWAYS_INLINE enum answer take_write(struct peer *peer, struct qp_context *qp,
					    const struct request *request,
					    const struct target *target, void *data)
{
	bool last = request_is_last(request);
	bool completes = last && request->opcode == ARBEL_OP_WRITE_IMM;
	enum answer answer = completes ? hold_receive(peer, qp) : ANSWER_DONE;

	if (unlikely(answer != ANSWER_DONE))
		return answer;
	if (unlikely(!target->length || (completes && qp->landed == landed_mark(request))))
		answer = ANSWER_DONE;
	else if (unlikely(target->region->flags & REGION_SYNC) ||
		 operation_of(request->opcode)->flags & OP_WORD)
		answer = update_word(peer, qp, request, target, data);
	else
		answer = transfer(peer, qp, target, data, request->guarded,
				  last ? TO_PEER_IN_ORDER : TO_PEER, FAULT_ACCESS);
	if (!completes || answer != ANSWER_DONE)
		return answer;
	/* The program may have seen the bytes and changed them, so they must not land twice. */
	return unless_completed(complete_receive(peer, qp, request, NULL, NULL));
}

static ALWAYS_INLINE enum answer carry_out_request(struct peer *peer, struct qp_context *qp,
						   const struct request *request, void *data)
{
	const struct operation *operation = operation_of(request->opcode);
	struct target target;
	enum answer answer;

	if (operation->flags & OP_SEND)
		return take_send(peer, qp, request, data);
	if (unlikely(operation->flags & OP_WORD && request->address % sizeof(uint64_t)))
		return responder_fail(peer, qp, FAULT_INVALID_REQUEST);
	answer = check_remote_access(peer, qp, request, operation->access, &target);
	if (unlikely(answer != ANSWER_DONE))
		return answer;
	/* A zero-based key may put an aligned address at an unaligned place. */
	if (unlikely(operation->flags & OP_WORD && target.address % sizeof(uint64_t)))
		return responder_fail(peer, qp, FAULT_INVALID_REQUEST);
	if (operation->flags & OP_WRITE)
		return take_write(peer, qp, request, &target, data);
	if (unlikely(!target.length))
		return ANSWER_DONE;
	if (operation->flags & OP_ATOMIC)
		return update_word(peer, qp, request, &target, data);
	return transfer(peer, qp, &target, data, request->guarded, FROM_PEER, FAULT_ACCESS);
}

static inline enum answer held_answer(const struct qp_context *qp)
{
	return atomic_load(&qp->held) & ~HELD_FOR_COMMAND ? ANSWER_SILENCE : ANSWER_BUSY;
}

/* The usual case of admit(): the next message of an RC connection that is under way. */
static ALWAYS_INLINE bool expects(const struct qp_context *qp, const struct request *request)
{
	/* Relaxed: a command that sets `held` then waits for the lock. */
	uint8_t state = atomic_load_explicit(&qp->state, memory_order_relaxed);

	/* The compiler takes any one equality for unlikely. */
	return likely(qp->number == request->dest_qpn) && likely(qp->type == TRANSPORT_RC) &&
	       likely(request->transport == TRANSPORT_RC) &&
	       (likely(state == QP_RTS) || (qp->established && state == QP_RTR)) &&
	       likely(!atomic_load_explicit(&qp->held, memory_order_relaxed)) &&
	       likely(qp->mtu == request->mtu) && likely(qp->source_qpn == request->source_qpn) &&
	       likely(qp->psn == request->psn) && likely(!request->offset);
}

/*
 * A card would act on an RC packet from any QP and send its answer astray. The
 * sender times out either way; we spare the receiver the stray bytes.
 */
static ALWAYS_INLINE enum answer admit(struct peer *peer, struct qp_context *qp,
				       const struct request *request)
{
	uint8_t state = atomic_load_explicit(&qp->state, memory_order_relaxed);

	if (likely(expects(qp, request)))
		return ANSWER_DONE;
	if (unlikely(atomic_load_explicit(&qp->held, memory_order_relaxed)))
		return held_answer(qp);
	if (unlikely(qp->number != request->dest_qpn || qp->type != request->transport ||
		     !(BIT(state % 8) & RECEIVING_STATES)))
		return ANSWER_SILENCE;
	/* UC and UD take up the sequence of any new message. */
	if (qp->type != TRANSPORT_RC && (qp->type == TRANSPORT_UD || !request->offset))
		peer_store(peer, &qp->landed, qp->psn == request->psn ? qp->landed : 0, &qp->psn,
			   request->psn);
	if (qp->type == TRANSPORT_UD)
		return request->key == qp->qkey ? ANSWER_DONE : ANSWER_SILENCE;
	if (unlikely(request->offset && request->offset != qp->offset))
		return ANSWER_SILENCE;

	if (qp->type == TRANSPORT_RC &&
	    unlikely(request->psn != qp->psn || request->source_qpn != qp->source_qpn))
		return ANSWER_SILENCE;
	if (unlikely(state == QP_RTR && !qp->established)) {
		event_raise_on_qp(peer, qp, ARBEL_EVENT_ESTABLISHED);
		peer_store(peer, &qp->established, true);
	}
	/* Every packet but the last must be exactly as long as the responder's MTU. */
	if (unlikely(request->mtu != qp->mtu) &&
	    request->length > mtu_bytes(min_u64(request->mtu, qp->mtu)))
		return responder_fail(peer, qp, FAULT_INVALID_REQUEST);
	return ANSWER_DONE;
}

/* Moves past a fragment that is done, and drops the lock. */
static ALWAYS_INLINE bool advance(struct peer *peer, struct qp_context *qp, uint32_t psn,
				  uint32_t offset)
{
	if (unlikely(qp->landed))
		peer_store(peer, &qp->landed, 0);
	return peer_store(peer, &qp->offset, offset, &qp->psn, psn, LOCK_RELEASE(&qp->responder));
}

static ALWAYS_INLINE enum answer end_response(struct peer *peer, struct qp_context *qp,
					      const struct request *request, enum answer answer)
{
	struct message_id message = message_of(request);
	bool last = request_is_last(request);
	uint32_t psn = last ? request_next_psn(request) : request->psn;
	uint32_t offset = last ? 0 : request->offset + request->span;

	if (likely(answer == ANSWER_DONE) ?
		    advance(peer, qp, psn, offset) :
		    !(answer & ANSWER_LANDED) && peer_unlock(peer, &qp->responder))
		return answer;
	if (answer & ANSWER_LANDED)
		message.landed_mark = landed_mark(request);
	return responder_end_slowly(peer, qp, message, psn, offset, answer);
}

static ALWAYS_INLINE enum answer respond_inline(struct peer *peer, struct qp_context *qp,
						const struct request *request, void *data)
{
	enum answer answer;

	peer_enter(peer);
	if (unlikely(!receive_lock(peer, qp, DATA_TIMEOUT)))
		return ANSWER_BUSY;
	if (unlikely(qp->counted))
		answer = comp_cntr_respond(peer, qp, *request, data);
	else
		answer = admit(peer, qp, request) ?: carry_out_request(peer, qp, request, data);
	return end_response(peer, qp, request, answer);
}

#endif
