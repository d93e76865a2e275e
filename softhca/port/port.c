// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/port/port.h"

#include <endian.h>
#include <netinet/in.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "softhca/base/config.h"
#include "softhca/base/profile.h"
#include "softhca/port/wired-port.h"
#include "util/util.h"

/*
 * Locally administered, and a constant so that no namespace or mount point can
 * make two processes disagree. Separate fabrics never meet, so they may share it.
 */
#define FIRST_GUID UINT64_C(0x02a7be1000000001)
#define FIRST_LID 1

/* Unwatched, the interface is read for at most one part in this many of the time. */
#define POLL_SHARE 4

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

/* A port after a change. */
struct revision {
	struct port port;
	const struct revision *older; /* never freed, since it may still be read */
};

static struct port ports[CONFIG_MAX_DEVICES];
static const struct revision *_Atomic revisions[CONFIG_MAX_DEVICES];
/* Bit n: device n. */
static _Atomic uint32_t down_ports, unplugged_devices;
static atomic_uint changes;
/* While it is set the agent refreshes the port. Otherwise any thread may, under the lock. */
static atomic_bool is_watched;
static pthread_mutex_t refresh_lock = PTHREAD_MUTEX_INITIALIZER;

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

bool port_lists(const struct port *port, const uint8_t gid[16])
{
	for (unsigned int i = 0; i < port->gid_count; i++)
		if (!memcmp(&port->gids[i], gid, sizeof(struct gid)))
			return port_has_gid(port, i);
	return false;
}

static void free_refresh_lock(void)
{
	pthread_mutex_init(&refresh_lock, NULL);
}

static void describe_wired_port(struct port *port)
{
	struct netdev netdev;

	*port = (struct port){ .guid = FIRST_GUID,
			       .max_mtu = profile_limits()->mtu,
			       .width = WIDTH_4X,
			       .speed = SPEED_EDR };
	/* Whatever is wrong is reported when the device is opened. */
	netdev_read(&netdev);
	wired_port_update(port, &netdev);
	down_ports = !port->has_link;
	pthread_atfork(NULL, NULL, free_refresh_lock);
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
	/* Pairs with the store in revise(). */
	const struct revision *revision =
		atomic_load_explicit(&revisions[device], memory_order_acquire);

	if (revision)
		return &revision->port;
	pthread_once(&once, describe_ports);
	return &ports[device];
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

static bool revise(unsigned int device, const struct port *port)
{
	struct revision *new = malloc(sizeof(*new));

	if (!new)
		return false;
	*new = (struct revision){ .port = *port, .older = revisions[device] };
	revisions[device] = new;
	changes++;
	return true;
}

void port_set_gid(unsigned int device, unsigned int index, const uint8_t gid[16])
{
	struct port port = *port_get(device);

	if (index > port.gid_count || index >= ARBEL_PORT_GIDS)
		return;
	memcpy(port.gids[index].raw, gid, sizeof(struct gid));
	if (index == port.gid_count)
		memmove(port.netdevs[port.gid_count++], port.netdevs[0], IF_NAMESIZE);
	if (!revise(device, &port))
		report("cannot change GID %u of arbel%u: %m", index, device);
}

static bool differ(const struct port *a, const struct port *b)
{
	return a->guid != b->guid || a->interface != b->interface || a->mtu != b->mtu ||
	       a->has_link != b->has_link || memcmp(a->gids, b->gids, sizeof(a->gids)) != 0;
}

bool port_refresh(void)
{
	const struct port *old = port_get(0);
	struct port port = *old;
	struct netdev netdev;

	if (netdev_read(&netdev))
		return false;
	/* The open device is bound to one interface, and a later one of that name is not it. */
	if (is_watched && netdev.index != old->interface)
		netdev = (struct netdev){};
	wired_port_update(&port, &netdev);
	/* Nor does it take a new name from a new MAC address. */
	if (is_watched)
		port.guid = old->guid;
	return !differ(&port, old) || revise(0, &port);
}

/* Under refresh_lock, while there is no object to tell. */
static void catch_up(void)
{
	const struct port *old = port_get(0), *new;

	port_refresh();
	new = port_get(0);
	if (new->has_link != old->has_link)
		port_set_down(0, !new->has_link);
	if (new->interface != old->interface)
		port_set_unplugged(0, !new->interface);
}

void port_set_watched(bool watched)
{
	/* No lock, as a forked child may not have freed it yet. */
	if (!watched) {
		is_watched = false;
		return;
	}
	pthread_mutex_lock(&refresh_lock);
	catch_up();
	is_watched = true;
	pthread_mutex_unlock(&refresh_lock);
}

void port_poll(void)
{
	static uint64_t next;
	uint64_t start = monotonic_ns();

	if (!config_get()->netdev || is_watched || pthread_mutex_trylock(&refresh_lock))
		return;
	if (!is_watched && start >= next) {
		catch_up();
		next = start + POLL_SHARE * (monotonic_ns() - start);
	}
	pthread_mutex_unlock(&refresh_lock);
}

unsigned int port_changes(void)
{
	return changes;
}
