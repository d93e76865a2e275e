// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tests/wire/manager.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/process.h"
#include "tests/wire/frame.h"

#define FIRST_HOST 0xc0000201 /* 192.0.2.1 */
#define FIRST_ID 0x5c000000
#define SIDR_IP_HEADER 16
#define REQ_IP_HEADER 140
#define MANAGEMENT_QPN 1
#define MANAGEMENT_QKEY 0x80010000

uint64_t mad_get(const struct mad *mad, size_t offset, size_t size)
{
	uint64_t value = 0;

	for (size_t i = 0; i < size; i++)
		value = value << 8 | mad->bytes[offset + i];
	return value;
}

void mad_set(struct mad *mad, size_t offset, size_t size, uint64_t value)
{
	for (; size; value >>= 8)
		mad->bytes[offset + --size] = value;
}

uint32_t ipv4_of_host(unsigned int host)
{
	return FIRST_HOST - 1 + host;
}

static struct sockaddr_in port_of_host(unsigned int host)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htobe16(ROCE_PORT),
				     .sin_addr.s_addr = htobe32(ipv4_of_host(host)) };
}

static struct in6_addr gid_of_host(unsigned int host)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htobe32(0xffff),
						 htobe32(ipv4_of_host(host)) } };
}

static void use_network_of(unsigned int host)
{
	char path[32];

	snprintf(path, sizeof(path), "/run/netns/host%u", host);
	assert_return_code(setns(own_fd(open(path, O_RDONLY | O_CLOEXEC)), CLONE_NEWNET), errno);
}

/* Or the manager would hear the DREQs that an earlier case left unanswered. */
static void forget_earlier_connections(void)
{
	char pattern[PATH_MAX];
	glob_t wills;

	snprintf(pattern, sizeof(pattern), "%s/will-*", fabric_path());
	if (glob(pattern, 0, NULL, &wills))
		return;
	for (size_t i = 0; i < wills.gl_pathc; i++)
		assert_ok(unlink(wills.gl_pathv[i]));
	globfree(&wills);
}

struct manager *manager_open(unsigned int host)
{
	struct manager *manager = own_zeroed(sizeof(*manager));
	struct sockaddr_in address = port_of_host(host);

	assert_true(between_hosts());
	if (host == PEER_HOST)
		forget_earlier_connections();
	use_network_of(host);
	manager->socket = own_fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
	use_network_of(this_host());
	assert_ok(setsockopt(manager->socket, IPPROTO_IP, IP_MTU_DISCOVER, &(int){ IP_PMTUDISC_DO },
			     sizeof(int)));
	assert_ok(bind(manager->socket, (struct sockaddr *)&address, sizeof(address)));
	manager->host = host;
	manager->next_id = FIRST_ID;
	return manager;
}

struct mad mad_of(enum attribute attribute, uint32_t sender, uint32_t receiver)
{
	struct mad mad = { { 1, 7, 2, 3 } };

	mad_set(&mad, MAD_TRANSACTION, UINT64_C(0x77) << 32 | sender);
	mad_set(&mad, MAD_ATTRIBUTE, attribute);
	mad_set(&mad, SENDER, sender);
	mad_set(&mad, RECEIVER, receiver);
	return mad;
}

static void put_ip_header(struct mad *mad, size_t at, unsigned int host)
{
	mad_set(mad, BODY(at + 1, 1), 4 << 4);
	mad_set(mad, BODY(at + 2, 2), MANAGER_PORT);
	mad_set(mad, BODY(at + 16, 4), ipv4_of_host(host));
	mad_set(mad, BODY(at + 32, 4), ipv4_of_host(1));
}

/* With the timeouts and retries of Linux. */
struct mad req_for(struct manager *manager, uint16_t port)
{
	struct mad mad = mad_of(REQ, manager->next_id++, 0);

	mad_set(&mad, SERVICE, RDMA_PS_TCP << 16 | port);
	mad_set(&mad, REQ_QPN, MANAGER_QPN);
	mad_set(&mad, REQ_TRANSPORT, 20 << 3);
	mad_set(&mad, REQ_PSN, MANAGER_PSN);
	mad_set(&mad, REQ_TIMEOUT_AND_RETRY, 20 << 3 | 6);
	mad_set(&mad, BODY(48, 2), 0xffff);
	mad_set(&mad, REQ_MTU_AND_RNR, IBV_MTU_1024 << 4 | 5);
	mad_set(&mad, REQ_CM_RETRIES, 15 << 4);
	mad_set(&mad, BODY(66, 6), UINT64_C(0xffff) << 32 | ipv4_of_host(manager->host));
	mad_set(&mad, BODY(82, 6), UINT64_C(0xffff) << 32 | ipv4_of_host(1));
	mad_set(&mad, REQ_ACK_TIMEOUT, 19 << 3);
	put_ip_header(&mad, REQ_IP_HEADER, manager->host);
	return mad;
}

