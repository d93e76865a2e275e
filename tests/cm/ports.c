// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Who may have a port, and how many requests a listener holds. */
#include "tests/support/cm.h"

#define SERVICE 7471
#define FIRST_EPHEMERAL 32768
#define EPHEMERAL_PORTS 28232

static int try_bind(struct rdma_cm_id *id, const char *host, uint16_t port)
{
	return rdma_bind_addr(id, address_of(host, port)) ? errno : 0;
}

/* Linux answers EADDRNOTAVAIL when either is a wildcard. */
static const struct {
	const char *name, *first, *second;
	int error;
} rivals[] = {
	{ "same", LOOPBACK, LOOPBACK, EADDRINUSE },
	{ "other-address", LOOPBACK, "127.0.0.9", 0 },
	{ "wildcard-first", "0.0.0.0", LOOPBACK, EADDRNOTAVAIL },
	{ "wildcard-second", LOOPBACK, "0.0.0.0", EADDRNOTAVAIL },
	{ "both-wildcards", "0.0.0.0", "::", EADDRNOTAVAIL },
};

TEST_EACH(bound_port_excludes_others, rivals)
{
	bound_id(RDMA_PS_TCP, row->first, SERVICE);
	assert_int_equal(try_bind(open_id(RDMA_PS_TCP), row->second, SERVICE), row->error);
}

TEST(port_is_free_once_its_id_is_gone)
{
	struct rdma_cm_id *first = bound_id(RDMA_PS_TCP, LOOPBACK, SERVICE);
	struct rdma_cm_id *second = open_id(RDMA_PS_TCP);

	assert_int_equal(try_bind(second, LOOPBACK, SERVICE), EADDRINUSE);
	assert_ok(release(first));
	assert_ok(try_bind(second, LOOPBACK, SERVICE));
}

TEST(port_spaces_are_apart)
{
	struct rdma_cm_id *listener = listener_at(RDMA_PS_UDP, LOOPBACK, 0);

	bound_id(RDMA_PS_IB, LOOPBACK, port_of(listener));
	expect_cm(start_connecting(LOOPBACK, port_of(listener)), REJECTED, REJECT_NO_LISTENER);
}

TEST(ephemeral_ports_are_distinct_until_none_is_left)
{
	struct rdma_cm_id **holders = own_zeroed(sizeof(struct rdma_cm_id *[EPHEMERAL_PORTS]));
	struct rdma_cm_id *last = open_id(RDMA_PS_TCP), *id;
	struct sockaddr *any = address_of("0.0.0.0", 0);

	for (int i = 0; i < EPHEMERAL_PORTS; i++) {
		assert_ok(rdma_create_id(last->channel, &id, NULL, RDMA_PS_TCP));
		assert_ok(rdma_bind_addr(id, any));
		assert_in_range(port_of(id), FIRST_EPHEMERAL,
				FIRST_EPHEMERAL + EPHEMERAL_PORTS - 1);
		assert_null(holders[port_of(id) - FIRST_EPHEMERAL]);
		holders[port_of(id) - FIRST_EPHEMERAL] = id;
	}
	assert_fails(rdma_bind_addr(last, any), EADDRNOTAVAIL);
	for (int i = 0; i < EPHEMERAL_PORTS; i++)
		assert_ok(rdma_destroy_id(holders[i]));
	assert_ok(rdma_bind_addr(last, any));
}

TEST(listening_binds_a_port_if_need_be)
{
	struct rdma_cm_id *listener = open_id(RDMA_PS_TCP);

	assert_ok(rdma_listen(listener, 0));
	assert_fails(rdma_listen(listener, 0), EINVAL);
	assert_carries_data(connect_to(listener, LOOPBACK));
}

static struct rdma_cm_id *id_with(int option)
{
	struct rdma_cm_id *id = open_id(RDMA_PS_TCP);

	set_flag(id, option, true);
	return id;
}

TEST(reuse_shares_a_port_but_not_with_a_listener)
{
	struct rdma_cm_id *first = id_with(RDMA_OPTION_ID_REUSEADDR);
	struct rdma_cm_id *second = id_with(RDMA_OPTION_ID_REUSEADDR);

	assert_ok(try_bind(first, LOOPBACK, SERVICE));
	assert_int_equal(try_bind(open_id(RDMA_PS_TCP), LOOPBACK, SERVICE), EADDRINUSE);
	assert_ok(try_bind(second, LOOPBACK, SERVICE));
	assert_fails(rdma_listen(first, 0), EADDRINUSE);
	assert_ok(release(second));
	assert_ok(rdma_listen(first, 0));
	assert_int_equal(try_bind(id_with(RDMA_OPTION_ID_REUSEADDR), LOOPBACK, SERVICE),
			 EADDRINUSE);
}

TEST(each_family_may_have_its_own_listener)
{
	struct rdma_cm_id *ipv6 = id_with(RDMA_OPTION_ID_AFONLY), *ipv4;

	assert_ok(try_bind(ipv6, "::", SERVICE));
	assert_ok(rdma_listen(ipv6, 0));
	expect_cm(start_connecting(LOOPBACK, SERVICE), REJECTED, REJECT_NO_LISTENER);
	ipv4 = bound_id(RDMA_PS_TCP, "0.0.0.0", SERVICE);
	assert_ok(rdma_listen(ipv4, 0));
	connect_to(ipv4, LOOPBACK);
	connect_to(ipv6, "::1");
}

TEST(bound_id_is_no_listener)
{
	bound_id(RDMA_PS_TCP, LOOPBACK, SERVICE);
	expect_cm(start_connecting(LOOPBACK, SERVICE), REJECTED, REJECT_NO_LISTENER);
}

TEST(connection_outlives_its_listener)
{
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 0);
	struct pair pair = connect_to(listener, LOOPBACK);
	uint16_t port = port_of(listener);

	assert_ok(release(listener));
	bound_id(RDMA_PS_TCP, LOOPBACK, port);
	assert_carries_data(pair);
}

static void expect_request_from(struct rdma_cm_id *listener, struct rdma_cm_id *client)
{
	struct rdma_cm_id *id = expect_cm(listener, CONNECT_REQUEST, 0)->id;

	assert_int_equal(be16toh(rdma_get_dst_port(id)), port_of(client));
}

/* Messages between two processes keep their order, so a later answer shows that they arrived. */
static void let_messages_arrive(void)
{
	connected_pair();
}

TEST(requests_past_the_backlog_wait_their_turn)
{
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 2), *clients[6];

	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		clients[i] = start_connecting(LOOPBACK, port_of(listener));
	/* One that gives up while it waits is never reported. */
	assert_ok(release(clients[2]));
	let_messages_arrive();
	for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
		if (i != 2)
			expect_request_from(listener, clients[i]);
	expect_no_cm(listener);
}

TEST(closing_a_listener_rejects_what_waits)
{
	struct rdma_cm_id *listener = listener_at(RDMA_PS_TCP, LOOPBACK, 1);
	struct rdma_cm_id *queued = start_connecting(LOOPBACK, port_of(listener));
	struct rdma_cm_id *beyond = start_connecting(LOOPBACK, port_of(listener));

	let_messages_arrive();
	assert_ok(release(listener));
	expect_cm(queued, REJECTED, REJECT_CONSUMER);
	expect_cm(beyond, REJECTED, REJECT_CONSUMER);
}
