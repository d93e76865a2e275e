/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Checks what has arrived, and finds whom it is for. Under the device lock. */
#ifndef SOFTHCA_WIRE_DEMUX_H
#define SOFTHCA_WIRE_DEMUX_H

#include "softhca/roce/packet.h"
#include "softhca/wire/socket.h"

/*
 * The filter that picked our socket was no older than `epoch`. After either of these,
 * the caller must call receiver_flush_ack().
 */
void demux_datagram(const struct ip_info *ip_info, const struct datagram *datagram, uint32_t epoch);

/* For a packet that has been checked. Returns the member that it was relayed to, or 0. */
uint32_t demux_packet(const struct ip_info *ip_info, const struct packet *packet, bool relayed);

#endif