struct mad sidr_req_for(struct manager *manager, uint16_t port)
{
	struct mad mad = mad_of(SIDR_REQ, manager->next_id++, 0);

	mad_set(&mad, BODY(4, 2), 0xffff);
	mad_set(&mad, SERVICE, RDMA_PS_UDP << 16 | port);
	put_ip_header(&mad, SIDR_IP_HEADER, manager->host);
	return mad;
}

struct mad answer_to(const struct mad *mad, enum attribute attribute)
{
	struct mad answer = mad_of(attribute, mad_get(mad, RECEIVER), mad_get(mad, SENDER));

	mad_set(&answer, MAD_TRANSACTION, mad_get(mad, MAD_TRANSACTION));
	return answer;
}

struct mad rep_to(struct manager *manager, const struct mad *req)
{
	struct mad rep = answer_to(req, REP);

	mad_set(&rep, SENDER, manager->next_id++);
	mad_set(&rep, REP_QPN, MANAGER_QPN);
	mad_set(&rep, REP_PSN, MANAGER_PSN);
	return rep;
}

void send_payload(struct manager *manager, const void *payload, size_t size)
{
	const struct frame frame = { .opcode = UD + SEND_ONLY,
				     .qpn = MANAGEMENT_QPN,
				     .source_qpn = MANAGEMENT_QPN,
				     .key = MANAGEMENT_QKEY,
				     .payload = payload,
				     .size = size };
	const struct in6_addr here = gid_of_host(manager->host), there = gid_of_host(1);
	struct sockaddr_in to = port_of_host(1);
	uint8_t bytes[FRAME_ROOM];
	size_t total = frame_build(&frame, bytes);

	frame_seal(bytes, total, &here, &there);
	assert_int_equal(
		sendto(manager->socket, bytes, total, 0, (struct sockaddr *)&to, sizeof(to)),
		total);
}

void send_mad(struct manager *manager, struct mad mad)
{
	send_payload(manager, &mad, sizeof(mad));
}

static struct mad receive(struct site site, struct manager *manager)
{
	uint8_t bytes[FRAME_ROOM];
	struct frame frame;
	struct mad mad;
	ssize_t size;

	if (!readable_within(manager->socket, PATIENCE_MS))
		fail_at(site, "no MAD came");
	size = recv(manager->socket, bytes, sizeof(bytes), 0);
	if (size < 0 || !frame_parse(bytes, size, &frame))
		fail_at(site, "what came is no packet");
	assert_int_equal(frame.opcode, UD + SEND_ONLY);
	assert_int_equal(frame.qpn, MANAGEMENT_QPN);
	assert_int_equal(frame.source_qpn, MANAGEMENT_QPN);
	assert_int_equal(frame.key, MANAGEMENT_QKEY);
	assert_int_equal(frame.size, sizeof(mad));
	memcpy(&mad, frame.payload, sizeof(mad));
	assert_int_equal(mad_get(&mad, 0, 4), 0x01070203);
	return mad;
}

static bool was_heard(const struct manager *manager, const struct mad *mad)
{
	for (size_t i = 0; i < min_u64(manager->heard_count, MANAGER_MEMORY); i++)
		if (!memcmp(&manager->heard[i], mad, sizeof(*mad)))
			return true;
	return false;
}

static struct mad receive_new(struct site site, struct manager *manager, enum attribute attribute)
{
	struct patience patience = patience_for(PATIENCE_MS);
	struct mad mad;

	while (mad = receive(site, manager), was_heard(manager, &mad))
		if (!keep_waiting(&patience))
			fail_at(site, "only repeats came");
	if (mad_get(&mad, MAD_ATTRIBUTE) != attribute)
		fail_at(site, "expected attribute %#x, got %#x", attribute,
			(unsigned int)mad_get(&mad, MAD_ATTRIBUTE));
	return mad;
}

struct mad expect_mad_at(struct site site, struct manager *manager, enum attribute attribute)
{
	struct mad mad = receive_new(site, manager, attribute);

	manager->heard[manager->heard_count++ % MANAGER_MEMORY] = mad;
	return mad;
}

void expect_repeat_at(struct site site, struct manager *manager, const struct mad *mad)
{
	struct patience patience = patience_for(PATIENCE_MS);
	struct mad next;

	while (next = receive(site, manager), memcmp(&next, mad, sizeof(next)) != 0)
		if (!was_heard(manager, &next) || !keep_waiting(&patience))
			fail_at(site, "expected a repeat, got attribute %#x",
				(unsigned int)mad_get(&next, MAD_ATTRIBUTE));
}

/* A DREQ is always answered, and this one is for nobody. */
void expect_no_mad_at(struct site site, struct manager *manager)
{
	uint32_t id = manager->next_id++;
	struct mad drep;

	send_mad(manager, mad_of(DREQ, id, 0));
	drep = receive_new(site, manager, DREP);
	if (mad_get(&drep, RECEIVER) != id)
		fail_at(site, "a DREP came");
}
