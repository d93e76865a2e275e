// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/mad-format.h"

#include <assert.h>
#include <endian.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "softhca/port/port.h"
#include "util/util.h"

#define PERMISSIVE_LID 0xffff
#define MAX_TIMEOUT 31
/* A timeout of n is 4.096 us times two to the power n. */
#define REMOTE_RESPONSE_TIMEOUT 20

struct mad_header {
	uint8_t kind[4];
	__be16 status, reserved_6;
	__be64 transaction;
	__be16 attribute, reserved_18;
	__be32 modifier; /* ECE's options */
};

/* Base version 1, the class of communication management, its version 2, and the method Send. */
static const uint8_t cm_kind[] = { 1, 0x07, 2, 0x03 };

struct ip_header {
	uint8_t version;
	uint8_t ip_version; /* in the high half */
	__be16 source_port;
	struct in6_addr source, destination; /* IPv4 comes after zeros, and is not mapped */
};

static_assert(sizeof(struct mad_header) == 24, "the common MAD header");
static_assert(sizeof(struct ip_header) == IP_HEADER_SIZE, "the IP addressing header");

/* Where a field lies after the header. Bits count from the most significant, as in IBA. */
struct place {
	uint8_t byte, bit, width;
};

/* One that is a member of struct cm_message, or the part of one from bit `shift` up. */
struct field {
	struct place place;
	uint16_t offset;
	uint8_t size, shift;
};

#define PLACE(byte, bit, width) ((struct place){ byte, bit, width })
#define PART(member, shift, ...)                                           \
	{                                                                  \
		{ __VA_ARGS__ }, offsetof(struct cm_message, member),      \
			sizeof(((struct cm_message *)NULL)->member), shift \
	}
#define FIELD(member, ...) PART(member, 0, __VA_ARGS__)
#define BOTH_IDS FIELD(sender, 0, 0, 32), FIELD(receiver, 4, 0, 32)

static const struct field req_fields[] = {
	FIELD(sender, 0, 0, 32),
	FIELD(offer.ece_vendor, 5, 0, 24),
	FIELD(service, 8, 0, 64),
	FIELD(guid, 16, 0, 64),
	FIELD(offer.qpn, 32, 0, 24),
	FIELD(offer.responder_resources, 35, 0, 8),
	FIELD(offer.initiator_depth, 39, 0, 8),
	FIELD(offer.flow_control, 43, 7, 1),
	FIELD(offer.psn, 44, 0, 24),
	FIELD(timeout, 47, 0, 5),
	FIELD(offer.retry_count, 47, 5, 3),
	FIELD(path.mtu, 50, 0, 4),
	FIELD(offer.rnr_retry_count, 50, 5, 3),
	FIELD(retries, 51, 0, 4),
	FIELD(offer.srq, 51, 4, 1),
	FIELD(path.flow_label, 88, 0, 20),
	FIELD(path.traffic_class, 92, 0, 8),
	FIELD(path.hop_limit, 93, 0, 8),
	FIELD(path.sl, 94, 0, 4),
};

#define REQ_REMOTE_TIMEOUT PLACE(43, 0, 5)
#define REQ_TRANSPORT PLACE(43, 5, 2)
#define REQ_PKEY PLACE(48, 0, 16)
#define REQ_SLID PLACE(52, 0, 16)
#define REQ_DLID PLACE(54, 0, 16)
#define REQ_SGID 56
#define REQ_DGID 72
#define REQ_RATE PLACE(91, 2, 6)
#define REQ_SUBNET_LOCAL PLACE(94, 4, 1)
#define REQ_ACK_TIMEOUT PLACE(95, 0, 5)

/* The other two are reliable datagrams and XRC, which the wire does not carry. */
static const uint8_t qp_types[4] = { IBV_QPT_RC, IBV_QPT_UC };

static const struct field mra_fields[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(timeout, 9, 0, 5),
};

static const struct field rej_fields[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(reason, 10, 0, 16),
};

/* What the additional information holds depends on the reason. */
#define REJ_INFORMATION_SIZE PLACE(9, 0, 7)
#define REJ_GUID PLACE(12, 0, 64)
#define REJ_MTU PLACE(12, 0, 4)

static const struct field rep_fields[] = {
	BOTH_IDS,
	FIELD(offer.qpn, 12, 0, 24),
	PART(offer.ece_vendor, 16, 15, 0, 8),
	PART(offer.ece_vendor, 8, 19, 0, 8),
	FIELD(offer.psn, 20, 0, 24),
	PART(offer.ece_vendor, 0, 23, 0, 8),
	FIELD(offer.responder_resources, 24, 0, 8),
	FIELD(offer.initiator_depth, 25, 0, 8),
	FIELD(offer.flow_control, 26, 7, 1),
	FIELD(offer.rnr_retry_count, 27, 0, 3),
	FIELD(offer.srq, 27, 3, 1),
	FIELD(guid, 28, 0, 64),
};

