// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/port/netdev.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/ip.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "softhca/base/config.h"

/* As Linux's iboe_get_mtu() counts: IPv6, UDP, the base, XRC and atomic headers, and the ICRC. */
#define ROCE_OVERHEAD (40 + 8 + 12 + 4 + 28 + 4)
#define SMALLEST_MTU 256u

#ifndef IFF_LOWER_UP
#define IFF_LOWER_UP 0x10000 /* <linux/if.h> and <net/if.h> clash */
#endif

static struct in6_addr gid_of(const void *address, size_t size)
{
	struct in6_addr gid = { .s6_addr = { [10] = 0xff, 0xff } };

	memcpy(gid.s6_addr + sizeof(gid) - size, address, size);
	return gid;
}

static int read_link(struct nl_sock *socket, struct netdev *netdev)
{
	const unsigned int running = IFF_UP | IFF_LOWER_UP;
	struct rtnl_link *link;
	struct nl_addr *mac;
	int error = rtnl_link_get_kernel(socket, 0, config_get()->netdev, &link);

	if (error)
		return error == -NLE_NODEV || error == -NLE_OBJ_NOTFOUND ? 0 : error;
	netdev->index = rtnl_link_get_ifindex(link);
	netdev->type = rtnl_link_get_arptype(link);
	netdev->mtu = rtnl_link_get_mtu(link);
	netdev->is_running = (rtnl_link_get_flags(link) & running) == running;
	mac = rtnl_link_get_addr(link);
	if (mac && nl_addr_get_len(mac) == ETH_ALEN)
		memcpy(netdev->mac, nl_addr_get_binary_addr(mac), ETH_ALEN);
	rtnl_link_put(link);
	return 0;
}

/* False unless it is an IP address. */
static bool read_gid(struct rtnl_addr *entry, struct in6_addr *gid)
{
	struct nl_addr *local = rtnl_addr_get_local(entry);
	int family = rtnl_addr_get_family(entry);

	if (!local || (family != AF_INET && family != AF_INET6))
		return false;
	*gid = gid_of(nl_addr_get_binary_addr(local), nl_addr_get_len(local));
	return true;
}

static void add_address(struct nl_object *object, void *argument)
{
	struct rtnl_addr *entry = (struct rtnl_addr *)object;
	struct netdev *netdev = argument;

	/* An address stays tentative if it turns out to be a duplicate. */
	if (rtnl_addr_get_ifindex(entry) == (int)netdev->index &&
	    !(rtnl_addr_get_flags(entry) & IFA_F_TENTATIVE) &&
	    netdev->address_count < NETDEV_ADDRESSES)
		netdev->address_count += read_gid(entry, &netdev->addresses[netdev->address_count]);
}

int netdev_read(struct netdev *netdev)
{
	struct nl_sock *socket = nl_socket_alloc();
	struct nl_cache *addresses = NULL;
	int error = socket ? nl_connect(socket, NETLINK_ROUTE) : -NLE_NOMEM;

	*netdev = (struct netdev){};
	error = error ?: read_link(socket, netdev) ?: rtnl_addr_alloc_cache(socket, &addresses);
	if (!error)
		nl_cache_foreach(addresses, add_address, netdev);
	nl_cache_free(addresses);
	nl_socket_free(socket);
	return error;
}

static void add_host_address(struct host *host, struct nl_cache *links, struct rtnl_addr *entry)
{
	struct rtnl_link *link = rtnl_link_get(links, rtnl_addr_get_ifindex(entry));
	struct host_address *address = &host->addresses[host->count];

	if (link && rtnl_link_get_flags(link) & IFF_UP && read_gid(entry, &address->gid)) {
		snprintf(address->netdev, sizeof(address->netdev), "%s", rtnl_link_get_name(link));
		address->is_ipv4 = rtnl_addr_get_family(entry) == AF_INET;
		address->is_link_local =
			!address->is_ipv4 && rtnl_addr_get_scope(entry) == RT_SCOPE_LINK;
		address->is_loopback = rtnl_link_get_flags(link) & IFF_LOOPBACK;
		host->count++;
	}
	rtnl_link_put(link);
}

struct host netdev_read_host(void)
{
	struct nl_cache *links = NULL, *addresses = NULL;
	struct nl_sock *socket = nl_socket_alloc();
	struct host host = { 0 };

	if (socket && !nl_connect(socket, NETLINK_ROUTE) &&
	    !rtnl_link_alloc_cache(socket, AF_UNSPEC, &links) &&
	    !rtnl_addr_alloc_cache(socket, &addresses))
		host.addresses = calloc(nl_cache_nitems(addresses), sizeof(*host.addresses));
	for (struct nl_object *entry = host.addresses ? nl_cache_get_first(addresses) : NULL; entry;
	     entry = nl_cache_get_next(entry))
		add_host_address(&host, links, (struct rtnl_addr *)entry);
	nl_cache_free(addresses);
	nl_cache_free(links);
	nl_socket_free(socket);
	return host;
}

uint8_t netdev_path_mtu(const struct netdev *netdev)
{
	uint8_t mtu = 0;

	while (mtu < IBV_MTU_4096 && (SMALLEST_MTU << mtu) + ROCE_OVERHEAD <= netdev->mtu)
		mtu++;
	return netdev->type == ARPHRD_ETHER ? mtu : 0;
}

