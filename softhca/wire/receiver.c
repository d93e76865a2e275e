// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/receiver.h"

#include "softhca/port/counters.h"
#include "softhca/transport/comp-cntr.h"
#include "softhca/transport/path.h"
#include "softhca/transport/responder.h"
#include "softhca/wire/circuit.h"
#include "softhca/wire/wire.h"

/* Half of all PSNs count as behind the one that is due, and the rest as ahead. */
#define PSN_HALF BIT(23)
/* How far behind UC looks for a copy of what it has had. Any other PSN may begin a message. */
#define UC_MEMORY 4096
#define READ_BURST 64 /* packets in a turn */
#define BUSY_DELAY (100 * NSEC_PER_USEC)
#define REPLY_TIME (50 * NSEC_PER_USEC)

#define OWED (UINT64_C(1) << 63) /* then the MSN, from bit 32, and the PSN */

static struct circuit *debtor;

static struct packet acknowledgement(const struct circuit *circuit, uint8_t syndrome, uint32_t psn,
				     uint32_t msn)
{
	return (struct packet){ .opcode = OPCODE_ACK,
				.syndrome = syndrome,
				.dest_qpn = circuit->qp->requester.base.dest_qpn,
				.psn = psn,
				.msn = msn };
}

static bool take_debt(struct circuit *circuit, struct packet *packet)
{
	uint64_t owed = load_relaxed(&circuit->receiver.owed);

	if (!owed || !(owed = __atomic_exchange_n(&circuit->receiver.owed, 0, __ATOMIC_RELAXED)))
		return false;
	*packet = acknowledgement(circuit, AETH_ACK_WITHOUT_CREDITS, owed & PSN_MASK,
				  owed >> 32 & PSN_MASK);
	return true;
}

void receiver_pay(bool at_once)
{
	struct receiver *receiver = debtor ? &debtor->receiver : NULL;
	struct packet packet;

	if (!receiver)
		return;
	if (!at_once) {
		store_relaxed(&receiver->held_at, monotonic_ns());
		if (load_relaxed(&receiver->replies))
			return;
	}
	if (take_debt(debtor, &packet)) {
		store_relaxed(&receiver->replies, false);
		wire_send(&debtor->envelope, &packet);
	}
	debtor = NULL;
}

void receiver_pay_with(struct circuit *circuit, struct outbox *outbox, uint64_t now)
{
	struct receiver *receiver = &circuit->receiver;
	struct packet packet;

	store_relaxed(&receiver->replies, now < load_relaxed(&receiver->held_at) + REPLY_TIME);
	if (take_debt(circuit, &packet))
		outbox_add(outbox, &packet);
}

void receiver_forget(void)
{
	debtor = NULL;
}

static void owe(struct circuit *circuit, uint32_t psn)
{
	if (debtor != circuit)
		receiver_pay(true);
	debtor = circuit;
	store_relaxed(&circuit->receiver.owed, OWED | (uint64_t)circuit->receiver.msn << 32 | psn);
}

/* Responses leave in order. */
static void send_response(struct circuit *circuit, const struct packet *packet)
{
	receiver_pay(true);
	wire_send(&circuit->envelope, packet);
}

static void send_nak(struct circuit *circuit, uint8_t syndrome, uint32_t psn)
{
	const struct packet nak = acknowledgement(circuit, syndrome, psn, circuit->receiver.msn);

	send_response(circuit, &nak);
}

/* A responder that is busy says nothing, as if the packet had been lost. */
static void refuse_packet(struct circuit *circuit, uint32_t psn, enum answer answer)
{
	static const uint8_t naks[ANSWER_RNR] = {
		[ANSWER_INVALID_REQUEST] = AETH_NAK_INVALID_REQUEST,
		[ANSWER_ACCESS_ERROR] = AETH_NAK_ACCESS,
		[ANSWER_OPERATION_ERROR] = AETH_NAK_OPERATION,
	};
	uint8_t syndrome = answer >= ANSWER_RNR ? AETH_RNR + answer - ANSWER_RNR : naks[answer];

	if (circuit->qp->type != TRANSPORT_RC) {
		circuit->receiver.is_open = false;
		counters_error(0, PORT_RCV_ERRORS);
	} else if (syndrome) {
		circuit->receiver.has_refused = true;
		circuit->receiver.refused_for = psn;
		send_nak(circuit, syndrome, psn);
	}
}

