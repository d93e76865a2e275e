// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/roce/icrc.h"

#include <byteswap.h>
#include <endian.h>
#include <isa-l/crc.h>
#include <pthread.h>
#include <string.h>

#include "softhca/roce/packet.h"

/* Ethernet's, reflected: bit 31 is the constant term. */
#define POLYNOMIAL 0xedb88320u
#define ONE 0x80000000u

#define LRH_SIZE 8u /* absent on Ethernet, and counted as ones */
#define BTH_VARIANT_BYTE 4
/* From IPv4's identification to the base header. */
#define ID_TO_PACKET (sizeof(struct iphdr) - offsetof(struct iphdr, id) + sizeof(struct udphdr))
/* Up to here it is quicker to copy the packet behind its headers than to make a second call. */
#define JOINED_SIZE 128u

#define BLANK(at, type, field) \
	memset((at) + offsetof(type, field), 0xff, sizeof(((type *)0)->field))

/* Entry n is x to the power -32n: it undoes the CRC's shifts over n words. */
static uint32_t rewinds[(ID_TO_PACKET + PACKET_MAX_SIZE) / sizeof(uint32_t) + 1];

/* The fields that a router may change are counted as all ones. */
static uint32_t compute(const struct ip_info *ip_info, uint16_t id, const uint8_t *packet,
			size_t size)
{
	uint8_t joined[LRH_SIZE + IP_UDP_MAX_SIZE + JOINED_SIZE], *ip = joined + LRH_SIZE;
	uint8_t *bth = ip + ip_write(ip_info, size, id, ip);
	size_t covered = size - ICRC_SIZE, copied = covered <= JOINED_SIZE ? covered : BTH_SIZE;
	uint32_t crc;

	memset(joined, 0xff, LRH_SIZE);
	if (ip_is_ipv4(ip_info)) {
		BLANK(ip, struct iphdr, tos);
		BLANK(ip, struct iphdr, ttl);
		BLANK(ip, struct iphdr, check);
	} else {
		BLANK(ip, struct ip6_hdr, ip6_flow);
		ip[0] = 0x6f; /* the version shares its word */
		BLANK(ip, struct ip6_hdr, ip6_hlim);
	}
	BLANK(bth - sizeof(struct udphdr), struct udphdr, check);
	memcpy(bth, packet, copied);
	bth[BTH_VARIANT_BYTE] = 0xff;
	crc = crc32_gzip_refl(0, joined, bth + copied - joined);
	return copied == covered ? crc : crc32_gzip_refl(crc, packet + copied, covered - copied);
}

void icrc_seal(const struct ip_info *ip_info, uint16_t id, uint8_t *packet, size_t size)
{
	uint32_t crc = htole32(compute(ip_info, id, packet, size));

	memcpy(packet + size - ICRC_SIZE, &crc, sizeof(crc));
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1, b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0))
		product ^= a & ONE ? b : 0;
	return product;
}

static void make_rewinds(void)
{
	uint32_t power = ONE;

	for (size_t words = 0; words < ARRAY_SIZE(rewinds); words++) {
		rewinds[words] = power;
		for (int bit = 0; bit < 32; bit++)
			power = power & ONE ? (power ^ POLYNOMIAL) << 1 | 1 : power << 1;
	}
}

/*
 * A CRC is linear, so the difference between the packet's and ours, wound back to the word with
 * IPv4's identification, is the change to that word that would make them agree. The other half of
 * the word is known, so the packet is good if that half needs no change.
 */
bool icrc_check(const struct ip_info *ip_info, uint16_t *id, const uint8_t *packet, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t sent, difference;

	memcpy(&sent, packet + size - ICRC_SIZE, sizeof(sent));
	difference = le32toh(sent) ^ compute(ip_info, *id, packet, size);
	if (!difference || !ip_is_ipv4(ip_info))
		return !difference;
	pthread_once(&once, make_rewinds);
	difference =
		multiply(difference, rewinds[(ID_TO_PACKET + size - ICRC_SIZE) / sizeof(uint32_t)]);
	if (difference > UINT16_MAX)
		return false;
	*id ^= bswap_16(difference);
	return true;
}
