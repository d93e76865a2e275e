/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#include "softhca/transport/xrc.h"

#include "softhca/fabric/deferred.h"
#include "softhca/fabric/member-set.h"
#include "softhca/transport/qp.h"
#include "softhca/transport/responder-steps.h"

#define CLAIM_TIME (100 * NSEC_PER_MSEC)

struct xrc_target *xrc_target_at(uint32_t number)
{
	uint32_t index = number % XRC_TARGETS;

	return number >= XRC_FIRST_NUMBER && index < fabric->target_count ?
		       &fabric->targets[index] :
		       NULL;
}

bool xrc_target_lives(struct xrc_target *target, uint32_t number)
{
	uint32_t live_holder = target->live_holder;

	if (target->number != number)
		return false;
	if (!member_is_alive(live_holder)) {
		live_holder = member_set_any(&target->holders);
		permit_store(&target->live_holder, live_holder);
	}
	return live_holder;
}

/* Each holder's agent finds the count changed, and raises the event on its handles. */
static void tell_holders(struct xrc_target *target, _Atomic uint32_t *count)
{
	if (!permit_store(count, *count + 1))
		return;
	for (uint32_t slot = 0, id; (id = member_set_next(&target->holders, &slot));) {
		struct peer *holder = peer_get(id);

		if (holder) {
			peer_alert(holder);
			peer_put(holder);
		}
	}
}

/* A fault of a receive WQE has no event: its CQE reports it. */
static enum answer fail_target(struct xrc_target *target, uint8_t event, enum answer refusal)
{
	if (permit_store(&target->last_event, event) && event)
		tell_holders(target, &target->failures);
	return permit_store(&target->state, QP_ERROR) ? refusal : ANSWER_BUSY;
}

static enum answer admit_to_target(struct xrc_target *target, const struct request *request)
{
	if (!xrc_target_lives(target, request->xrc_target) || !state_receives(target->state) ||
	    !is_in_sequence(request, target->source_qpn, target->psn))
		return ANSWER_SILENCE;
	if (target->state == QP_RTR && !target->established) {
		tell_holders(target, &target->establishments);
		permit_store(&target->established, true);
	}
	if (!suits_mtu(request, target->mtu))
		return fail_target(target, ARBEL_EVENT_QP_INVALID_REQUEST, ANSWER_INVALID_REQUEST);
	return ANSWER_DONE;
}

/* For a request that needs the hidden QP's one receive WQE. */
static enum answer claim(struct peer *peer, struct qp_context *qp, const struct request *request)
{
	bool is_ours = qp->xrc_target == request->xrc_target;

	if (qp->syndrome && !receive_flush_held(peer, qp))
		return ANSWER_OWNER;
	if (!is_ours && qp->offset && monotonic_ns() < qp->claimed_until)
		return ANSWER_BUSY;
	if (operation_of(request->opcode)->flags & OP_SEND && request->offset &&
	    (!is_ours || request->offset != qp->offset))
		return ANSWER_RESTART;
	if (!is_ours)
		peer_store(peer, &qp->offset, 0, &qp->xrc_target, request->xrc_target);
	return ANSWER_DONE;
}

static enum answer carry_out_on_xrc_qp(struct xrc_target *target, struct peer *peer,
				       struct qp_context *qp, const struct request *request,
				       void *data)
{
	uint8_t flags = operation_of(request->opcode)->flags;
	bool receives = flags & OP_SEND || (flags & OP_IMMEDIATE && request_is_last(request));
	enum answer answer = receives ? claim(peer, qp, request) : ANSWER_DONE;

	if (answer != ANSWER_DONE)
		return answer == ANSWER_OWNER && peer == &self ? ANSWER_BUSY : answer;
	peer_store(peer, &qp->source_qpn, request->source_qpn, &qp->psn, request->psn, &qp->access,
		   target->access, &qp->rnr_timer, target->rnr_timer);
	peer_store(peer, &qp->landed, target->landed);
	answer = carry_out_request(peer, qp, request, data, NULL);
	if (answer_is_refusal(answer)) {
		answer = fail_target(target, qp->fault_event, answer);
		if (receives)
			peer_store(peer, &qp->offset, 0);
		if (qp->syndrome && !receive_flush_held(peer, qp))
			deferred_add(peer, DEFERRED_QP, qp - peer->map.tables->qps);
	} else if (receives) {
		uint32_t offset = qp->offset;

		if (answer == ANSWER_DONE)
			offset = request_is_last(request) ? 0 : request->offset + request->span;
		peer_store(peer, &qp->offset, offset, &qp->claimed_until,
			   offset ? monotonic_ns() + CLAIM_TIME : 0);
	}
	return answer;
}

static enum answer respond_through(struct xrc_target *target, struct peer *peer,
				   struct qp_context *qp, const struct request *request, void *data)
{
	enum answer answer = ANSWER_BUSY;
	bool exists = false;

	if (qp) {
		if (!receive_lock(peer, qp, DATA_TIMEOUT))
			return ANSWER_BUSY;
		exists = qp->number == request->dest_qpn && qp->xrc_domain == target->domain;
		if (exists)
			answer = atomic_load(&qp->held) ?
					 held_answer(qp) :
					 carry_out_on_xrc_qp(target, peer, qp, request, data);
		/* Its agent will finish what we could not. */
		if (!peer_unlock(peer, &qp->responder))
			peer_alert(peer);
	}
	return exists ? answer :
			fail_target(target, ARBEL_EVENT_QP_INVALID_REQUEST, ANSWER_INVALID_REQUEST);
}

/* Notes what a message's last fragment has done, and drops the lock. */
static bool end_message(struct xrc_target *target, const struct request *request,
			enum answer answer)
{
	if (target->number == request->xrc_target && target->source_qpn == request->source_qpn &&
	    target->psn == request->psn)
		permit_store(&target->landed, answer == ANSWER_DONE ? 0 : landed_mark(request),
			     &target->psn,
			     answer == ANSWER_DONE ? request_next_psn(request) : request->psn);
	return lock_release_by_permit(&target->lock);
}

enum answer xrc_respond(struct peer *peer, struct qp_context *qp, const struct request *request,
			void *data)
{
	struct xrc_target *target = xrc_target_at(request->xrc_target);
	enum answer answer;

	if (!target)
		return ANSWER_SILENCE;
	if (!lock_acquire_by_permit(&target->lock, DATA_TIMEOUT))
		return ANSWER_BUSY;
	answer = admit_to_target(target, request) ?:
						    respond_through(target, peer, qp, request, data);
	if ((answer == ANSWER_DONE && request_is_last(request)) || answer & ANSWER_LANDED)
		while (!end_message(target, request, answer) &&
		       lock_acquire_by_permit(&target->lock, COMMAND_TIMEOUT))
			;
	else if (!lock_release_by_permit(&target->lock) && answer != ANSWER_DONE &&
		 !answer_is_refusal(answer))
		return ANSWER_BUSY;
	return answer & ~ANSWER_LANDED;
}
