/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Packets for the file that --pcap names. Any thread may add them, under any lock or none. */
#ifndef SOFTHCA_ROCE_CAPTURE_H
#define SOFTHCA_ROCE_CAPTURE_H

#include "softhca/roce/packet.h"

extern bool capturing __attribute__((visibility("hidden")));

static inline bool capture_is_on(void)
{
	return unlikely(capturing);
}

/* While joining the fabric. Does nothing without --pcap. Returns 0, or reports an errno. */
int capture_open(void);
/* At exit, which would otherwise end another thread in the middle of a record. */
void capture_finish(void);
void capture_close(bool forked);

/* A whole packet, with its ICRC. `id` is IPv4's identification. Only if capture_is_on(). */
void capture_packet(const struct ip_info *ip_info, uint16_t id, const uint8_t *packet, size_t size);

/* Encodes and captures a packet that never was on a wire, such as a MAD between two members. */
void capture_unsent(const struct ip_info *ip_info, const struct packet *packet);

#endif