/* A UC message that was given up leaves its offset behind. */
static uint32_t due_psn(const struct circuit *circuit)
{
	const struct qp_context *shared = circuit->qp->shared;
	uint32_t offset = circuit->receiver.is_open ? shared->offset : 0;

	return psn_add(shared->psn, offset / mtu_bytes(shared->mtu));
}

/* A program that sees the count may use the buffer again. */
static void count_read(struct circuit *circuit, bool failed)
{
	struct fetch *fetch = circuit->receiver.read_fetch;

	if (fetch->uncounted && circuit->qp->shared->counted)
		comp_cntr_remote_read(circuit->qp->shared, failed, fetch->uncounted);
	fetch->uncounted = 0;
}

/* Returns ANSWER_DONE when the burst is out, or the read is. */
static enum answer send_burst(struct circuit *circuit, struct request *read)
{
	struct outbox *outbox = outbox_open(&circuit->envelope);
	enum answer answer = ANSWER_DONE;

	for (int i = 0; i < READ_BURST && circuit->receiver.is_reading; i++) {
		struct packet packet = packet_of_response(read, read->offset);

		packet.msn = circuit->receiver.msn;
		read->span = packet.payload_size;
		answer = respond_with_bytes(circuit->qp->shared, read,
					    outbox_begin(outbox, &packet));
		if (answer != ANSWER_DONE)
			break;
		outbox_commit(outbox);
		circuit->receiver.is_reading = !request_is_last(read);
		read->offset += read->span;
	}
	if (!circuit->receiver.is_reading || answer == ANSWER_ACCESS_ERROR)
		count_read(circuit, answer != ANSWER_DONE);
	outbox_close(outbox);
	return answer;
}

static uint32_t read_position(const struct request *read)
{
	return psn_add(read->psn, read->offset / mtu_bytes(read->mtu));
}

static void go_on_reading(struct circuit *circuit)
{
	struct receiver *receiver = &circuit->receiver;
	enum answer answer;

	receiver_pay(true);
	answer = send_burst(circuit, &receiver->read);
	if (answer == ANSWER_BUSY || answer == ANSWER_FAULTED) {
		timer_start(&receiver->timer, monotonic_ns() + BUSY_DELAY);
	} else if (answer != ANSWER_DONE) {
		receiver->is_reading = false;
		if (answer == ANSWER_ACCESS_ERROR)
			send_nak(circuit, AETH_NAK_ACCESS, read_position(&receiver->read));
	} else if (receiver->is_reading) {
		timer_start(&receiver->timer, 0);
	} else if (receiver->has_missed) {
		receiver->has_missed = false;
		send_nak(circuit, AETH_NAK_SEQUENCE, due_psn(circuit));
	}
}

static void read_on_time(struct timer *timer)
{
	struct circuit *circuit = container_of(timer, struct circuit, receiver.timer);

	if (circuit->receiver.is_reading)
		go_on_reading(circuit);
}

void receiver_init(struct receiver *receiver)
{
	receiver->timer.expired = read_on_time;
}

/* What a first packet tells of its message. */
static struct request describe(const struct circuit *circuit, const struct packet *packet)
{
	const struct qp_context *shared = circuit->qp->shared;
	struct packet_kind kind = packet_kind(packet->opcode);

	return (struct request){ .opcode = kind.operation,
				 .transport = kind.transport,
				 .mtu = shared->mtu,
				 .dest_qpn = shared->number,
				 .source_qpn = shared->source_qpn,
				 .psn = packet->psn,
				 .key = packet->key,
				 .source = path_remote_source_word(&circuit->envelope),
				 .length = kind.traits & HAS_ATOMIC_ETH ? sizeof(uint64_t) :
									  packet->length,
				 .address = packet->address,
				 .swap_add = packet->swap_add,
				 .compare = packet->compare };
}

