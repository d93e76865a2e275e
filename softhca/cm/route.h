/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* From addresses to a device and a path: the work of the neighbour tables and of the SA. */
#ifndef SOFTHCA_CM_ROUTE_H
#define SOFTHCA_CM_ROUTE_H

#include <rdma/ib_user_verbs.h>

#include "softhca/cm/protocol.h"

#define ROUTE_HOP_LIMIT 64

/* The device and source GID that an id is bound to. */
struct attachment {
	uint8_t device;
	uint8_t gid_index;
};

/* False unless the address is one of this host's; under --netdev, its interface's or loopback. */
bool route_attach(const struct in6_addr *host, struct attachment *attachment);

/* Whether its port can send and receive. */
bool route_is_up(struct attachment attachment);

/* Whether the address would be reached through --netdev, and not within the fabric. */
bool route_is_remote(const struct in6_addr *host);

/* The local address from which `destination` is reached. False if there is no way to it. */
bool route_choose_source(const struct cm_address *destination, struct in6_addr *source);

/* The hop limit of a RoCE path to `destination`. */
uint8_t route_hop_limit(const struct in6_addr *destination);

/* A path that has only its source. */
struct cm_path route_from(struct attachment source);
/* Gives it a destination that route_choose_source() knows. */
void route_to(struct cm_path *path, const struct in6_addr *destination);
/* The path by which a MAD came, for a request that describes none. */
struct cm_path route_of_arrival(const struct in6_addr *source, const struct in6_addr *destination);
/* The way back along a peer's path. */
struct cm_path route_reverse(struct attachment source, const struct cm_path *path);

struct ib_uverbs_ah_attr route_address_vector(struct attachment source, const struct cm_path *path);

#endif
