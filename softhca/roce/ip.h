/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The IP and UDP headers of a RoCEv2 packet. The kernel writes them, but the ICRC covers them. */
#ifndef SOFTHCA_ROCE_IP_H
#define SOFTHCA_ROCE_IP_H

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stddef.h>

#define ROCE_PORT 4791
#define IP_UDP_MAX_SIZE (sizeof(struct ip6_hdr) + sizeof(struct udphdr))

/* The addresses are GIDs, so IPv4 is mapped. The numbers are host-endian. */
struct ip_info {
	struct in6_addr source, destination;
	uint32_t flow_label;
	uint16_t source_port;
	uint8_t traffic_class, hop_limit;
};

static inline bool ip_is_ipv4(const struct ip_info *ip_info)
{
	return IN6_IS_ADDR_V4MAPPED(&ip_info->destination) &&
	       IN6_IS_ADDR_V4MAPPED(&ip_info->source);
}

/* Linux replaces the hop limit of a RoCE path with the route's, unless it leads to a group. */
static inline bool ip_keeps_hop_limit(const struct ip_info *ip_info)
{
	return ip_is_ipv4(ip_info) ? IN_MULTICAST(ntohl(ip_info->destination.s6_addr32[3])) :
				     IN6_IS_ADDR_MULTICAST(&ip_info->destination);
}

/*
 * Writes both headers for a packet of `size` bytes, with no UDP checksum, and returns
 * their length. `id` is IPv4's identification.
 */
size_t ip_write(const struct ip_info *ip_info, size_t size, uint16_t id, void *headers);

/* Writes the 40 bytes of GRH that begin a UD receive. An IPv4 header fills the last 20. */
void ip_write_grh(const struct ip_info *ip_info, size_t size, void *grh);

/* An InfiniBand GRH has this layout too. Returns its length. */
size_t ip_write_ipv6(const struct ip_info *ip_info, size_t payload, uint8_t protocol, void *to);

#endif
