// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Resolving, among the interfaces that tests/stock/in-namespace makes. */
#include <ifaddrs.h>
#include <stdlib.h>

#include "tests/support/cm.h"

#define FIRST_RAIL "198.51.100.1"

static int free_interfaces(void *list)
{
	freeifaddrs(list);
	return 0;
}

static void assert_connects(const char *host)
{
	struct pair pair = connect_to(listener_at(RDMA_PS_TCP, host, 0), host);

	assert_string_equal(host_of(rdma_get_peer_addr(pair.passive)), host);
	assert_carries_data(pair);
}

TEST(every_local_address_connects)
{
	struct ifaddrs *list;
	int count = 0;

	assert_ok(getifaddrs(&list));
	for (struct ifaddrs *at = own_with(list, free_interfaces); at; at = at->ifa_next) {
		if (at->ifa_addr->sa_family != AF_PACKET) {
			assert_connects(host_of(at->ifa_addr));
			count++;
		}
	}
	assert_in_range(count, 3, 6);
}

TEST(address_added_later_connects)
{
	open_id(RDMA_PS_TCP);
	/* NOLINTNEXTLINE(cert-env33-c): a constant command */
	assert_ok(system("ip address add 198.51.100.2/24 dev rail0"));
	assert_connects("198.51.100.2");
}

static const struct {
	const char *name;
} strangers[] = { { "198.51.100.77" }, { "192.0.2.77" }, { "2001:db8::77" } };

TEST_EACH(foreign_address_cannot_be_bound, strangers)
{
	assert_fails(rdma_bind_addr(open_id(RDMA_PS_TCP), address_of(row->name, 0)), EADDRNOTAVAIL);
}

TEST_EACH(unreachable_address_gives_an_error_event, strangers)
{
	struct rdma_cm_id *id = open_id(RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, address_of(row->name, 1), RESOLVE_MS));
	expect_cm(id, ADDR_ERROR, -ENETUNREACH);
	assert_null(id->verbs);
}

TEST(id_may_try_again_after_an_error)
{
	struct rdma_cm_id *id = open_id(RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, address_of(strangers[0].name, 1), RESOLVE_MS));
	expect_cm(id, ADDR_ERROR, -ENETUNREACH);
	route_id(id, FIRST_RAIL, 1);
}

TEST(synchronous_id_returns_the_error)
{
	struct rdma_cm_id *id;

	assert_ok(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	assert_fails(rdma_resolve_addr(own_id(id), NULL, address_of(strangers[0].name, 1), 1),
		     ENETUNREACH);
}

TEST(link_local_address_needs_its_interface)
{
	assert_fails(rdma_bind_addr(open_id(RDMA_PS_TCP), address_of("fe80::1", 0)), EINVAL);
}
