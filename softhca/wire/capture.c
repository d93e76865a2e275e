// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/capture.h"

#include <errno.h>
#include <net/ethernet.h>
#include <string.h>
#include <unistd.h>

#include "softhca/config.h"
#include "softhca/pcap.h"
#include "softhca/shim/private.h"

#define FRAME_MAX_SIZE (ETH_HLEN + ENVELOPE_MAX_SIZE + PACKET_MAX_SIZE)

bool capturing;

static int file = -1;

int capture_open(void)
{
	int fd;

	if (!config_get()->pcap)
		return 0;
	fd = pcap_open();
	if (fd < 0)
		return -fd;
	file = private_fd(fd);
	capturing = true;
	return 0;
}

void capture_close(bool forked)
{
	if (capturing)
		close(file);
	capturing = false;
}

/* A socket does not tell the real ones, so these are local addresses made from the IP address. */
static void make_mac(const struct in6_addr *address, uint8_t mac[ETH_ALEN])
{
	mac[0] = 0x02;
	mac[1] = 0;
	memcpy(mac + 2, &address->s6_addr32[3], sizeof(address->s6_addr32[3]));
}

void capture_packet(const struct envelope *envelope, uint16_t id, const uint8_t *packet,
		    size_t size)
{
	struct ether_header ethernet = {
		.ether_type = htobe16(envelope_is_ipv4(envelope) ? ETHERTYPE_IP : ETHERTYPE_IPV6)
	};
	uint8_t frame[FRAME_MAX_SIZE];
	size_t used = ETH_HLEN;

	make_mac(&envelope->source, ethernet.ether_shost);
	make_mac(&envelope->destination, ethernet.ether_dhost);
	memcpy(frame, &ethernet, ETH_HLEN);
	used += envelope_write(envelope, size, id, frame + used);
	size = min_u64(size, PACKET_MAX_SIZE);
	memcpy(frame + used, packet, size);
	pcap_append(file, frame, used + size);
}

void capture_unsent(const struct envelope *envelope, const struct packet *packet)
{
	uint8_t bytes[PACKET_MAX_SIZE], *payload = packet_encode(packet, bytes);

	if (packet->payload_size)
		memcpy(payload, packet->payload, packet->payload_size);
	icrc_seal(envelope, 0, bytes, packet_size(packet));
	capture_packet(envelope, 0, bytes, packet_size(packet));
}