int netdev_check(void)
{
	const char *name = config_get()->netdev;
	struct netdev netdev;
	int error;

	if (!name)
		return 0;
	error = netdev_read(&netdev);
	if (error)
		report("--netdev %s: cannot ask the kernel about it: %s", name, nl_geterror(error));
	else if (!netdev.index)
		report("--netdev %s: there is no such interface", name);
	else if (netdev.type == ARPHRD_LOOPBACK)
		report("--netdev %s: loopback leads to no other host, and on one host no --netdev is needed",
		       name);
	else if (netdev.type != ARPHRD_ETHER)
		report("--netdev %s: it is not an Ethernet interface", name);
	else if (!netdev_path_mtu(&netdev))
		report("--netdev %s: its MTU is %u, and RoCE needs at least %u", name, netdev.mtu,
		       SMALLEST_MTU + ROCE_OVERHEAD);
	else
		return 0;
	return ENODEV;
}

static int ask_for_route(struct nl_sock *socket, unsigned int index,
			 const struct in6_addr *destination)
{
	bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(destination);
	int size = is_ipv4 ? sizeof(struct in_addr) : sizeof(*destination);
	struct rtmsg header = { .rtm_family = is_ipv4 ? AF_INET : AF_INET6,
				.rtm_dst_len = size * 8,
				.rtm_flags = is_ipv4 ? RTM_F_LOOKUP_TABLE : 0 };
	struct nl_msg *request = nlmsg_alloc_simple(RTM_GETROUTE, 0);

	if (request && !nlmsg_append(request, &header, sizeof(header), NLMSG_ALIGNTO) &&
	    !nla_put(request, RTA_DST, size, destination->s6_addr + sizeof(*destination) - size) &&
	    !nla_put_u32(request, RTA_OIF, index))
		return nl_send_sync(socket, request);
	nlmsg_free(request);
	return -NLE_NOMEM;
}

/* The kernel's answer, for the caller to free, or NULL if it has no route. */
static struct nlmsghdr *get_route(unsigned int index, const struct in6_addr *destination)
{
	struct nl_sock *socket = nl_socket_alloc();
	unsigned char *reply = NULL;
	struct sockaddr_nl kernel;
	bool found;

	if (!socket)
		return NULL;
	nl_socket_disable_auto_ack(socket);
	nl_socket_disable_msg_peek(socket);
	found = !nl_connect(socket, NETLINK_ROUTE) && !ask_for_route(socket, index, destination) &&
		nl_recv(socket, &kernel, &reply, NULL) > 0 &&
		((struct nlmsghdr *)reply)->nlmsg_type == RTM_NEWROUTE;
	nl_socket_free(socket);
	if (found)
		return (struct nlmsghdr *)reply;
	free(reply);
	return NULL;
}

static bool read_route(struct nlmsghdr *reply, unsigned int index, struct in6_addr *source)
{
	const struct rtmsg *route = nlmsg_data(reply);
	struct nlattr *interface = nlmsg_find_attr(reply, sizeof(*route), RTA_OIF);
	struct nlattr *preferred = nlmsg_find_attr(reply, sizeof(*route), RTA_PREFSRC);

	*source = preferred ? gid_of(nla_data(preferred), nla_len(preferred)) : in6addr_any;
	if (route->rtm_type == RTN_LOCAL || route->rtm_type == RTN_MULTICAST)
		return true;
	/* Given an interface, IPv4 takes an address that is in no table for a neighbour's. */
	return route->rtm_type == RTN_UNICAST && route->rtm_table != RT_TABLE_UNSPEC && interface &&
	       nla_get_u32(interface) == index;
}

bool netdev_route(unsigned int index, const struct in6_addr *destination, struct in6_addr *source)
{
	struct nlmsghdr *reply = get_route(index, destination);
	bool found = reply && read_route(reply, index, source);

	free(reply);
	return found;
}

/* 0 unless the route has one of its own. */
static int hop_limit_metric(unsigned int index, const struct in6_addr *destination)
{
	struct nlmsghdr *reply = get_route(index, destination);
	struct nlattr *metrics =
		reply ? nlmsg_find_attr(reply, sizeof(struct rtmsg), RTA_METRICS) : NULL;
	struct nlattr *metric =
		metrics ? nla_find(nla_data(metrics), nla_len(metrics), RTAX_HOPLIMIT) : NULL;
	int hop_limit = metric ? (int)nla_get_u32(metric) : 0;

	free(reply);
	return hop_limit;
}

/* A socket tells the host's default for IPv4, and once connected the interface's for IPv6. */
static int default_hop_limit(unsigned int index, const struct in6_addr *destination)
{
	const struct sockaddr_in6 to = { .sin6_family = AF_INET6, .sin6_addr = *destination };
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), hop_limit = IPDEFTTL;
	socklen_t size = sizeof(hop_limit);

	if (fd < 0)
		return hop_limit;
	if (IN6_IS_ADDR_V4MAPPED(destination))
		getsockopt(fd, SOL_IP, IP_TTL, &hop_limit, &size);
	else if (!setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &index, sizeof(index)) &&
		 !connect(fd, (const struct sockaddr *)&to, sizeof(to)))
		getsockopt(fd, SOL_IPV6, IPV6_UNICAST_HOPS, &hop_limit, &size);
	close(fd);
	return hop_limit;
}

uint8_t netdev_hop_limit(unsigned int index, const struct in6_addr *destination)
{
	int saved_errno = errno, cancel_state, hop_limit;

	/* A post may get here, and is no cancellation point. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	hop_limit = hop_limit_metric(index, destination) ?: default_hop_limit(index, destination);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return hop_limit;
}
