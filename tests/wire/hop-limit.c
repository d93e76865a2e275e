// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* As with Linux, a path's hop limit is its route's. Stock programs ask for 1, and cross routers. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "tests/support/cm.h"
#include "tests/wire/script.h"

#define ASKED 1
#define OF_HOST 44
#define OF_ROUTE 33

static bool is_ipv4(void)
{
	return host_gid_index() == 1;
}

static const char *peer_address(void)
{
	return is_ipv4() ? host_address(PEER_HOST) : "2001:db8::2";
}

/* Each case calls it, since the last one's settings remain. A metric of 0 is none. */
static uint8_t configure_route(const char *metric)
{
	int fd = own_fd(open(is_ipv4() ? "/proc/sys/net/ipv4/ip_default_ttl" :
					 "/proc/sys/net/ipv6/conf/eth0/hop_limit",
			     O_WRONLY));

	assert_true(dprintf(fd, "%d\n", OF_HOST) > 0);
	run_ip("route", "replace", peer_address(), "dev", "eth0", "hoplimit", metric);
	return strcmp(metric, "0") ? OF_ROUTE : OF_HOST;
}

static uint8_t hop_limit_heard(const struct script *script)
{
	return script->datagram[is_ipv4() ? 8 : 7];
}

static uint8_t hop_limit_of(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_ok(ibv_query_qp(qp, &attr, IBV_QP_AV, &init));
	return attr.ah_attr.grh.hop_limit;
}

static const struct path {
	const char *name, *metric;
	enum ibv_qp_type type;
	uint8_t opcode;
} paths[] = {
	{ "rc_by_default", "0", IBV_QPT_RC, SEND_ONLY },
	{ "rc", "33", IBV_QPT_RC, SEND_ONLY },
	{ "uc", "33", IBV_QPT_UC, UC + SEND_ONLY },
	{ "ud", "33", IBV_QPT_UD, UD + SEND_ONLY },
};

TEST_EACH(request_has_the_routes, paths)
{
	uint8_t expected = configure_route(row->metric);
	struct script *script = script_open(row->type);

	script->ep->attr.ah_attr.grh.hop_limit = ASKED;
	endpoint_connect(script->ep);
	post(script->ep, IBV_WR_SEND, .length = 8);
	hear(script, row->opcode, 0);
	assert_int_equal(hop_limit_heard(script), expected);
	if (row->type != IBV_QPT_UD)
		assert_int_equal(hop_limit_of(script->ep->qp), expected);
}

TEST(response_has_the_routes)
{
	uint8_t expected = configure_route("33");
	struct script *script = script_connect(IBV_QPT_RC);

	say(script, READ_REQUEST, .length = 8);
	hear(script, READ_ONLY, 0);
	assert_int_equal(hop_limit_heard(script), expected);
}

TEST(datagram_to_a_group_keeps_its_own)
{
	struct script *script = script_open(IBV_QPT_UD);
	struct ibv_global_route *grh = &script->ep->attr.ah_attr.grh;

	assert_true(inet_pton(AF_INET6, is_ipv4() ? "::ffff:239.1.2.3" : "ff0e::1", &grh->dgid));
	grh->hop_limit = 9;
	endpoint_connect(script->ep);
	post(script->ep, IBV_WR_SEND, .length = 8);
	hear(script, UD + SEND_ONLY, 0);
	assert_int_equal(hop_limit_heard(script), 9);
}

/* Host 2 has Linux's default, whatever the request says. */
TEST(each_end_of_a_connection_has_its_own_routes)
{
	uint8_t expected = configure_route("33");
	struct peer *peer = peer_fork();
	struct rdma_cm_id *listener = in_child() ? listener_at(RDMA_PS_TCP, "::", 0) : NULL;
	uint16_t port = peer_swap(peer, listener ? port_of(listener) : 0);
	struct rdma_cm_id *id =
		listener ? accept_next(listener) : start_connecting(peer_address(), port);

	expect_cm(id, ESTABLISHED, 0);
	assert_int_equal(id->route.path_rec->hop_limit, listener ? 64 : expected);
	peer_sync(peer);
}
