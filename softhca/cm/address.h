/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One form for the three families of socket address that name an end of a connection. */
#ifndef SOFTHCA_CM_ADDRESS_H
#define SOFTHCA_CM_ADDRESS_H

#include <infiniband/ib.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IPV4_WORD 3 /* of a mapped address */

struct cm_address {
	struct in6_addr host; /* as a GID has it, so IPv4 is mapped */
	uint32_t scope;
	uint16_t family; /* AF_UNSPEC until there is an address */
	uint16_t space; /* enum rdma_ucm_port_space */
	uint16_t port; /* host-endian */
};

/* The size of a socket address of that family, or 0 if it is not one of the three. */
size_t address_size(const void *sockaddr);

/* `space` is the id's; an AF_IB address may choose another. Returns 0 or an errno. */
int address_parse(const void *sockaddr, uint16_t space, struct cm_address *address);

/* Fills in a zeroed socket address, and returns its size. */
size_t address_format(const struct cm_address *address, void *sockaddr);

/* Each replaces the host, and keeps the family and the port. */
void address_set_any(struct cm_address *address);
void address_set_loopback(struct cm_address *address);

struct in6_addr host_of_ipv4(in_addr_t ipv4);
bool host_is_any(const struct in6_addr *host);
bool host_is_loopback(const struct in6_addr *host);

static inline uint64_t address_service_id(const struct cm_address *address)
{
	return (uint64_t)address->space << 16 | address->port;
}

#endif
