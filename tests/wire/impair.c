// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * impair [--loss P] [--duplicate P] [--reorder P] [--corrupt P] [--seed N] HOSTS
 *
 * A switch that mistreats P percent of the RoCEv2 packets in each way, and nothing else. It makes
 * tap1 and up, and goes into the background. A tap has no offloads, so the kernel hands it single
 * packets. The last byte of an Ethernet address is the number of its host.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_tun.h>

#include "util/util.h"

#define MAX_HOSTS 9
#define MAX_FRAME 9216
#define ROCE_PORT 4791
#define MOST_OVERTAKERS 4
#define LONGEST_HOLD_MS 1

enum harm {
	LOSS,
	DUPLICATE,
	REORDER,
	CORRUPT,
	HARMS,
};

struct frame {
	size_t size;
	uint8_t bytes[MAX_FRAME];
};

/* Each has its own dice, so that what befalls its nth packet depends on the seed alone. */
struct source {
	unsigned short dice[3];
	struct frame held;
	unsigned int overtakers; /* still to pass `held`; 0 if nothing is held */
};

static double percent[HARMS];
static struct pollfd taps[MAX_HOSTS];
static struct source sources[MAX_HOSTS];
static unsigned int host_count;

/* The offset of the UDP header, or 0 if the frame is not RoCEv2. */
static size_t find_udp(const struct frame *frame)
{
	const uint8_t *ip = frame->bytes + ETHER_HDR_LEN;
	unsigned int type = ip[-2] << 8 | ip[-1];
	struct udphdr udp;
	size_t offset;

	if (type == ETHERTYPE_IP && ip[offsetof(struct iphdr, protocol)] == IPPROTO_UDP)
		offset = ETHER_HDR_LEN + sizeof(struct iphdr);
	else if (type == ETHERTYPE_IPV6 && ip[offsetof(struct ip6_hdr, ip6_nxt)] == IPPROTO_UDP)
		offset = ETHER_HDR_LEN + sizeof(struct ip6_hdr);
	else
		return 0;
	memcpy(&udp, frame->bytes + offset, sizeof(udp));
	return frame->size > offset + sizeof(udp) && ntohs(udp.dest) == ROCE_PORT ? offset : 0;
}

static void forward(unsigned int from, const struct frame *frame)
{
	bool is_for_all = frame->bytes[0] & 1;

	for (unsigned int to = 0; to < host_count; to++)
		if (to != from && (is_for_all || frame->bytes[ETH_ALEN - 1] == to + 1) &&
		    write(taps[to].fd, frame->bytes, frame->size) < 0 && errno != EIO)
			err(EXIT_FAILURE, "tap%u", to + 1); /* EIO: its link is down */
}

static bool befalls(struct source *source, enum harm harm)
{
	return erand48(source->dice) * 100 < percent[harm];
}

/* With no UDP checksum, it is left to the ICRC to notice. */
static void flip_a_bit(struct source *source, struct frame *frame, size_t udp)
{
	size_t payload = udp + sizeof(struct udphdr);
	size_t bit = nrand48(source->dice) % ((frame->size - payload) * 8);

	frame->bytes[payload + bit / 8] ^= 1 << bit % 8;
	memset(frame->bytes + udp + offsetof(struct udphdr, check), 0, sizeof(uint16_t));
}

static void mistreat(unsigned int from, struct frame *frame, size_t udp)
{
	struct source *source = &sources[from];
	bool is_late = befalls(source, REORDER);
	unsigned int overtakers = 1 + nrand48(source->dice) % MOST_OVERTAKERS;

	if (befalls(source, LOSS))
		return;
	if (befalls(source, DUPLICATE))
		forward(from, frame);
	if (befalls(source, CORRUPT))
		flip_a_bit(source, frame, udp);
	if (is_late && !source->overtakers) {
		source->held = *frame;
		source->overtakers = overtakers;
		return;
	}
	forward(from, frame);
	if (source->overtakers && !--source->overtakers)
		forward(from, &source->held);
}

static void take_frame(unsigned int from)
{
	static struct frame frame;
	ssize_t size = read(taps[from].fd, frame.bytes, sizeof(frame.bytes));
	size_t udp;

	if (size < 0)
		err(EXIT_FAILURE, "tap%u", from + 1);
	frame.size = size;
	udp = find_udp(&frame);
	if (udp)
		mistreat(from, &frame, udp);
	else
		forward(from, &frame);
}

static void serve(void)
{
	bool holds = false, is_quiet;

	for (unsigned int from = 0; from < host_count; from++)
		holds |= sources[from].overtakers > 0;
	is_quiet = !poll(taps, host_count, holds ? LONGEST_HOLD_MS : -1);
	for (unsigned int from = 0; from < host_count; from++) {
		if (taps[from].revents) {
			take_frame(from);
		} else if (is_quiet && sources[from].overtakers) {
			sources[from].overtakers = 0;
			forward(from, &sources[from].held);
		}
	}
}

static int make_tap(unsigned int host)
{
	struct ifreq request = { .ifr_flags = IFF_TAP | IFF_NO_PI };
	int fd = open("/dev/net/tun", O_RDWR);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "tap%u", host);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request))
		err(EXIT_FAILURE, "cannot make %s", request.ifr_name);
	return fd;
}

static double parse_number(const char *text, double least, double most)
{
	char *end;
	double number = strtod(text, &end);

	if (end == text || *end || !(number >= least && number <= most))
		errx(EXIT_FAILURE, "'%s' is not a number from %g to %g", text, least, most);
	return number;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "loss", required_argument, NULL, LOSS },
		{ "duplicate", required_argument, NULL, DUPLICATE },
		{ "reorder", required_argument, NULL, REORDER },
		{ "corrupt", required_argument, NULL, CORRUPT },
		{ "seed", required_argument, NULL, 's' },
		{ 0 },
	};
	unsigned short seed = 1;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		if (option == 's')
			seed = (unsigned short)parse_number(optarg, 0, UINT16_MAX);
		else if (option < HARMS)
			percent[option] = parse_number(optarg, 0, 100);
		else
			return EXIT_FAILURE;
	}
	if (optind != argc - 1)
		errx(EXIT_FAILURE, "the number of hosts must follow the options");
	host_count = (unsigned int)parse_number(argv[optind], 1, MAX_HOSTS);

	for (unsigned int i = 0; i < host_count; i++) {
		taps[i] = (struct pollfd){ .fd = make_tap(i + 1), .events = POLLIN };
		sources[i].dice[1] = seed;
		sources[i].dice[2] = i;
	}
	if (daemon(true, true))
		err(EXIT_FAILURE, "cannot go into the background");
	for (;;)
		serve();
}
