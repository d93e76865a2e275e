// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/response.h"

#include "softhca/port/counters.h"
#include "softhca/transport/retry.h"
#include "softhca/transport/sge.h"
#include "softhca/wire/qp.h"

/* How far behind a response may be and count as a copy, not as a stranger's. */
#define RECENT BIT(16)
#define MAX_NAKS 8

static const struct inflight_wqe *oldest_inflight(struct wire_qp *wire_qp)
{
	return inflight_of(wire_qp->inflights, &wire_qp->qp->requester, wire_qp->sender.acked_wqe);
}

static void advance(struct wire_qp *wire_qp, uint32_t packets)
{
	struct requester *requester = &wire_qp->qp->requester;

	sender_advance(wire_qp, packets);
	/* A wait for the CQ goes on, or its WQE would be completed twice. */
	if (!requester->status.pending)
		retry_end(requester);
}

/* Any response acknowledges what came before it. False if a fetch is in the way. */
static bool acknowledge_before(struct wire_qp *wire_qp, uint32_t psn)
{
	struct sender *sender = &wire_qp->sender;

	while (sender->acked_psn != psn) {
		const struct inflight_wqe *inflight = oldest_inflight(wire_qp);

		if (operation_awaits_response(inflight->opcode))
			return false;
		advance(wire_qp, min_u64(psn_distance(sender->acked_psn, psn),
					 inflight->packets -
						 psn_distance(inflight->psn, sender->acked_psn)));
	}
	return true;
}

static void note_loss(struct wire_qp *wire_qp)
{
	wire_qp->qp->requester.report->retries++;
	congestion_lost(&wire_qp->share, monotonic_ns());
	sender_go_back(&wire_qp->sender);
}

/* Once for each gap, unless the responses have begun again and left the same one. */
static void note_gap(struct wire_qp *wire_qp, uint32_t psn)
{
	struct sender *sender = &wire_qp->sender;

	counters_error(0, PORT_OUT_OF_SEQUENCE);
	if (sender->has_gone_back && psn_distance(sender->acked_psn, psn) >=
					     psn_distance(sender->acked_psn, sender->gone_back_for))
		return;
	sender->has_gone_back = true;
	sender->gone_back_for = psn;
	note_loss(wire_qp);
}

/* These three are for the packet at acked_psn, and return a syndrome. */
static uint8_t take_rnr(struct wire_qp *wire_qp, uint8_t timer)
{
	struct sender *sender = &wire_qp->sender;

	sender_go_back(sender);
	sender->waited = 0;
	congestion_refused(&wire_qp->share);
	return retry_later(&wire_qp->qp->requester, RESP_RNR + timer);
}

static uint8_t take_nak(struct wire_qp *wire_qp, uint8_t syndrome)
{
	struct sender *sender = &wire_qp->sender;

	if (syndrome != AETH_NAK_SEQUENCE)
		return resp_syndrome(status_of_nak(syndrome)) ?: ARBEL_SYNDROME_BAD_RESPONSE;
	/* A peer that expects another PSN says this to every try, and the timeout must run. */
	if (!sender->has_gone_back || sender->naks < MAX_NAKS) {
		sender->naks = sender->has_gone_back ? sender->naks + 1 : 1;
		sender->has_gone_back = true;
		sender->gone_back_for = sender->acked_psn;
		note_loss(wire_qp);
	}
	return ARBEL_SYNDROME_NONE;
}

static uint8_t take_result(struct wire_qp *wire_qp, const struct packet *packet)
{
	struct requester *requester = &wire_qp->qp->requester;
	const struct inflight_wqe *inflight = oldest_inflight(wire_qp);
	uint32_t mtu = mtu_bytes(requester->base.mtu);
	uint32_t offset = psn_distance(inflight->psn, packet->psn) * mtu;
	uint8_t flags = operation_of(inflight->opcode)->flags;
	uint32_t size = flags & OP_OUTBOUND ? 0 : min_u64(inflight->length - offset, mtu);
	uint64_t original = packet->original;
	const struct requester_run run = {};
	uint8_t syndrome;
	struct send_wqe wqe;

	if (!operation_awaits_response(inflight->opcode) ||
	    (packet->opcode == OPCODE_ATOMIC_ACK) != !!(flags & OP_ATOMIC) ||
	    packet->payload_size != (flags & OP_READ ? size : 0))
		return ARBEL_SYNDROME_BAD_RESPONSE;
	syndrome = sender_reread(wire_qp, wire_qp->sender.acked_wqe, &wqe) ?:
			   sge_copy(requester, &wqe, offset, size,
				    flags & OP_ATOMIC ? (void *)&original : packet->payload, &run);
	if (!syndrome)
		advance(wire_qp, 1);
	/* Then it is as good as lost. */
	return syndrome == SYNDROME_AGAIN ? ARBEL_SYNDROME_NONE : syndrome;
}

static void take(struct wire_qp *wire_qp, const struct packet *packet)
{
	uint8_t class = packet->syndrome & AETH_CLASS;
	bool is_plain_ack = packet->opcode == OPCODE_ACK && class == AETH_ACK;
	struct sender *sender = &wire_qp->sender;

	if (!acknowledge_before(wire_qp, psn_add(packet->psn, is_plain_ack)))
		note_gap(wire_qp, packet->psn);
	else if (is_plain_ack)
		return;
	else if (class == AETH_ACK)
		sender->syndrome = take_result(wire_qp, packet);
	else if (class == AETH_RNR)
		sender->syndrome = take_rnr(wire_qp, packet->syndrome & AETH_VALUE);
	else
		sender->syndrome = take_nak(wire_qp, packet->syndrome);
}

bool response_take(struct wire_qp *wire_qp, const struct packet *packet)
{
	struct requester *requester = &wire_qp->qp->requester;
	const struct sender *sender = &wire_qp->sender;
	bool is_nak = packet->opcode == OPCODE_ACK && packet->syndrome == AETH_NAK_SEQUENCE;
	bool is_awaited, is_copy;
	uint8_t state;

	congestion_hold_queue(wire_qp->share.congestion);
	biased_lock_visit(&requester->lock);
	state = atomic_load_explicit(&requester->shared->state, memory_order_relaxed);
	/* A sequence NAK names the PSN that the peer wants, which may be one not yet sent. */
	is_awaited = (state == IBV_QPS_RTS || state == IBV_QPS_SQD) && !sender->syndrome &&
		     sender->acked_psn != sender->new_psn &&
		     psn_distance(sender->acked_psn, packet->psn) <
			     psn_distance(sender->acked_psn, sender->new_psn) + is_nak;
	is_copy = !is_awaited && psn_distance(packet->psn, sender->acked_psn) < RECENT;
	if (is_awaited) {
		take(wire_qp, packet);
		/* Running for each packet of a read would send the next requests one by one. */
		if (packet_kind(packet->opcode).traits & IS_LAST || sender->syndrome ||
		    sender->next_psn == sender->acked_psn)
			requester_run(requester);
	}
	biased_unlock(&requester->lock);
	congestion_run_queue(wire_qp->share.congestion);
	if (is_copy)
		counters_error(0, PORT_DUPLICATE);
	return is_awaited || is_copy;
}