static void answer_fetch(struct circuit *circuit, struct fetch *fetch, const struct packet *packet)
{
	struct receiver *receiver = &circuit->receiver;
	struct packet response =
		acknowledgement(circuit, AETH_ACK_WITHOUT_CREDITS, fetch->psn, receiver->msn);

	if (fetch->operation == ARBEL_OP_READ) {
		receiver->read = describe(circuit, packet);
		receiver->read_fetch = fetch;
		receiver->is_reading = true;
		go_on_reading(circuit);
		return;
	}
	response.opcode =
		fetch->operation == ARBEL_OP_ATOMIC_WRITE ? OPCODE_READ_ONLY : OPCODE_ATOMIC_ACK;
	response.original = fetch->original;
	send_response(circuit, &response);
}

/* Makes the packet a fragment of the open message. False if it cannot be one. */
static bool continue_message(struct receiver *receiver, const struct packet *packet,
			     struct request *request)
{
	struct packet_kind kind = packet_kind(packet->opcode);
	uint8_t flags = operation_of(kind.operation)->flags;
	uint32_t mtu = mtu_bytes(receiver->message.mtu);
	uint64_t end = (uint64_t)receiver->message.offset + packet->payload_size;
	bool last = kind.traits & IS_LAST;

	*request = receiver->message;
	request->opcode = kind.operation;
	request->solicited = packet->solicited;
	request->immediate = packet->immediate;
	request->span = flags & OP_OUTBOUND ? packet->payload_size : request->length;
	/* Only its last packet tells a send's length, and that has at least one byte. */
	if (flags & OP_SEND)
		request->length = end + !last;
	return (flags & OP_OUTBOUND) ==
		       (operation_of(receiver->message.opcode)->flags & OP_OUTBOUND) &&
	       request->length <= MAX_MESSAGE &&
	       (!(flags & OP_WORD) || request->length == sizeof(uint64_t)) &&
	       (!(flags & OP_OUTBOUND) ||
		(last ? end == request->length && packet->payload_size <= mtu &&
				 (packet->payload_size || kind.traits & IS_FIRST) :
			end < request->length && packet->payload_size == mtu));
}

static void finish_message(struct circuit *circuit, const struct request *request,
			   const struct packet *packet, uint64_t original)
{
	struct receiver *receiver = &circuit->receiver;
	struct fetch *fetch = &receiver->fetches[receiver->fetch_count % MAX_RD_ATOMIC];
	bool is_read = request->opcode == ARBEL_OP_READ;

	receiver->msn = psn_add(receiver->msn, 1);
	counters_received(0, is_read ? 0 : request->length, is_read ? 1 : request_packets(request));
	if (is_read)
		counters_sent(0, request->length, request_packets(request));
	if (!operation_awaits_response(request->opcode))
		return;
	*fetch = (struct fetch){ .psn = request->psn,
				 .packets = request_packets(request),
				 .key = request->key,
				 .length = request->length,
				 .address = request->address,
				 .original = original,
				 .operation = request->opcode };
	if (is_read) {
		receiver->parts_length += request->length;
		if (packet->wants_ack || request->length != READ_PART * mtu_bytes(request->mtu)) {
			fetch->uncounted = receiver->parts_length;
			receiver->parts_length = 0;
		}
	}
	receiver->fetch_count++;
	answer_fetch(circuit, fetch, packet);
}

static void take_in_sequence(struct circuit *circuit, const struct packet *packet)
{
	struct receiver *receiver = &circuit->receiver;
	struct qp_context *shared = circuit->qp->shared;
	uint16_t traits = packet_kind(packet->opcode).traits;
	bool is_reliable = circuit->qp->type == TRANSPORT_RC;
	bool fits = traits & IS_FIRST ? !receiver->is_open || !is_reliable : receiver->is_open;
	struct request request = {};
	uint64_t original = 0;
	enum answer answer;

	if (fits && traits & IS_FIRST)
		receiver->message = describe(circuit, packet);
	if (!fits || !continue_message(receiver, packet, &request))
		answer = respond_to_nonsense(shared);
	else if (request.opcode == ARBEL_OP_READ)
		answer = respond_to_read(shared, &request);
	else
		answer = respond(&self, shared, &request,
				 traits & HAS_PAYLOAD ? packet->payload : (void *)&original);
	if (unlikely(answer != ANSWER_DONE)) {
		refuse_packet(circuit, packet->psn, answer);
		return;
	}
	receiver->message.offset += request.span;
	receiver->has_refused = false;
	receiver->has_begun = true;
	receiver->is_open = !(traits & IS_LAST);
	if (!receiver->is_open)
		finish_message(circuit, &request, packet, original);
	if (is_reliable && packet->wants_ack && !operation_awaits_response(request.opcode))
		owe(circuit, packet->psn);
}