#define REP_ACK_DELAY PLACE(26, 0, 5)

static const struct field bare_fields[] = { BOTH_IDS };

static const struct field dreq_fields[] = {
	BOTH_IDS,
	FIELD(receiver_qpn, 8, 0, 24),
};

static const struct field sidr_req_fields[] = {
	FIELD(sender, 0, 0, 32),
	FIELD(service, 8, 0, 64),
};

#define SIDR_REQ_PKEY PLACE(4, 0, 16)

static const struct field sidr_rep_fields[] = {
	FIELD(receiver, 0, 0, 32),	     FIELD(reason, 4, 0, 8),
	PART(offer.ece_vendor, 8, 6, 0, 16), FIELD(offer.qpn, 8, 0, 24),
	PART(offer.ece_vendor, 0, 11, 0, 8), FIELD(service, 12, 0, 64),
	FIELD(offer.qkey, 20, 0, 32),
};

#define LAYOUT(fields)                     \
	{                                  \
		fields, ARRAY_SIZE(fields) \
	}

static const struct layout {
	const struct field *fields;
	size_t count;
} layouts[CM_MESSAGE_END] = {
	[CM_REQ] = LAYOUT(req_fields),		 [CM_MRA] = LAYOUT(mra_fields),
	[CM_REJ] = LAYOUT(rej_fields),		 [CM_REP] = LAYOUT(rep_fields),
	[CM_RTU] = LAYOUT(bare_fields),		 [CM_DREQ] = LAYOUT(dreq_fields),
	[CM_DREP] = LAYOUT(bare_fields),	 [CM_SIDR_REQ] = LAYOUT(sidr_req_fields),
	[CM_SIDR_REP] = LAYOUT(sidr_rep_fields),
};

/* Every field lies within the eight bytes from its first, and well before the end of the MAD. */
static uint64_t get(const uint8_t *body, struct place place)
{
	__be64 word;

	memcpy(&word, body + place.byte, sizeof(word));
	return be64toh(word) << place.bit >> (64 - place.width);
}

/* The field must be zero beforehand. */
static void put(uint8_t *body, struct place place, uint64_t value)
{
	__be64 word;

	memcpy(&word, body + place.byte, sizeof(word));
	word |= htobe64(value << (64 - place.width) >> place.bit);
	memcpy(body + place.byte, &word, sizeof(word));
}

static uint64_t member_value(const struct cm_message *message, const struct field *field)
{
	const void *member = (const char *)message + field->offset;

	if (field->size == sizeof(uint8_t))
		return *(const uint8_t *)member;
	if (field->size == sizeof(uint32_t))
		return *(const uint32_t *)member;
	return *(const uint64_t *)member;
}

static void add_to_member(struct cm_message *message, const struct field *field, uint64_t bits)
{
	void *member = (char *)message + field->offset;

	if (field->size == sizeof(uint8_t))
		*(uint8_t *)member |= bits;
	else if (field->size == sizeof(uint32_t))
		*(uint32_t *)member |= bits;
	else
		*(uint64_t *)member |= bits;
}

static void encode_req(const struct cm_message *request, uint8_t *body)
{
	const struct cm_path *path = &request->path;
	bool is_routed = path->hop_limit > 1;

	put(body, REQ_REMOTE_TIMEOUT, REMOTE_RESPONSE_TIMEOUT);
	put(body, REQ_TRANSPORT, request->offer.qp_type == IBV_QPT_UC);
	put(body, REQ_PKEY, PORT_DEFAULT_PKEY);
	put(body, REQ_SLID, is_routed ? PERMISSIVE_LID : path->slid);
	put(body, REQ_DLID, is_routed ? PERMISSIVE_LID : path->dlid);
	memcpy(body + REQ_SGID, &path->sgid, sizeof(path->sgid));
	memcpy(body + REQ_DGID, &path->dgid, sizeof(path->dgid));
	put(body, REQ_RATE, IBV_RATE_100_GBPS);
	put(body, REQ_SUBNET_LOCAL, !is_routed);
	/* The timeout is an exponent, so adding one makes a round trip of the packet lifetime. */
	put(body, REQ_ACK_TIMEOUT, min_u64(path->lifetime + 1, MAX_TIMEOUT));
}

/* LIDs mean nothing on Ethernet, so they stay 0. */
static void decode_req(const uint8_t *body, struct cm_message *request)
{
	request->offer.qp_type = qp_types[get(body, REQ_TRANSPORT)];
	memcpy(&request->path.sgid, body + REQ_SGID, sizeof(request->path.sgid));
	memcpy(&request->path.dgid, body + REQ_DGID, sizeof(request->path.dgid));
	request->path.lifetime = max_u64(get(body, REQ_ACK_TIMEOUT), 1) - 1;
}

