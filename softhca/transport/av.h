/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Addresses. The fabric is one HCA, so a path leads back to it, to the wire, or nowhere. */
#ifndef SOFTHCA_TRANSPORT_AV_H
#define SOFTHCA_TRANSPORT_AV_H

#include <rdma/ib_user_verbs.h>

#include "softhca/layout/request.h"
#include "softhca/roce/ip.h"

/* On RoCE, an IPv4 group's mapped address counts too. */
bool gid_is_multicast(const uint8_t gid[16]);

/* What a command makes of an address: 0, EINVAL, or ENETUNREACH for a GID that nobody has. */
int path_check(unsigned int device, const struct ib_uverbs_qp_dest *path);

/* Bit n is set if the path leads to device n. */
uint32_t path_devices(const struct ib_uverbs_qp_dest *path);

/* Whether it leads to another host. */
bool path_is_remote(const struct ib_uverbs_qp_dest *path);
struct ip_info path_ip_info(unsigned int device, const struct ib_uverbs_qp_dest *path);

struct ib_uverbs_qp_dest path_of_av(const struct arbel_av *av);

/* The word of the receiver's CQE that says where a message came from. */
uint32_t path_source_word(unsigned int device, const struct ib_uverbs_qp_dest *path);
uint32_t path_remote_source_word(const struct ip_info *ip_info);

/* The header that a datagram's receiver finds: a GRH or, on RoCE, an IP header in its room. */
void path_write_grh(unsigned int device, const struct ib_uverbs_qp_dest *path,
		    const struct request *request, uint8_t grh[GRH_SIZE]);

#endif
