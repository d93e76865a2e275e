// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/roce/capture.h"

#include <errno.h>
#include <net/ethernet.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "softhca/base/config.h"
#include "softhca/base/fd.h"
#include "softhca/roce/pcap.h"

#define FRAME_MAX_SIZE (ETH_HLEN + IP_UDP_MAX_SIZE + PACKET_MAX_SIZE)

bool capturing;

/* Guards the capture file. No other lock is taken under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct pcap file;
static bool has_ended;

struct saved_state {
	sigset_t signals;
	int cancel_state, saved_errno;
};

/* A signal that ends the program would tear the record, and a post is no cancellation point. */
static void enter(struct saved_state *saved)
{
	sigset_t all;

	saved->saved_errno = errno;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &saved->signals);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved->cancel_state);
	pthread_mutex_lock(&mutex);
}

static void leave(const struct saved_state *saved)
{
	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(saved->cancel_state, NULL);
	pthread_sigmask(SIG_SETMASK, &saved->signals, NULL);
	errno = saved->saved_errno;
}

int capture_open(void)
{
	int error;

	if (!config_get()->pcap)
		return 0;
	error = pcap_open(&file);
	if (error)
		return error;
	file.fd = private_fd(file.fd);
	has_ended = false;
	capturing = true;
	return 0;
}

void capture_finish(void)
{
	struct saved_state saved;

	if (!capturing)
		return;
	enter(&saved);
	/* A peer may have been killed since we last wrote. */
	if (!has_ended)
		pcap_repair(&file);
	has_ended = true;
	leave(&saved);
}

void capture_close(bool forked)
{
	if (!capturing)
		return;
	if (forked)
		pthread_mutex_init(&mutex, NULL);
	else
		capture_finish();
	close(file.fd);
	capturing = false;
}

static void add_frame(const uint8_t *frame, size_t size)
{
	struct saved_state saved;
	int error;

	enter(&saved);
	error = has_ended ? 0 : pcap_append(&file, frame, size);
	if (error) {
		report("--pcap %s: %s; this process adds no more to it", config_get()->pcap,
		       strerror(error));
		has_ended = true;
	}
	leave(&saved);
}

/* A socket does not tell the real ones, so these are local addresses made from the IP address. */
static void make_mac(const struct in6_addr *address, uint8_t mac[ETH_ALEN])
{
	mac[0] = 0x02;
	mac[1] = 0;
	memcpy(mac + 2, &address->s6_addr32[3], sizeof(address->s6_addr32[3]));
}

void capture_packet(const struct ip_info *ip_info, uint16_t id, const uint8_t *packet, size_t size)
{
	struct ether_header ethernet = {
		.ether_type = htobe16(ip_is_ipv4(ip_info) ? ETHERTYPE_IP : ETHERTYPE_IPV6)
	};
	uint8_t frame[FRAME_MAX_SIZE];
	size_t used = ETH_HLEN;

	make_mac(&ip_info->source, ethernet.ether_shost);
	make_mac(&ip_info->destination, ethernet.ether_dhost);
	memcpy(frame, &ethernet, ETH_HLEN);
	used += ip_write(ip_info, size, id, frame + used);
	size = min_u64(size, PACKET_MAX_SIZE);
	memcpy(frame + used, packet, size);
	add_frame(frame, used + size);
}

void capture_unsent(const struct ip_info *ip_info, const struct packet *packet)
{
	uint8_t bytes[PACKET_MAX_SIZE], *payload = packet_encode(packet, bytes);

	if (packet->payload_size)
		memcpy(payload, packet->payload, packet->payload_size);
	icrc_seal(ip_info, 0, bytes, packet_size(packet));
	capture_packet(ip_info, 0, bytes, packet_size(packet));
}
