/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* RoCEv2 on the interface that --netdev names, as the rest of the model sees it. */
#ifndef SOFTHCA_WIRE_WIRE_H
#define SOFTHCA_WIRE_WIRE_H

#include "softhca/roce/packet.h"

/* While joining the fabric. Does nothing without --netdev. Returns 0, or reports an errno. */
int wire_open(void);
/* Touches nothing shared, so a forked child uses it too. */
void wire_close(void);

/* Sends one packet, or loses it. The source port is ours to choose. Needs no lock. */
void wire_send(const struct ip_info *ip_info, const struct packet *packet);

/* Passes a packet that has arrived to another member, or loses it. Under the device lock. */
void wire_relay(uint32_t member, const struct ip_info *ip_info, const struct packet *packet);

/* Joins or leaves the IP group, as our QPs have. Under the device lock. Returns 0 or an errno. */
int wire_follow_group(const uint8_t gid[16]);

#endif
