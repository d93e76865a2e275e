// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/roce/envelope.h"

#include <endian.h>
#include <string.h>

#include "util/util.h"

static uint16_t ip_checksum(const struct iphdr *header)
{
	uint16_t words[sizeof(*header) / sizeof(uint16_t)];
	uint32_t sum = 0;

	memcpy(words, header, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

static size_t write_ipv4(const struct envelope *envelope, size_t payload, uint16_t id, void *to)
{
	struct iphdr header = { .version = IPVERSION,
				.ihl = sizeof(header) / 4,
				.tos = envelope->traffic_class,
				.tot_len = htobe16(sizeof(header) + payload),
				.id = htobe16(id),
				.frag_off = htobe16(IP_DF),
				.ttl = envelope->hop_limit,
				.protocol = IPPROTO_UDP,
				.saddr = envelope->source.s6_addr32[3],
				.daddr = envelope->destination.s6_addr32[3] };

	header.check = ip_checksum(&header);
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

size_t envelope_write_ipv6(const struct envelope *envelope, size_t payload, uint8_t protocol,
			   void *to)
{
	struct ip6_hdr header = { .ip6_src = envelope->source, .ip6_dst = envelope->destination };

	header.ip6_flow = htobe32(6u << 28 | envelope->traffic_class << 20 | envelope->flow_label);
	header.ip6_plen = htobe16(payload);
	header.ip6_nxt = protocol;
	header.ip6_hlim = envelope->hop_limit;
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

size_t envelope_write(const struct envelope *envelope, size_t size, uint16_t id, void *headers)
{
	const struct udphdr udp = { .source = htobe16(envelope->source_port),
				    .dest = htobe16(ROCE_PORT),
				    .len = htobe16(sizeof(udp) + size) };
	size_t used =
		envelope_is_ipv4(envelope) ?
			write_ipv4(envelope, sizeof(udp) + size, id, headers) :
			envelope_write_ipv6(envelope, sizeof(udp) + size, IPPROTO_UDP, headers);

	memcpy((char *)headers + used, &udp, sizeof(udp));
	return used + sizeof(udp);
}

void envelope_write_grh(const struct envelope *envelope, size_t size, void *grh)
{
	const size_t unused = sizeof(struct ip6_hdr) - sizeof(struct iphdr);

	size += sizeof(struct udphdr);
	if (envelope_is_ipv4(envelope)) {
		memset(grh, 0, unused);
		write_ipv4(envelope, size, 0, (char *)grh + unused);
	} else {
		envelope_write_ipv6(envelope, size, IPPROTO_UDP, grh);
	}
}
