/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * This process's UDP socket on the RoCE port. A datagram here is a run of packets of one
 * size, of which the last may be shorter; the kernel cuts them apart and joins them.
 * Sending and receiving keep errno, and are no cancellation points.
 */
#ifndef SOFTHCA_WIRE_SOCKET_H
#define SOFTHCA_WIRE_SOCKET_H

#include <linux/filter.h>
#include <stdint.h>

#include "softhca/roce/ip.h"

#define DATAGRAM_MAX_SIZE (UINT16_MAX - IP_UDP_MAX_SIZE)
#define DATAGRAM_MAX_PACKETS 64
#define SOCKET_BATCH 8

struct datagram {
	uint8_t *bytes;
	uint32_t size, packet_size;
};

/* These return 0 or an errno. Close it either way. */
int socket_open(unsigned int interface, uint64_t *inode);
/* With `alone` it fails if anyone has the port, and otherwise joins them. */
int socket_bind(bool alone);
/* Of any process in our network namespace. */
bool socket_is_bound(uint64_t inode);
void socket_close(void);
/* -1 while it is closed. */
int socket_fd(void);

/* Gives all the sockets on the port a program that picks one for each datagram. */
void socket_steer(struct sock_filter *program, unsigned int length);

/* Returns 0 or an errno. */
int socket_set_membership(const struct in6_addr *group, bool member);

/* Until this is called, arrivals have no hop limit or traffic class, which saves time on each. */
void socket_want_whole_ip_info(void);

/* How many packets with that much payload its buffer is sure to hold. */
uint32_t socket_capacity(uint32_t payload);

/* False once the kernel has refused a datagram of several packets. */
bool socket_can_segment(void);

/* At most SOCKET_BATCH. What the kernel will not take is lost, and counted. */
void socket_send(const struct ip_info *ip_info, const struct datagram *datagrams,
		 unsigned int count);

/* Each datagram's `bytes` has room for UINT16_MAX. Returns how many have been filled. */
unsigned int socket_receive(struct ip_info *ip_infos, struct datagram *datagrams,
			    unsigned int count);

#endif
