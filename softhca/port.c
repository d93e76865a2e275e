// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/port.h"

#include <endian.h>
#include <errno.h>
#include <netinet/in.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softhca/config.h"
#include "softhca/netdev.h"
#include "softhca/profile.h"
#include "util/util.h"

/*
 * Locally administered, and a constant so that no namespace or mount point can
 * make two processes disagree. Separate fabrics never meet, so they may share it.
 */
#define FIRST_GUID UINT64_C(0x02a7be1000000001)
#define FIRST_LID 1

/* Programs expect these two where rxe has them. */
#define LINK_LOCAL_INDEX 0
#define IPV4_INDEX 1

#define MTU_256 1
#define WIDTH_4X 2
#define SPEED_EDR 32

struct address {
	struct gid gid;
	char netdev[IF_NAMESIZE];
	bool is_ipv4, is_link_local, is_loopback;
};

/* The host's addresses, in the kernel's order: IPv4 first, then by interface. */
struct host {
	struct nl_cache *links, *addresses;
};

static const struct address loopback_ipv4 = {
	.gid.raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
	.netdev = "lo",
	.is_ipv4 = true,
	.is_loopback = true,
};

/* A port after port_set_gid(). */
struct revision {
	struct port port;
	const struct revision *older; /* never freed, since it may still be read */
};

static struct port ports[CONFIG_MAX_DEVICES];
static const struct revision *_Atomic revisions[CONFIG_MAX_DEVICES];
/* Bit n: device n. */
static _Atomic uint32_t down_ports, unplugged_devices;
static atomic_uint changes;

/* What cannot be read, as in a sandbox that denies netlink, stays NULL. */
static struct host read_host(void)
{
	struct nl_sock *socket = nl_socket_alloc();
	struct host host = { 0 };

	if (socket && !nl_connect(socket, NETLINK_ROUTE) &&
	    !rtnl_link_alloc_cache(socket, AF_UNSPEC, &host.links))
		rtnl_addr_alloc_cache(socket, &host.addresses);
	nl_socket_free(socket);
	return host;
}

static void free_host(const struct host *host)
{
	nl_cache_free(host->addresses);
	nl_cache_free(host->links);
}

/* False unless it is an IP address of an interface that is up. */
static bool decode_address(const struct host *host, struct rtnl_addr *entry,
			   struct address *address)
{
	struct rtnl_link *link = rtnl_link_get(host->links, rtnl_addr_get_ifindex(entry));
	struct nl_addr *local = rtnl_addr_get_local(entry);
	int family = rtnl_addr_get_family(entry);
	unsigned int flags, size;

	if (!link)
		return false;
	flags = rtnl_link_get_flags(link);
	*address = (struct address){
		.gid = loopback_ipv4.gid, /* for its IPv4-mapped prefix */
		.is_ipv4 = family == AF_INET,
		.is_link_local = family == AF_INET6 && rtnl_addr_get_scope(entry) == RT_SCOPE_LINK,
		.is_loopback = flags & IFF_LOOPBACK,
	};
	snprintf(address->netdev, sizeof(address->netdev), "%s", rtnl_link_get_name(link));
	rtnl_link_put(link);
	if (!(flags & IFF_UP) || !local || (family != AF_INET && family != AF_INET6))
		return false;

	size = nl_addr_get_len(local);
	memcpy(address->gid.raw + sizeof(address->gid) - size, nl_addr_get_binary_addr(local),
	       size);
	return true;
}

/* Advances `*cursor`, which starts as NULL. */
static bool next_address(const struct host *host, struct nl_object **cursor,
			 struct address *address)
{
	if (!host->addresses)
		return false;
	do {
		*cursor =
			*cursor ? nl_cache_get_next(*cursor) : nl_cache_get_first(host->addresses);
	} while (*cursor && !decode_address(host, (struct rtnl_addr *)*cursor, address));
	return *cursor;
}

/* The first IPv4 address of each interface but loopback goes to a device in turn. */
static struct address choose_ipv4(const struct host *host, unsigned int device)
{
	struct address address, choices[CONFIG_MAX_DEVICES];
	struct nl_object *cursor = NULL;
	unsigned int count = 0;

