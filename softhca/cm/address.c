// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/address.h"

#include <endian.h>
#include <errno.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>

#include "softhca/port/port.h"
#include "util/util.h"

#define SERVICE_PORT_MASK UINT64_C(0xffff)

struct in6_addr host_of_ipv4(in_addr_t ipv4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htobe32(0xffff), ipv4 } };
}

size_t address_size(const void *sockaddr)
{
	sa_family_t family;

	memcpy(&family, sockaddr, sizeof(family));
	switch (family) {
	case AF_INET:
		return sizeof(struct sockaddr_in);
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_IB:
		return sizeof(struct sockaddr_ib);
	default:
		return 0;
	}
}

/* Commands do not align an address for its family, so each is copied. */
union sockaddr_any {
	sa_family_t family;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
	struct sockaddr_ib ib;
};

/* A service ID is a port space and a port (IBA annex A11). An RDMA_PS_IB id may name any space. */
static int parse_service(const struct sockaddr_ib *ib, struct cm_address *address)
{
	static const uint16_t spaces[] = { RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP };
	uint64_t mask = be64toh(ib->sib_sid_mask), service = be64toh(ib->sib_sid) & mask;

	address->port = service & SERVICE_PORT_MASK;
	for (size_t i = 0; i < ARRAY_SIZE(spaces); i++) {
		if ((address->space == RDMA_PS_IB || address->space == spaces[i]) &&
		    (service & ~SERVICE_PORT_MASK) == ((uint64_t)spaces[i] << 16 & mask)) {
			address->space = spaces[i];
			return 0;
		}
	}
	return EPROTONOSUPPORT;
}

int address_parse(const void *sockaddr, uint16_t space, struct cm_address *address)
{
	union sockaddr_any any = { .ib = {} };

	memcpy(&any, sockaddr, address_size(sockaddr));
	*address = (struct cm_address){ .family = any.family, .space = space };
	switch (any.family) {
	case AF_INET:
		address->host = host_of_ipv4(any.ipv4.sin_addr.s_addr);
		address->port = be16toh(any.ipv4.sin_port);
		return 0;
	case AF_INET6:
		address->host = any.ipv6.sin6_addr;
		address->scope = any.ipv6.sin6_scope_id;
		address->port = be16toh(any.ipv6.sin6_port);
		return 0;
	case AF_IB:
		memcpy(&address->host, &any.ib.sib_addr, sizeof(address->host));
		return parse_service(&any.ib, address);
	default:
		return EAFNOSUPPORT;
	}
}

size_t address_format(const struct cm_address *address, void *sockaddr)
{
	union sockaddr_any any = { .ib = { .sib_family = address->family } };

	switch (address->family) {
	case AF_INET:
		any.ipv4.sin_addr.s_addr = address->host.s6_addr32[IPV4_WORD];
		any.ipv4.sin_port = htobe16(address->port);
		break;
	case AF_INET6:
		any.ipv6.sin6_addr = address->host;
		any.ipv6.sin6_scope_id = address->scope;
		any.ipv6.sin6_port = htobe16(address->port);
		break;
	default:
		memcpy(&any.ib.sib_addr, &address->host, sizeof(address->host));
		any.ib.sib_pkey = htobe16(PORT_DEFAULT_PKEY);
		any.ib.sib_sid = htobe64(address_service_id(address));
		any.ib.sib_sid_mask = UINT64_MAX;
	}
	memcpy(sockaddr, &any, address_size(&any));
	return address_size(&any);
}

void address_set_any(struct cm_address *address)
{
	address->host = address->family == AF_INET ? host_of_ipv4(INADDR_ANY) : in6addr_any;
}

void address_set_loopback(struct cm_address *address)
{
	address->host = IN6_IS_ADDR_V4MAPPED(&address->host) ?
				host_of_ipv4(htobe32(INADDR_LOOPBACK)) :
				in6addr_loopback;
}

bool host_is_any(const struct in6_addr *host)
{
	return IN6_IS_ADDR_V4MAPPED(host) ? !host->s6_addr32[IPV4_WORD] :
					    IN6_IS_ADDR_UNSPECIFIED(host);
}

bool host_is_loopback(const struct in6_addr *host)
{
	if (IN6_IS_ADDR_V4MAPPED(host))
		return be32toh(host->s6_addr32[IPV4_WORD]) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(host);
}
