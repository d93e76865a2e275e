/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The invariant CRC that ends each packet (IBA A17.3.3). `size` includes it. */
#ifndef SOFTHCA_ROCE_ICRC_H
#define SOFTHCA_ROCE_ICRC_H

#include "softhca/roce/ip.h"

#define ICRC_SIZE 4u

/* `id` is the identification that the IPv4 header will have. */
void icrc_seal(const struct ip_info *ip_info, uint16_t id, uint8_t *packet, size_t size);

/*
 * A socket does not tell IPv4's identification, so this passes a packet that some
 * value would make right. `*id` is a guess on entry, and then that value.
 * The packet has at least a base header, and at most PACKET_MAX_SIZE bytes.
 */
bool icrc_check(const struct ip_info *ip_info, uint16_t *id, const uint8_t *packet, size_t size);

#endif
