/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The IP and UDP headers around a RoCEv2 packet. The kernel writes them, but the ICRC covers them.
 */
#ifndef SOFTHCA_ROCE_ENVELOPE_H
#define SOFTHCA_ROCE_ENVELOPE_H

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stddef.h>

#define ROCE_PORT 4791
#define ENVELOPE_MAX_SIZE (sizeof(struct ip6_hdr) + sizeof(struct udphdr))

/* The addresses are GIDs, so IPv4 is mapped. The rest is host-endian. */
struct envelope {
	struct in6_addr source, destination;
	uint32_t flow_label;
	uint16_t source_port;
	uint8_t traffic_class, hop_limit;
};

static inline bool envelope_is_ipv4(const struct envelope *envelope)
{
	return IN6_IS_ADDR_V4MAPPED(&envelope->destination) &&
	       IN6_IS_ADDR_V4MAPPED(&envelope->source);
}

/* Linux replaces the hop limit of a RoCE path with the route's, unless it leads to a group. */
static inline bool envelope_keeps_hop_limit(const struct envelope *envelope)
{
	return envelope_is_ipv4(envelope) ?
		       IN_MULTICAST(ntohl(envelope->destination.s6_addr32[3])) :
		       IN6_IS_ADDR_MULTICAST(&envelope->destination);
}

/*
 * Writes both headers for a packet of `size` bytes, with no UDP checksum, and returns
 * their length. `id` is IPv4's identification.
 */
size_t envelope_write(const struct envelope *envelope, size_t size, uint16_t id, void *headers);

/* What a datagram's receiver finds in the room of the GRH. IPv4 takes the last half. */
void envelope_write_grh(const struct envelope *envelope, size_t size, void *grh);

/* An InfiniBand GRH has this layout too. Returns its length. */
size_t envelope_write_ipv6(const struct envelope *envelope, size_t payload, uint8_t protocol,
			   void *to);

#endif