/* A read may be asked for again from any of its packets. */
static bool repeats(const struct fetch *fetch, const struct packet *packet, uint32_t mtu)
{
	uint64_t skipped = psn_distance(fetch->psn, packet->psn);

	if (skipped >= fetch->packets || fetch->operation != packet_kind(packet->opcode).operation)
		return false;
	skipped *= mtu;
	return packet->key == fetch->key && packet->address == fetch->address + skipped &&
	       packet->length <= fetch->length - skipped;
}

/* To acknowledge past a fetch would tell the sender that its response was lost. */
static void acknowledge_again(struct circuit *circuit, uint32_t psn)
{
	const struct receiver *receiver = &circuit->receiver;
	const struct fetch *newest =
		&receiver->fetches[(receiver->fetch_count - 1) % MAX_RD_ATOMIC];
	uint32_t due = due_psn(circuit);

	if (receiver->fetch_count && psn_distance(psn, newest->psn) < psn_distance(psn, due))
		owe(circuit, psn);
	else
		owe(circuit, psn_add(due, PSN_MASK));
}

static bool take_duplicate(struct circuit *circuit, const struct packet *packet)
{
	struct receiver *receiver = &circuit->receiver;

	if (!operation_awaits_response(packet_kind(packet->opcode).operation)) {
		if (packet->wants_ack)
			acknowledge_again(circuit, packet->psn);
		return true;
	}
	for (uint64_t age = 1; age <= min_u64(receiver->fetch_count, MAX_RD_ATOMIC); age++) {
		struct fetch *fetch =
			&receiver->fetches[(receiver->fetch_count - age) % MAX_RD_ATOMIC];

		if (repeats(fetch, packet, mtu_bytes(circuit->qp->shared->mtu))) {
			answer_fetch(circuit, fetch, packet);
			return true;
		}
	}
	return false;
}

/* One NAK serves for a gap, unless the sender has gone back and left the same gap again. */
static void take_early(struct circuit *circuit, uint32_t psn, uint32_t due)
{
	struct receiver *receiver = &circuit->receiver;

	counters_error(0, PORT_OUT_OF_SEQUENCE);
	if (receiver->has_refused &&
	    psn_distance(due, psn) > psn_distance(due, receiver->refused_for))
		return;
	receiver->has_refused = true;
	receiver->refused_for = psn;
	send_nak(circuit, AETH_NAK_SEQUENCE, due);
}

static bool take_unreliable(struct circuit *circuit, const struct packet *packet, uint32_t due)
{
	struct receiver *receiver = &circuit->receiver;

	if (receiver->has_begun && psn_distance(packet->psn, due) - 1 < UC_MEMORY) {
		counters_error(0, PORT_DUPLICATE);
	} else if (packet_kind(packet->opcode).traits & IS_FIRST ||
		   (packet->psn == due && receiver->is_open)) {
		take_in_sequence(circuit, packet);
	} else {
		receiver->is_open = false;
		counters_error(0, PORT_OUT_OF_SEQUENCE);
	}
	return true;
}

bool receiver_take(struct circuit *circuit, const struct packet *packet)
{
	struct receiver *receiver = &circuit->receiver;
	uint32_t due = due_psn(circuit);

	if (unlikely(!responder_is_open(circuit->qp->shared)))
		return false;
	if (circuit->qp->type != TRANSPORT_RC)
		return take_unreliable(circuit, packet, due);
	/* What follows a read must not overtake it, and there is nowhere to keep it. */
	if (unlikely(receiver->is_reading) &&
	    psn_distance(read_position(&receiver->read), packet->psn) - 1 < PSN_HALF) {
		receiver->has_missed = true;
	} else if (likely(packet->psn == due)) {
		take_in_sequence(circuit, packet);
	} else if (psn_distance(due, packet->psn) < PSN_HALF) {
		take_early(circuit, packet->psn, due);
	} else {
		if (!receiver->has_begun || !take_duplicate(circuit, packet))
			return false;
		counters_error(0, PORT_DUPLICATE);
	}
	return true;
}
