// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/port/wired-port.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "softhca/base/config.h"
#include "util/util.h"

/* Programs expect these two where rxe has them, so no other kind of address stands there. */
#define LINK_LOCAL_INDEX 0
#define IPV4_INDEX 1

#define MTU_256 1

static bool may_stand_at(const struct in6_addr *address, unsigned int index)
{
	if (index == LINK_LOCAL_INDEX)
		return IN6_IS_ADDR_LINKLOCAL(address);
	return index != IPV4_INDEX || IN6_IS_ADDR_V4MAPPED(address);
}

static void place_address(struct port *port, const struct in6_addr *address)
{
	if (port_lists(port, address->s6_addr))
		return;
	for (unsigned int i = 0; i < ARBEL_PORT_GIDS; i++) {
		if (!port_has_gid(port, i) && may_stand_at(address, i)) {
			memcpy(&port->gids[i], address, sizeof(*address));
			port->gid_count = max_u64(port->gid_count, i + 1);
			return;
		}
	}
}

static bool netdev_has(const struct netdev *netdev, const struct gid *gid)
{
	for (unsigned int i = 0; i < netdev->address_count; i++)
		if (!memcmp(&netdev->addresses[i], gid, sizeof(*gid)))
			return true;
	return false;
}

/* The modified EUI-64, which rxe uses too. */
static uint64_t guid_of_mac(const uint8_t mac[ETH_ALEN])
{
	const uint8_t bytes[] = { mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] };
	uint64_t guid;

	memcpy(&guid, bytes, sizeof(guid));
	return be64toh(guid);
}

void wired_port_update(struct port *port, const struct netdev *netdev)
{
	if (netdev->index)
		port->guid = guid_of_mac(netdev->mac);
	port->interface = netdev->index;
	port->mtu = netdev_path_mtu(netdev) ?: MTU_256;
	port->has_link = netdev->is_running && netdev_path_mtu(netdev);
	for (unsigned int i = 0; i < ARBEL_PORT_GIDS; i++) {
		snprintf(port->netdevs[i], IF_NAMESIZE, "%s", config_get()->netdev);
		if (!netdev_has(netdev, &port->gids[i]))
			port->gids[i] = (struct gid){};
	}
	for (unsigned int i = 0; i < netdev->address_count; i++)
		place_address(port, &netdev->addresses[i]);
}

unsigned int port_interface(void)
{
	return port_get(0)->interface;
}

static bool are_of_one_kind(const struct in6_addr *a, const struct in6_addr *b)
{
	return IN6_IS_ADDR_V4MAPPED(a) == IN6_IS_ADDR_V4MAPPED(b) &&
	       IN6_IS_ADDR_LINKLOCAL(a) == IN6_IS_ADDR_LINKLOCAL(b);
}

/* To the kernel this means the host itself, but it is nobody's GID. */
static bool is_unspecified(const struct in6_addr *address)
{
	return IN6_IS_ADDR_UNSPECIFIED(address) ||
	       (IN6_IS_ADDR_V4MAPPED(address) && !address->s6_addr32[3]);
}

int port_find_route(const uint8_t destination[16], uint8_t source[16])
{
	const struct port *port = port_get(0);
	struct in6_addr to, from;

	memcpy(&to, destination, sizeof(to));
	if (!port->interface || is_unspecified(&to) || !netdev_route(port->interface, &to, &from))
		return ENETUNREACH;
	/* The kernel may prefer another interface's address, which is no GID. */
	for (unsigned int i = 0; i < port->gid_count && !port_lists(port, from.s6_addr); i++) {
		struct in6_addr candidate;

		memcpy(&candidate, &port->gids[i], sizeof(candidate));
		if (are_of_one_kind(&candidate, &to))
			from = candidate;
	}
	if (!port_lists(port, from.s6_addr))
		return ENETUNREACH;
	memcpy(source, &from, sizeof(from));
	return 0;
}
