// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/wire/socket.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "softhca/base/fd.h"
#include "softhca/port/counters.h"

/* The kernel grants no more than net.core.rmem_max and wmem_max. */
#define BUFFER_SIZE (8 << 20)
/* What it charges for a packet besides the allocation that holds the bytes: its sk_buff. */
#define PACKET_OVERHEAD 256
/* For room in the interface's queue. A neighbour that never answers can keep it full. */
#define ROOM_TIMEOUT (2 * NSEC_PER_MSEC)

union control {
	struct cmsghdr first;
	char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo)) + 3 * CMSG_SPACE(sizeof(int))];
};

static int fd = -1;
static unsigned int ifindex;
static uint32_t buffer_size; /* for receiving, as granted */
static atomic_bool cannot_segment;

static int set_option(int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value)) ? errno : 0;
}

static int set_options(void)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{ SOL_SOCKET, SO_RCVBUF, BUFFER_SIZE },
		{ SOL_SOCKET, SO_SNDBUF, BUFFER_SIZE },
		{ SOL_IPV6, IPV6_V6ONLY, false },
		/* With this, and no connect(), IPv4's identification is the packet's place in its
		   datagram. */
		{ SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO },
		{ SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO },
		{ SOL_IPV6, IPV6_RECVPKTINFO, true },
		/* The fabric's own members get a multicast through memory. */
		{ SOL_IP, IP_MULTICAST_LOOP, false },
		{ SOL_IPV6, IPV6_MULTICAST_LOOP, false },
		{ SOL_IP, IP_MULTICAST_ALL, false },
		{ SOL_IPV6, IPV6_MULTICAST_ALL, false },
		{ SOL_UDP, UDP_NO_CHECK6_RX, true },
		{ SOL_UDP, UDP_GRO, true },
	};
	int error = set_option(SOL_SOCKET, SO_BINDTOIFINDEX, (int)ifindex);

	for (size_t i = 0; i < ARRAY_SIZE(options) && !error; i++)
		error = set_option(options[i].level, options[i].name, options[i].value);
	return error;
}

static int take_port(void)
{
	const struct sockaddr_in6 any = { .sin6_family = AF_INET6,
					  .sin6_port = htobe16(ROCE_PORT) };

	return bind(fd, (const struct sockaddr *)&any, sizeof(any)) ? errno : 0;
}

static int share_port(void)
{
	return set_option(SOL_SOCKET, SO_REUSEPORT, true);
}

int socket_open(unsigned int interface, uint64_t *inode)
{
	struct stat status;

	fd = private_fd(socket(AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
	if (fd < 0 || fstat(fd, &status))
		return errno;
	*inode = status.st_ino;
	ifindex = interface;
	return set_options() ?:
		       getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer_size,
				  &(socklen_t){ sizeof(int) }) ?
		       errno :
		       0;
}

int socket_bind(bool alone)
{
	return alone ? take_port() ?: share_port() : share_port() ?: take_port();
}

/* The kernel lists a UDP socket only while it is bound, with its inode in the tenth column. */
bool socket_is_bound(uint64_t inode)
{
	FILE *table = fopen("/proc/thread-self/net/udp6", "re");
	char line[256], word[24], wanted[24];
	bool found = false;

	if (!table)
		return false;
	snprintf(wanted, sizeof(wanted), "%" PRIu64, inode);
	while (!found && fgets(line, sizeof(line), table))
		found = sscanf(line, "%*s %*s %*s %*s %*s %*s %*s %*s %*s %23s", word) == 1 &&
			strcmp(word, wanted) == 0;
	fclose(table);
	return found;
}

void socket_close(void)
{
	if (fd >= 0)
		close(fd);
	fd = -1;
}

int socket_fd(void)
{
	return fd;
}

/* It only saves relaying, so a refusal does no harm. */
void socket_steer(struct sock_filter *program, unsigned int length)
{
	struct sock_fprog filter = {};

	filter.len = length;
	filter.filter = program;
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter, sizeof(filter));
}

