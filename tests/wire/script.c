// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/wire/script.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#define STRANGER_HOST 3
#define IS_ACK(syndrome) ((syndrome) <= ACK)

static struct sockaddr_in6 socket_address(int fd, const struct in6_addr *address)
{
	struct ifreq interface = { .ifr_name = "eth0" };

	assert_return_code(ioctl(fd, SIOCGIFINDEX, &interface), errno);
	return (struct sockaddr_in6){ .sin6_family = AF_INET6,
				      .sin6_port = htons(ROCE_PORT),
				      .sin6_addr = *address,
				      .sin6_scope_id = interface.ifr_ifindex };
}

/* Each host's addresses end in its number. */
static void open_sockets(struct script *script, unsigned int host)
{
	uint16_t type = IN6_IS_ADDR_V4MAPPED(&script->device) ? ETHERTYPE_IP : ETHERTYPE_IPV6;
	struct sockaddr_in6 address;

	script->address = script->device;
	script->address.s6_addr[15] = host;
	script->listener = host_socket(host, AF_PACKET, SOCK_DGRAM, htons(type));
	script->sender = host_socket(host, AF_INET6, SOCK_DGRAM, 0);
	address = socket_address(script->sender, &script->address);
	assert_ok(setsockopt(script->sender, IPPROTO_IP, IP_MTU_DISCOVER, &(int){ IP_PMTUDISC_DO },
			     sizeof(int)));
	assert_return_code(bind(script->sender, (struct sockaddr *)&address, sizeof(address)),
			   errno);
}

struct script *script_open(enum ibv_qp_type type)
{
	struct address remote = {
		.qpn = SCRIPT_QPN, .psn = FIRST_PSN, .rkey = SCRIPT_KEY, .buffer = SCRIPT_BUFFER
	};
	struct script *script = own_zeroed(sizeof(*script));

	script->ep = endpoint_open(OPTIONS(.type = type, .size = SCRIPT_SIZE));
	memcpy(&script->device, &script->ep->local.gid, sizeof(script->device));
	open_sockets(script, PEER_HOST);
	memcpy(&remote.gid, &script->address, sizeof(remote.gid));
	endpoint_aim(script->ep, &remote);
	script->ep->attr.sq_psn = FIRST_PSN;
	script->ep->attr.timeout = 0;
	return script;
}

struct script *script_connect(enum ibv_qp_type type)
{
	struct script *script = script_open(type);

	endpoint_connect(script->ep);
	return script;
}

struct script *script_stranger(const struct script *script)
{
	struct script *stranger = memcpy(own_zeroed(sizeof(*script)), script, sizeof(*script));

	open_sockets(stranger, STRANGER_HOST);
	return stranger;
}

size_t script_build(const struct script *script, const struct frame *frame,
		    uint8_t bytes[FRAME_ROOM])
{
	const struct address *local = &script->ep->local;
	struct frame full = *frame;

	full.qpn = frame->qpn ?: local->qpn;
	full.psn = PSN(FIRST_PSN + frame->psn);
	full.key = frame->key ?: frame->opcode >= UD ? DEFAULT_QKEY : local->rkey;
	full.address += local->buffer;
	full.source_qpn = SCRIPT_QPN;
	return frame_build(&full, bytes);
}

void script_send_unsealed(const struct script *script, const uint8_t *bytes, size_t size)
{
	struct sockaddr_in6 to = socket_address(script->sender, &script->device);

	assert_int_equal(sendto(script->sender, bytes, size, 0, (struct sockaddr *)&to, sizeof(to)),
			 size);
}

void script_send_bytes(const struct script *script, uint8_t *bytes, size_t size)
{
	frame_seal(bytes, size, &script->address, &script->device);
	script_send_unsealed(script, bytes, size);
}

void script_send(const struct script *script, const struct frame *frame)
{
	uint8_t bytes[FRAME_ROOM];

	script_send_bytes(script, bytes, script_build(script, frame, bytes));
}

const uint8_t *script_pattern(void)
{
	static uint8_t pattern[SCRIPT_SIZE];

	fill_pattern(pattern, sizeof(pattern), 1);
	return pattern;
}

static bool is_roce(const uint8_t *datagram)
{
	const uint8_t *port = datagram + datagram_header_size(datagram) - 6;

	return datagram[datagram[0] >> 4 == 4 ? 9 : 6] == IPPROTO_UDP &&
	       (port[0] << 8 | port[1]) == ROCE_PORT;
}

/* False if it is no news. */
static bool take_frame(struct script *script, struct frame *frame)
{
	ssize_t size = recv(script->listener, script->datagram, FRAME_ROOM, MSG_TRUNC);
	size_t headers = datagram_header_size(script->datagram);

	assert_in_range(size, 1, FRAME_ROOM);
	if (!is_roce(script->datagram))
		return false;
	assert_true(datagram_is_sealed(script->datagram, size));
	assert_true(frame_parse(script->datagram + headers, size - headers, frame));
	assert_int_equal(frame->qpn, SCRIPT_QPN);
	frame->psn = PSN(frame->psn - FIRST_PSN);
	if (frame->opcode >= READ_FIRST && frame->opcode <= ATOMIC_ACKNOWLEDGE)
		return true;
	if (frame->psn < script->new_psn)
		return false;
	script->new_psn = frame->psn + 1;
	return true;
}

bool script_listen(struct script *script, unsigned int ms, struct frame *frame)
{
	uint64_t deadline = monotonic_ns() + ms * NSEC_PER_MSEC;

	for (uint64_t now; (now = monotonic_ns()) < deadline;)
		if (readable_within(script->listener, (deadline - now) / NSEC_PER_MSEC + 1) &&
		    take_frame(script, frame))
			return true;
	return false;
}

static struct frame next_frame(struct site site, struct script *script)
{
	struct frame frame;

	if (!script_listen(script, PATIENCE_MS, &frame))
		fail_at(site, "no packet");
	return frame;
}

static _Noreturn void unexpected(struct site site, const struct frame *frame)
{
	fail_at(site, "unexpected packet: opcode %#x, PSN %u, syndrome %#x", frame->opcode,
		frame->psn, frame->syndrome);
}

struct frame hear_at(struct site site, struct script *script, uint8_t opcode, uint32_t psn)
{
	struct frame frame = next_frame(site, script);

	if (frame.opcode != opcode || frame.psn != psn)
		unexpected(site, &frame);
	return frame;
}

struct frame hear_answer_at(struct site site, struct script *script, uint8_t syndrome, uint32_t psn)
{
	struct frame frame;

	do
		frame = next_frame(site, script);
	while (frame.opcode == ACKNOWLEDGE && IS_ACK(frame.syndrome) && frame.psn < psn);
	if (frame.opcode != ACKNOWLEDGE || frame.psn != psn ||
	    (IS_ACK(frame.syndrome) ? ACK : frame.syndrome) != syndrome)
		unexpected(site, &frame);
	return frame;
}

void hear_nothing_at(struct site site, struct script *script)
{
	struct frame frame;

	if (script_listen(script, QUIET_MS, &frame))
		unexpected(site, &frame);
}
