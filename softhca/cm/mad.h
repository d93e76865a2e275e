/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * QP1: how the connection manager's messages travel between hosts. They may be lost,
 * repeated or forged. Everything is under the device lock.
 */
#ifndef SOFTHCA_CM_MAD_H
#define SOFTHCA_CM_MAD_H

#include "softhca/cm/transport.h"
#include "softhca/roce/packet.h"

/* Any member may be given any packet for QP1. One that it has passed on arrives `relayed`. */
void mad_receive(const struct ip_info *ip_info, const struct packet *packet, bool relayed);

void mad_send(const struct cm_transport *transport, const struct cm_message *message);

/* Shows --pcap a message on a local transport, as it would look on the wire. */
void mad_capture(const struct cm_transport *transport, const struct cm_message *message);

#endif
