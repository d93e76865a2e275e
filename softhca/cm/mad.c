// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/mad.h"

#include "softhca/cm/binding.h"
#include "softhca/cm/connection.h"
#include "softhca/cm/mad-format.h"
#include "softhca/cm/route.h"
#include "softhca/fabric/fabric.h"
#include "softhca/port/counters.h"
#include "softhca/roce/capture.h"
#include "softhca/transport/path.h"
#include "softhca/wire/receiver.h"
#include "softhca/wire/steering.h"
#include "softhca/wire/wire.h"

#define WIRED_DEVICE 0

typedef void packet_sink(const struct ip_info *ip_info, const struct packet *packet);

static void emit(packet_sink *sink, const struct trunk *trunk, struct cm_message message)
{
	static uint32_t psn;
	const struct ip_info ip_info = { .source = trunk->here,
					 .destination = trunk->there,
					 .source_port = ROCE_PORT,
					 .hop_limit = ROUTE_HOP_LIMIT };
	uint8_t mad[MAD_SIZE];

	message.guid = port_get(WIRED_DEVICE)->guid;
	if (message.type == CM_REJ)
		message.path.mtu = port_get(WIRED_DEVICE)->mtu;
	mad_encode(&message, mad);
	sink(&ip_info, &(struct packet){ .opcode = OPCODE_UD_SEND,
					 .dest_qpn = MANAGEMENT_QPN,
					 .source_qpn = MANAGEMENT_QPN,
					 .key = MANAGEMENT_QKEY,
					 .psn = psn++ & PSN_MASK,
					 .payload = mad,
					 .payload_size = sizeof(mad) });
}

void mad_send(const struct trunk *trunk, const struct cm_message *message)
{
	/* A DREQ that overtook an acknowledgement would have the peer flush a send that arrived. */
	receiver_flush_ack(true);
	emit(wire_send, trunk, *message);
}

void mad_capture(const struct trunk *trunk, const struct cm_message *message)
{
	if (capture_is_on())
		emit(capture_unsent, trunk, *message);
}

static bool is_unicast(const struct in6_addr *host)
{
	return !host_is_any(host) && !host_is_loopback(host) && !gid_is_multicast(host->s6_addr);
}

/* An answer to any other would go astray, or to many. */
static bool joins_two_hosts(const struct trunk *trunk)
{
	return is_unicast(&trunk->here) && is_unicast(&trunk->there) &&
	       IN6_IS_ADDR_V4MAPPED(&trunk->here) == IN6_IS_ADDR_V4MAPPED(&trunk->there);
}

static uint32_t listener_of(const struct cm_message *request)
{
	uint32_t handle;

	return binding_find_listener(&request->destination, &handle);
}

static uint32_t scope_of(const struct cm_address *address)
{
	return address->family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->host) ?
		       port_interface() :
		       0;
}

/* Only its listener can say how a request's private data is laid out. */
static void complete_request(const struct trunk *trunk, struct cm_message *request)
{
	request->source.host = trunk->there;
	request->destination.host = trunk->here;
	if (!listener_of(request))
		mad_take_ip_header(request);
	request->source.scope = scope_of(&request->source);
	request->destination.scope = scope_of(&request->destination);
	if (request->type == CM_SIDR_REQ)
		request->path = route_of_arrival(&trunk->there, &trunk->here);
}

/* Else it could pass for a local client, reach a listener on loopback, or aim our QP at anyone. */
static bool names_its_trunk(const struct trunk *trunk, const struct cm_message *request)
{
	return IN6_ARE_ADDR_EQUAL(&request->source.host, &trunk->there) &&
	       IN6_ARE_ADDR_EQUAL(&request->path.sgid, &trunk->there) &&
	       IN6_ARE_ADDR_EQUAL(&request->destination.host, &trunk->here) &&
	       IN6_ARE_ADDR_EQUAL(&request->path.dgid, &trunk->here);
}

/* A repeat must go where the first went, though its listener may have gone since. */
static uint32_t addressee_of(const struct trunk *trunk, const struct cm_message *message)
{
	struct request_name name = request_name_of(trunk, message);
	uint32_t member;

	if (message->receiver)
		return registry_member_of_id(message->receiver);
	if (registry_find_request(&name))
		return member_self;
	member = registry_member_of_request(&name);
	if (member && member_is_alive(member))
		return member;
	return message_is_request(message) ? listener_of(message) : 0;
}

static void take(const struct trunk *trunk, const struct cm_message *message)
{
	struct request_name name = request_name_of(trunk, message);
	enum reception reception = connections_receive(trunk, message);

	if (reception == RECEPTION_STRAY)
		counters_error(WIRED_DEVICE, PORT_STRANGER);
	else if (reception == RECEPTION_REPEAT)
		counters_error(WIRED_DEVICE, PORT_DUPLICATE);
	else if (reception == RECEPTION_TAKEN && message_is_request(message))
		registry_advertise(&name);
}

void mad_receive(const struct ip_info *ip_info, const struct packet *packet, bool relayed)
{
	const struct trunk trunk = { .kind = TRUNK_REMOTE,
				     .here = ip_info->destination,
				     .there = ip_info->source };
	struct cm_message message;
	uint32_t member;

	if (!joins_two_hosts(&trunk) ||
	    !mad_decode(packet->payload, packet->payload_size, &message)) {
		counters_error(WIRED_DEVICE, PORT_MALFORMED);
		return;
	}
	if (message_is_request(&message)) {
		complete_request(&trunk, &message);
		if (!names_its_trunk(&trunk, &message)) {
			counters_error(WIRED_DEVICE, PORT_STRANGER);
			connections_refuse(&trunk, &message, REJECT_GID);
			return;
		}
	}
	member = relayed ? 0 : addressee_of(&trunk, &message);
	/* A process without --netdev is not to be reached, and we answer as if it were not there.
	 */
	if (member && member != member_self && steering_is_neighbour(member))
		wire_relay(member, ip_info, packet);
	else
		take(&trunk, &message);
}