	while (count <= device && next_address(host, &cursor, &address))
		if (address.is_ipv4 && !address.is_loopback &&
		    (!count || strcmp(address.netdev, choices[count - 1].netdev) != 0))
			choices[count++] = address;
	return count ? choices[device % count] : loopback_ipv4;
}

/* The interfaces' link-local addresses are the first device's, so that every GID 0 differs. */
static bool may_have(const struct port *port, const struct address *address)
{
	return !address->is_link_local || port == &ports[0];
}

/* On Ethernet, that of the interface which has `ipv4`. Failing that, one made from the GUID. */
static struct address choose_link_local(const struct port *port, const struct host *host,
					const struct address *ipv4)
{
	uint64_t halves[] = { htobe64(UINT64_C(0xfe80) << 48), htobe64(port->guid) };
	struct nl_object *cursor = NULL;
	struct address address;

	while (config_get()->link == LINK_ROCE && next_address(host, &cursor, &address))
		if (address.is_link_local && may_have(port, &address) &&
		    strcmp(address.netdev, ipv4->netdev) == 0)
			return address;

	address = *ipv4;
	memcpy(address.gid.raw, halves, sizeof(halves));
	return address;
}

static void add_gid(struct port *port, const struct address *address)
{
	if (port->gid_count == ARBEL_PORT_GIDS)
		return;
	for (unsigned int i = 0; i < port->gid_count; i++)
		if (memcmp(&port->gids[i], &address->gid, sizeof(address->gid)) == 0)
			return;
	port->gids[port->gid_count] = address->gid;
	memcpy(port->netdevs[port->gid_count++], address->netdev, IF_NAMESIZE);
}

/* Returns whether the host has any address of that kind. */
static bool add_addresses(struct port *port, const struct host *host, bool loopback)
{
	struct nl_object *cursor = NULL;
	struct address address;
	bool found = false;

	while (next_address(host, &cursor, &address)) {
		if (address.is_loopback == loopback) {
			if (may_have(port, &address))
				add_gid(port, &address);
			found = true;
		}
	}
	return found;
}

static void fill_gid_table(struct port *port, const struct host *host)
{
	struct address ipv4 = choose_ipv4(host, port - ports);
	struct address link_local = choose_link_local(port, host, &ipv4);

	/* Programs expect these two first, where rxe has them. */
	add_gid(port, &link_local);
	add_gid(port, &ipv4);
	if (!add_addresses(port, host, false))
		add_addresses(port, host, true);
}

bool port_has_gid(const struct port *port, unsigned int index)
{
	return index < port->gid_count &&
	       memcmp(&port->gids[index], &in6addr_any, sizeof(struct gid)) != 0;
}

static bool port_lists(const struct port *port, const void *gid)
{
	for (unsigned int i = 0; i < port->gid_count; i++)
		if (port_has_gid(port, i) && !memcmp(&port->gids[i], gid, sizeof(struct gid)))
			return true;
	return false;
}

static bool may_stand_at(const struct in6_addr *address, unsigned int index)
{
	if (index == LINK_LOCAL_INDEX)
		return IN6_IS_ADDR_LINKLOCAL(address);
	return index != IPV4_INDEX || IN6_IS_ADDR_V4MAPPED(address);
}

static void place_address(struct port *port, const struct in6_addr *address)
{
	for (unsigned int i = 0; i < ARBEL_PORT_GIDS && !port_lists(port, address); i++) {
		if (port_has_gid(port, i) || !may_stand_at(address, i))
			continue;
		memcpy(&port->gids[i], address, sizeof(*address));
		port->gid_count = max_u64(port->gid_count, i + 1);
	}
}

/* The modified EUI-64, which rxe uses too. */
static uint64_t guid_of_mac(const uint8_t mac[ETH_ALEN])
{
	const uint8_t bytes[] = { mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] };
	uint64_t guid;

	memcpy(&guid, bytes, sizeof(guid));
	return be64toh(guid);
}

static void describe_wired_port(struct port *port)
{
	struct netdev netdev;

	/* Whatever is wrong is reported when the device is opened. */
	netdev_read(&netdev);
	*port = (struct port){
		.guid = guid_of_mac(netdev.mac),
		.interface = netdev.index,
		.mtu = netdev_path_mtu(&netdev) ?: MTU_256,
		.max_mtu = profile_limits()->mtu,
		.width = WIDTH_4X,
		.speed = SPEED_EDR,
	};
	for (unsigned int i = 0; i < ARBEL_PORT_GIDS; i++)
		snprintf(port->netdevs[i], IF_NAMESIZE, "%s", config_get()->netdev);
	for (unsigned int i = 0; i < netdev.address_count; i++)
		place_address(port, &netdev.addresses[i]);
	down_ports = !netdev.is_running || !netdev_path_mtu(&netdev);
}