int socket_set_membership(const struct in6_addr *group, bool member)
{
	const struct ip_mreqn ipv4 = { .imr_multiaddr.s_addr = group->s6_addr32[3],
				       .imr_ifindex = (int)ifindex };
	const struct ipv6_mreq ipv6 = { *group, ifindex };
	int result = IN6_IS_ADDR_V4MAPPED(group) ?
			     setsockopt(fd, SOL_IP, member ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP,
					&ipv4, sizeof(ipv4)) :
			     setsockopt(fd, SOL_IPV6, member ? IPV6_JOIN_GROUP : IPV6_LEAVE_GROUP,
					&ipv6, sizeof(ipv6));

	return result ? errno : 0;
}

void socket_want_whole_ip_info(void)
{
	set_option(SOL_IP, IP_RECVTTL, true);
	set_option(SOL_IP, IP_RECVTOS, true);
	set_option(SOL_IPV6, IPV6_RECVHOPLIMIT, true);
	set_option(SOL_IPV6, IPV6_RECVTCLASS, true);
}

/* The kernel charges for a packet's whole allocation, which its headers push to twice the MTU. */
uint32_t socket_capacity(uint32_t payload)
{
	return buffer_size / (2 * payload + PACKET_OVERHEAD);
}

bool socket_can_segment(void)
{
	return !atomic_load_explicit(&cannot_segment, memory_order_relaxed);
}

static void add_control(struct msghdr *header, int level, int type, const void *value, size_t size)
{
	struct cmsghdr *entry = (void *)((char *)header->msg_control + header->msg_controllen);

	*entry = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
				   .cmsg_level = level,
				   .cmsg_type = type };
	memcpy(CMSG_DATA(entry), value, size);
	header->msg_controllen += CMSG_SPACE(size);
}

static void describe(struct msghdr *header, const struct ip_info *ip_info,
		     const struct datagram *datagram)
{
	const struct in6_pktinfo source = { .ipi6_addr = ip_info->source };
	int hop_limit = ip_info->hop_limit, traffic_class = ip_info->traffic_class;
	bool is_ipv4 = ip_is_ipv4(ip_info);
	int level = is_ipv4 ? SOL_IP : SOL_IPV6;
	uint16_t segment = datagram->packet_size;

	add_control(header, SOL_IPV6, IPV6_PKTINFO, &source, sizeof(source));
	if (hop_limit && ip_keeps_hop_limit(ip_info))
		add_control(header, level, is_ipv4 ? IP_TTL : IPV6_HOPLIMIT, &hop_limit,
			    sizeof(int));
	if (traffic_class)
		add_control(header, level, is_ipv4 ? IP_TOS : IPV6_TCLASS, &traffic_class,
			    sizeof(int));
	if (datagram->size > segment)
		add_control(header, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment));
}

static bool wait_for_room(void)
{
	struct timespec timeout = { .tv_nsec = ROOM_TIMEOUT };
	struct pollfd question = { .fd = fd, .events = POLLOUT };

	return syscall(SYS_ppoll, &question, 1, &timeout, NULL, 0) > 0;
}

/* The calls for one message are the quicker. */
static long send_some(struct mmsghdr *messages, unsigned int count)
{
	if (count > 1)
		return syscall(SYS_sendmmsg, fd, messages, count, 0);
	return syscall(SYS_sendmsg, fd, &messages->msg_hdr, 0) < 0 ? -1 : 1;
}

static long receive_some(struct mmsghdr *messages, unsigned int count)
{
	long size;

	if (count > 1)
		return syscall(SYS_recvmmsg, fd, messages, count, 0, NULL);
	size = syscall(SYS_recvmsg, fd, &messages->msg_hdr, 0);
	messages->msg_len = size;
	return size < 0 ? -1 : 1;
}

