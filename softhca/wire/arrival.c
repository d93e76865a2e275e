// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/arrival.h"

#include <string.h>

#include "softhca/base/hooks.h"
#include "softhca/fabric/multicast.h"
#include "softhca/port/counters.h"
#include "softhca/roce/capture.h"
#include "softhca/transport/path.h"
#include "softhca/transport/responder.h"
#include "softhca/wire/circuit.h"
#include "softhca/wire/station.h"
#include "softhca/wire/wire.h"

static bool is_port_address(const struct in6_addr *address)
{
	const struct port *port = port_get(0);

	for (unsigned int i = 0; i < port->gid_count; i++)
		if (!memcmp(&port->gids[i], address, sizeof(*address)))
			return true;
	return false;
}

/* NULL unless it is one of ours. */
static struct qp *find_qp(uint32_t qpn, uint32_t *member)
{
	uint32_t index;

	*member = fabric_find_number(NUMBERS_QP, qpn, &index);
	return *member == member_self ? object_at(OBJECT_QP, index) : NULL;
}

static void deliver_datagram(struct qp *qp, const struct envelope *envelope,
			     const struct packet *packet)
{
	const struct request request = { .opcode = packet_kind(packet->opcode).operation,
					 .transport = TRANSPORT_UD,
					 .mtu = qp->shared->mtu,
					 .solicited = packet->solicited,
					 .dest_qpn = qp->shared->number,
					 .source_qpn = packet->source_qpn,
					 .psn = packet->psn,
					 .key = packet->key,
					 .immediate = packet->immediate,
					 .source =
						 path_remote_source_word(envelope) | ARBEL_CQE_GRH,
					 .length = GRH_SIZE + packet->payload_size,
					 .span = GRH_SIZE + packet->payload_size };
	uint8_t data[GRH_SIZE + MAX_MTU_BYTES];

	envelope_write_grh(envelope, packet_size(packet), data);
	memcpy(data + GRH_SIZE, packet->payload, packet->payload_size);
	if (packet->payload_size <= mtu_bytes(request.mtu) &&
	    respond(&self, qp->shared, &request, data) == ANSWER_DONE)
		counters_received(0, packet->payload_size, 1);
	else
		counters_error(0, PORT_RCV_ERRORS);
}

/* The kernel gives each member that has joined the group a copy. */
static void deliver_to_group(const struct envelope *envelope, const struct packet *packet)
{
	for (uint32_t position = 0, qpn, member;
	     (qpn = multicast_next(envelope->destination.s6_addr, &position)); position++) {
		struct qp *qp = find_qp(qpn, &member);

		if (qp)
			deliver_datagram(qp, envelope, packet);
	}
}

static bool deliver_to_qp(struct qp *qp, const struct envelope *envelope,
			  const struct packet *packet)
{
	struct packet_kind kind = packet_kind(packet->opcode);
	struct circuit *circuit = qp->requester.circuit;

	if (kind.transport != qp->type)
		return false;
	if (kind.transport == TRANSPORT_UD) {
		if (!is_port_address(&envelope->destination))
			return false;
		deliver_datagram(qp, envelope, packet);
		return true;
	}
	if (!circuit || !IN6_ARE_ADDR_EQUAL(&envelope->source, &circuit->envelope.destination) ||
	    !IN6_ARE_ADDR_EQUAL(&envelope->destination, &circuit->envelope.source))
		return false;
	return kind.traits & IS_RESPONSE ? response_take(circuit, packet) :
					   receiver_take(circuit, packet);
}

uint32_t arrival_deliver(const struct envelope *envelope, const struct packet *packet, bool relayed)
{
	uint32_t member;
	struct qp *qp = find_qp(packet->dest_qpn, &member);

	if (likely(qp) && deliver_to_qp(qp, envelope, packet))
		return 0;
	if (!relayed && member && member != member_self && station_is_neighbour(member)) {
		wire_relay(member, envelope, packet);
		return member;
	}
	if (packet->dest_qpn == MANAGEMENT_QPN && packet->opcode == OPCODE_UD_SEND &&
	    packet->key == MANAGEMENT_QKEY && is_port_address(&envelope->destination))
		device_handlers.mad(envelope, packet, relayed);
	else if (packet->dest_qpn == MULTICAST_QPN &&
		 packet_kind(packet->opcode).transport == TRANSPORT_UD &&
		 gid_is_multicast(envelope->destination.s6_addr))
		deliver_to_group(envelope, packet);
	else
		counters_error(0, PORT_STRANGER);
	return 0;
}

static bool check(const struct envelope *envelope, uint16_t *id, uint8_t *bytes, size_t size,
		  struct packet *packet)
{
	/* The window answers loss alone, so a notice of congestion is sound but of no use. */
	if (unlikely(size && bytes[0] == OPCODE_CONGESTION))
		return false;
	if (unlikely(!packet_decode(bytes, size, packet))) {
		counters_error(0, PORT_MALFORMED);
		return false;
	}
	if (unlikely(!icrc_check(envelope, id, bytes, size))) {
		counters_error(0, PORT_BAD_ICRC);
		return false;
	}
	if (unlikely(capture_is_on()))
		capture_packet(envelope, *id, bytes, size);
	return true;
}

void arrival_take(const struct envelope *envelope, const struct datagram *datagram, uint32_t epoch)
{
	uint32_t at = 0;
	uint16_t id = 0;

	if (unlikely(port_is_down(0)))
		return;
	do {
		size_t size = min_u64(datagram->packet_size, datagram->size - at);
		struct packet packet;

		if (check(envelope, &id, datagram->bytes + at, size, &packet)) {
			uint32_t member = arrival_deliver(envelope, &packet, false);

			/* The filter saw only the first. */
			if (unlikely(member) && !at)
				station_mend(epoch, member, packet.dest_qpn);
		}
		at += size;
		id++;
	} while (at < datagram->size);
}
