// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/demux.h"

#include <string.h>

#include "softhca/base/hooks.h"
#include "softhca/fabric/multicast.h"
#include "softhca/port/counters.h"
#include "softhca/roce/capture.h"
#include "softhca/transport/av.h"
#include "softhca/transport/responder.h"
#include "softhca/wire/qp.h"
#include "softhca/wire/steering.h"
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

static void deliver_datagram(struct qp *qp, const struct ip_info *ip_info,
			     const struct packet *packet)
{
	const struct request request = { .opcode = packet_kind(packet->opcode).operation,
					 .transport = IBV_QPT_UD,
					 .mtu = qp->shared->mtu,
					 .solicited = packet->solicited,
					 .dest_qpn = qp->shared->number,
					 .source_qpn = packet->source_qpn,
					 .psn = packet->psn,
					 .key = packet->key,
					 .immediate = packet->immediate,
					 .source = path_remote_source_word(ip_info) | ARBEL_CQE_GRH,
					 .length = GRH_SIZE + packet->payload_size,
					 .span = GRH_SIZE + packet->payload_size };
	uint8_t data[GRH_SIZE + MAX_MTU_BYTES];

	ip_write_grh(ip_info, packet_size(packet), data);
	memcpy(data + GRH_SIZE, packet->payload, packet->payload_size);
	if (packet->payload_size <= mtu_bytes(request.mtu) &&
	    respond(&self, qp->shared, &request, data) == RESP_DONE)
		counters_received(0, packet->payload_size, 1);
	else
		counters_error(0, PORT_RCV_ERRORS);
}

/* The kernel gives each member that has joined the group a copy. */
static void deliver_to_group(const struct ip_info *ip_info, const struct packet *packet)
{
	for (uint32_t position = 0, qpn, member;
	     (qpn = multicast_next(ip_info->destination.s6_addr, &position)); position++) {
		struct qp *qp = find_qp(qpn, &member);

		if (qp)
			deliver_datagram(qp, ip_info, packet);
	}
}

static bool deliver_to_qp(struct qp *qp, const struct ip_info *ip_info, const struct packet *packet)
{
	struct packet_kind kind = packet_kind(packet->opcode);
	struct wire_qp *wire_qp = qp->requester.wire_qp;

	if (kind.transport != qp->type)
		return false;
	if (kind.transport == IBV_QPT_UD) {
		if (!is_port_address(&ip_info->destination))
			return false;
		deliver_datagram(qp, ip_info, packet);
		return true;
	}
	if (!wire_qp || !IN6_ARE_ADDR_EQUAL(&ip_info->source, &wire_qp->ip_info.destination) ||
	    !IN6_ARE_ADDR_EQUAL(&ip_info->destination, &wire_qp->ip_info.source))
		return false;
	return kind.traits & IS_RESPONSE ? response_take(wire_qp, packet) :
					   receiver_take(wire_qp, packet);
}

uint32_t demux_packet(const struct ip_info *ip_info, const struct packet *packet, bool relayed)
{
	uint32_t member;
	struct qp *qp = find_qp(packet->dest_qpn, &member);

	if (likely(qp) && deliver_to_qp(qp, ip_info, packet))
		return 0;
	if (!relayed && member && member != member_self && steering_is_neighbour(member)) {
		wire_relay(member, ip_info, packet);
		return member;
	}
	if (packet->dest_qpn == MANAGEMENT_QPN && packet->opcode == OPCODE_UD_SEND &&
	    packet->key == MANAGEMENT_QKEY && is_port_address(&ip_info->destination))
		device_handlers.mad(ip_info, packet, relayed);
	else if (packet->dest_qpn == MULTICAST_QPN &&
		 packet_kind(packet->opcode).transport == IBV_QPT_UD &&
		 gid_is_multicast(ip_info->destination.s6_addr))
		deliver_to_group(ip_info, packet);
	else
		counters_error(0, PORT_STRANGER);
	return 0;
}

static bool check(const struct ip_info *ip_info, uint16_t *id, uint8_t *bytes, size_t size,
		  struct packet *packet)
{
	/* The window answers loss alone, so a notice of congestion is sound but of no use. */
	if (unlikely(size && bytes[0] == OPCODE_CONGESTION))
		return false;
	if (unlikely(!packet_decode(bytes, size, packet))) {
		counters_error(0, PORT_MALFORMED);
		return false;
	}
	if (unlikely(!icrc_check(ip_info, id, bytes, size))) {
		counters_error(0, PORT_BAD_ICRC);
		return false;
	}
	if (unlikely(capture_is_on()))
		capture_packet(ip_info, *id, bytes, size);
	return true;
}

void demux_datagram(const struct ip_info *ip_info, const struct datagram *datagram, uint32_t epoch)
{
	uint32_t at = 0;
	uint16_t id = 0;

	if (unlikely(port_is_down(0)))
		return;
	do {
		size_t size = min_u64(datagram->packet_size, datagram->size - at);
		struct packet packet;

		if (check(ip_info, &id, datagram->bytes + at, size, &packet)) {
			uint32_t member = demux_packet(ip_info, &packet, false);

			/* The filter saw only the first. */
			if (unlikely(member) && !at)
				steering_correct(epoch, member, packet.dest_qpn);
		}
		at += size;
		id++;
	} while (at < datagram->size);
}