static void send_all(struct mmsghdr *messages, unsigned int count)
{
	while (count) {
		long sent = send_some(messages, count);

		if (sent < 0 && errno == EAGAIN && wait_for_room())
			continue;
		if (sent < 0) {
			/* Before Linux 6.11, on an interface that computes no checksums. */
			if (errno == EIO)
				cannot_segment = true;
			counters_error(0, PORT_XMIT_DISCARDS);
			return;
		}
		messages += sent;
		count -= sent;
	}
}

void socket_send(const struct ip_info *ip_info, const struct datagram *datagrams,
		 unsigned int count)
{
	struct sockaddr_in6 to = { .sin6_family = AF_INET6,
				   .sin6_port = htobe16(ROCE_PORT),
				   .sin6_addr = ip_info->destination };
	struct mmsghdr messages[SOCKET_BATCH];
	union control controls[SOCKET_BATCH];
	struct iovec bodies[SOCKET_BATCH];
	int saved_errno = errno;

	for (unsigned int i = 0; i < count; i++) {
		bodies[i] = (struct iovec){ datagrams[i].bytes, datagrams[i].size };
		controls[i] = (union control){ .bytes = {} };
		messages[i].msg_hdr = (struct msghdr){ .msg_name = &to,
						       .msg_namelen = sizeof(to),
						       .msg_iov = &bodies[i],
						       .msg_iovlen = 1,
						       .msg_control = &controls[i] };
		describe(&messages[i].msg_hdr, ip_info, &datagrams[i]);
	}
	send_all(messages, count);
	errno = saved_errno;
}

static void read_control(const struct cmsghdr *entry, struct ip_info *ip_info,
			 struct datagram *datagram)
{
	const void *data = CMSG_DATA(entry);
	int level = entry->cmsg_level, type = entry->cmsg_type;

	if (level == SOL_IPV6 && type == IPV6_PKTINFO)
		ip_info->destination = ((const struct in6_pktinfo *)data)->ipi6_addr;
	else if (level == SOL_UDP && type == UDP_GRO)
		datagram->packet_size = *(const int *)data;
	else if (type == (level == SOL_IP ? IP_TTL : IPV6_HOPLIMIT))
		ip_info->hop_limit = *(const int *)data;
	else if (level == SOL_IP && type == IP_TOS)
		ip_info->traffic_class = *(const uint8_t *)data;
	else if (level == SOL_IPV6 && type == IPV6_TCLASS)
		ip_info->traffic_class = *(const int *)data;
}

unsigned int socket_receive(struct ip_info *ip_infos, struct datagram *datagrams,
			    unsigned int count)
{
	struct sockaddr_in6 senders[SOCKET_BATCH];
	struct mmsghdr messages[SOCKET_BATCH];
	union control controls[SOCKET_BATCH];
	struct iovec bodies[SOCKET_BATCH];
	int saved_errno = errno;
	long received;

	for (unsigned int i = 0; i < count; i++) {
		bodies[i] = (struct iovec){ datagrams[i].bytes, UINT16_MAX };
		messages[i].msg_hdr = (struct msghdr){ .msg_name = &senders[i],
						       .msg_namelen = sizeof(senders[i]),
						       .msg_iov = &bodies[i],
						       .msg_iovlen = 1,
						       .msg_control = &controls[i],
						       .msg_controllen = sizeof(controls[i]) };
	}
	received = receive_some(messages, count);
	errno = saved_errno;
	for (long i = 0; i < received && i < count; i++) {
		struct msghdr *header = &messages[i].msg_hdr;

		ip_infos[i] = (struct ip_info){ .source = senders[i].sin6_addr,
						.source_port = be16toh(senders[i].sin6_port) };
		datagrams[i].size = datagrams[i].packet_size = messages[i].msg_len;
		for (struct cmsghdr *entry = CMSG_FIRSTHDR(header); entry;
		     entry = CMSG_NXTHDR(header, entry))
			read_control(entry, &ip_infos[i], &datagrams[i]);
	}
	return received < 0 ? 0 : received;
}