static void encode_rej(const struct cm_message *message, uint8_t *body)
{
	if (message->reason == REJECT_TIMEOUT) {
		put(body, REJ_INFORMATION_SIZE, sizeof(message->guid));
		put(body, REJ_GUID, message->guid);
	} else if (message->reason == REJECT_MTU) {
		put(body, REJ_INFORMATION_SIZE, sizeof(message->path.mtu));
		put(body, REJ_MTU, message->path.mtu);
	}
}

static void put_ip_header(const struct cm_message *request, uint8_t *to)
{
	bool is_ipv4 = request->destination.family == AF_INET;
	struct ip_header header = { .ip_version = (is_ipv4 ? 4 : 6) << 4,
				    .source_port = htobe16(request->source.port),
				    .source = request->source.host,
				    .destination = request->destination.host };

	if (is_ipv4)
		header.source.s6_addr32[IPV4_WORD - 1] =
			header.destination.s6_addr32[IPV4_WORD - 1] = 0;
	memcpy(to, &header, sizeof(header));
}

void mad_encode(const struct cm_message *message, uint8_t mad[MAD_SIZE])
{
	const struct layout *layout = &layouts[message->type];
	struct mad_header header = { .transaction = htobe64(message->transaction),
				     .attribute = htobe16(MAD_ATTRIBUTE_OF(message->type)),
				     .modifier = htobe32(message->offer.ece_options) };
	uint8_t *body = mad + sizeof(header);
	size_t data_size = message_data_size(message);
	/* Private data always comes last. */
	uint8_t *data = mad + MAD_SIZE - data_size;

	memset(mad, 0, MAD_SIZE);
	memcpy(header.kind, cm_kind, sizeof(cm_kind));
	memcpy(mad, &header, sizeof(header));
	for (const struct field *field = layout->fields; field < layout->fields + layout->count;
	     field++)
		put(body, field->place, member_value(message, field) >> field->shift);
	memcpy(data, message->data, data_size);
	if (message_is_request(message) && message->destination.family != AF_IB)
		put_ip_header(message, data - IP_HEADER_SIZE);

	if (message->type == CM_REQ)
		encode_req(message, body);
	else if (message->type == CM_REJ)
		encode_rej(message, body);
	else if (message->type == CM_REP)
		put(body, REP_ACK_DELAY, PORT_ACK_DELAY);
	else if (message->type == CM_SIDR_REQ)
		put(body, SIDR_REQ_PKEY, PORT_DEFAULT_PKEY);
}

/* A service that is not rdma_cm's gets a port space that nobody can bind. */
static void decode_service(struct cm_message *request)
{
	uint16_t space = request->service >> 32 ? 0 : request->service >> 16;

	request->source = (struct cm_address){ .family = AF_IB, .space = space };
	request->destination = request->source;
	request->destination.port = (uint16_t)request->service;
}

bool mad_decode(const uint8_t *mad, size_t size, struct cm_message *message)
{
	const struct layout *layout;
	struct mad_header header;
	const uint8_t *body;
	uint16_t index;

	if (size != MAD_SIZE)
		return false;
	memcpy(&header, mad, sizeof(header));
	index = be16toh(header.attribute) - FIRST_ATTRIBUTE;
	if (memcmp(header.kind, cm_kind, sizeof(cm_kind)) != 0 || index >= CM_MESSAGE_END - CM_REQ)
		return false;

	*message = (struct cm_message){ .type = CM_REQ + index,
					.transaction = be64toh(header.transaction),
					.offer.ece_options = be32toh(header.modifier) };
	layout = &layouts[message->type];
	body = mad + sizeof(header);
	for (const struct field *field = layout->fields; field < layout->fields + layout->count;
	     field++)
		add_to_member(message, field, get(body, field->place) << field->shift);
	if (message->type == CM_REQ)
		decode_req(body, message);
	else if (message->type == CM_SIDR_REQ)
		message->offer.qp_type = IBV_QPT_UD;
	if (message_is_request(message))
		decode_service(message);
	memcpy(message->data, mad + MAD_SIZE - message_data_size(message),
	       message_data_size(message));
	return true;
}

void mad_take_ip_header(struct cm_message *request)
{
	struct ip_header header;
	unsigned int version;

	memcpy(&header, request->data, sizeof(header));
	version = header.ip_version >> 4;
	if (header.version || (version != 4 && version != 6))
		return;
	if (version == 4) {
		header.source = host_of_ipv4(header.source.s6_addr32[IPV4_WORD]);
		header.destination = host_of_ipv4(header.destination.s6_addr32[IPV4_WORD]);
	}
	request->source.family = request->destination.family = version == 4 ? AF_INET : AF_INET6;
	request->source.host = header.source;
	request->source.port = be16toh(header.source_port);
	request->destination.host = header.destination;
	memmove(request->data, request->data + sizeof(header),
		sizeof(request->data) - sizeof(header));
	memset(request->data + sizeof(request->data) - sizeof(header), 0, sizeof(header));
}
