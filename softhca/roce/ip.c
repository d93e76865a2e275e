// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/roce/ip.h"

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

static size_t write_ipv4(const struct ip_info *ip_info, size_t payload, uint16_t id, void *to)
{
	struct iphdr header = { .version = IPVERSION,
				.ihl = sizeof(header) / 4,
				.tos = ip_info->traffic_class,
				.tot_len = htobe16(sizeof(header) + payload),
				.id = htobe16(id),
				.frag_off = htobe16(IP_DF),
				.ttl = ip_info->hop_limit,
				.protocol = IPPROTO_UDP,
				.saddr = ip_info->source.s6_addr32[3],
				.daddr = ip_info->destination.s6_addr32[3] };

	header.check = ip_checksum(&header);
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

size_t ip_write_ipv6(const struct ip_info *ip_info, size_t payload, uint8_t protocol, void *to)
{
	struct ip6_hdr header = { .ip6_src = ip_info->source, .ip6_dst = ip_info->destination };

	header.ip6_flow = htobe32(6u << 28 | ip_info->traffic_class << 20 | ip_info->flow_label);
	header.ip6_plen = htobe16(payload);
	header.ip6_nxt = protocol;
	header.ip6_hlim = ip_info->hop_limit;
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

size_t ip_write(const struct ip_info *ip_info, size_t size, uint16_t id, void *headers)
{
	const struct udphdr udp = { .source = htobe16(ip_info->source_port),
				    .dest = htobe16(ROCE_PORT),
				    .len = htobe16(sizeof(udp) + size) };
	size_t used = ip_is_ipv4(ip_info) ?
			      write_ipv4(ip_info, sizeof(udp) + size, id, headers) :
			      ip_write_ipv6(ip_info, sizeof(udp) + size, IPPROTO_UDP, headers);

	memcpy((char *)headers + used, &udp, sizeof(udp));
	return used + sizeof(udp);
}

void ip_write_grh(const struct ip_info *ip_info, size_t size, void *grh)
{
	const size_t unused = sizeof(struct ip6_hdr) - sizeof(struct iphdr);

	size += sizeof(struct udphdr);
	if (ip_is_ipv4(ip_info)) {
		memset(grh, 0, unused);
		write_ipv4(ip_info, size, 0, (char *)grh + unused);
	} else {
		ip_write_ipv6(ip_info, size, IPPROTO_UDP, grh);
	}
}