static void describe_ports(void)
{
	struct host host;

	if (config_get()->netdev) {
		describe_wired_port(&ports[0]);
		return;
	}
	host = read_host();
	for (unsigned int device = 0; device < config_get()->devices; device++) {
		ports[device] = (struct port){
			.guid = FIRST_GUID + device,
			.lid = FIRST_LID + device,
			.mtu = profile_limits()->mtu,
			.max_mtu = profile_limits()->mtu,
			.width = WIDTH_4X,
			.speed = SPEED_EDR,
		};
		fill_gid_table(&ports[device], &host);
	}
	free_host(&host);
}

const struct port *port_get(unsigned int device)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	/* Pairs with the store in port_set_gid(). */
	const struct revision *revision =
		atomic_load_explicit(&revisions[device], memory_order_acquire);

	if (revision)
		return &revision->port;
	pthread_once(&once, describe_ports);
	return &ports[device];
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

int port_find_route(const uint8_t destination[16], uint8_t source[16])
{
	const struct port *port = port_get(0);
	struct in6_addr to, from;

	memcpy(&to, destination, sizeof(to));
	if (!port->interface || !netdev_route(port->interface, &to, &from))
		return ENETUNREACH;
	/* The kernel may prefer another interface's address, which is no GID. */
	for (unsigned int i = 0; !port_lists(port, &from) && i < port->gid_count; i++) {
		struct in6_addr candidate;

		memcpy(&candidate, &port->gids[i], sizeof(candidate));
		if (are_of_one_kind(&candidate, &to))
			from = candidate;
	}
	if (!port_lists(port, &from))
		return ENETUNREACH;
	memcpy(source, &from, sizeof(from));
	return 0;
}

static bool was_given(const uint8_t gid[16])
{
	for (unsigned int device = 0; device < config_get()->devices; device++) {
		const struct port *port = port_get(device);

		for (unsigned int i = 0; i < port->gid_count; i++)
			if (!memcmp(port->gids[i].raw, gid, sizeof(struct gid)) &&
			    memcmp(ports[device].gids[i].raw, gid, sizeof(struct gid)) != 0)
				return true;
	}
	return false;
}

bool port_host_has(const uint8_t gid[16])
{
	struct host host = read_host();
	struct nl_object *cursor = NULL;
	struct address address;
	bool found = was_given(gid);

	while (!found && next_address(&host, &cursor, &address))
		found = !memcmp(address.gid.raw, gid, sizeof(address.gid));
	free_host(&host);
	return found;
}

bool port_is_down(unsigned int device)
{
	port_get(device);
	return down_ports & BIT(device);
}

bool port_is_unplugged(unsigned int device)
{
	return unplugged_devices & BIT(device);
}

static void set_flag(_Atomic uint32_t *flags, unsigned int device, bool value)
{
	*flags = value ? *flags | BIT(device) : *flags & ~BIT(device);
	changes++;
}

void port_set_down(unsigned int device, bool down)
{
	set_flag(&down_ports, device, down);
}

void port_set_unplugged(unsigned int device, bool unplugged)
{
	set_flag(&unplugged_devices, device, unplugged);
}

void port_set_gid(unsigned int device, unsigned int index, const uint8_t gid[16])
{
	const struct port *old = port_get(device);
	struct revision *new;

	if (index > old->gid_count || index >= ARBEL_PORT_GIDS)
		return;
	new = malloc(sizeof(*new));
	if (!new) {
		report("cannot change GID %u of arbel%u: %m", index, device);
		return;
	}
	*new = (struct revision){ .port = *old, .older = revisions[device] };
	memcpy(new->port.gids[index].raw, gid, sizeof(struct gid));
	if (index == old->gid_count)
		memcpy(new->port.netdevs[new->port.gid_count++], old->netdevs[0], IF_NAMESIZE);
	revisions[device] = new;
	changes++;
}

unsigned int port_changes(void)
{
	return changes;
}
