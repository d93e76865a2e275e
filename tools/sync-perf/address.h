/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Hosts as the sync-event calls take them. A host that cannot be found ends the process. */
#ifndef SYNC_PERF_ADDRESS_H
#define SYNC_PERF_ADDRESS_H

#include <net/if.h>
#include <netinet/in.h>

/* Numeric, and in brackets if it is IPv6. */
struct address {
	char text[INET6_ADDRSTRLEN + IF_NAMESIZE + sizeof("[]")];
};

/* As in perftest, a name means its IPv4 address. */
struct address address_of(const char *host);
/* The one of ours that the routing table would send from. */
struct address address_towards(const char *host);

#endif
