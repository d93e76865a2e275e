// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "librdmacm-ext/link/address.h"

#include <netdb.h>
#include <stdlib.h>

static bool is_port(const char *text)
{
	return *text && !text[strspn(text, "0123456789")] && strtoul(text, NULL, 10) <= UINT16_MAX;
}

/* Prefers IPv4, so that a client of "localhost" finds a server on "0.0.0.0". */
static int resolve(union address *address, const char *host, const char *port)
{
	const struct addrinfo hints = { .ai_flags = AI_PASSIVE | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	struct addrinfo *list, *chosen;
	int error = getaddrinfo(*host ? host : NULL, port, &hints, &list);

	if (error)
		return error == EAI_MEMORY ? ENOMEM : ENXIO;
	for (chosen = list; chosen->ai_family != AF_INET && chosen->ai_next;)
		chosen = chosen->ai_next;
	if (chosen->ai_family != AF_INET)
		chosen = list;
	memset(address, 0, sizeof(*address));
	memcpy(address, chosen->ai_addr, min_u64(chosen->ai_addrlen, sizeof(*address)));
	freeaddrinfo(list);
	return 0;
}

static int parse(union address *address, const char *text, size_t length)
{
	char copy[NI_MAXHOST], *host = copy, *colon;

	if (length >= sizeof(copy))
		return ENAMETOOLONG;
	*(char *)mempcpy(copy, text, length) = '\0';
	if (*host == '[') {
		char *bracket = strchr(++host, ']');

		if (!bracket || (bracket[1] && bracket[1] != ':'))
			return EINVAL;
		*bracket = '\0';
		colon = bracket[1] ? bracket + 1 : NULL;
	} else {
		/* Several colons make an IPv6 address with no port. */
		colon = strchr(host, ':') == strrchr(host, ':') ? strchr(host, ':') : NULL;
	}
	if (!colon)
		return resolve(address, host, "0");
	*colon = '\0';
	return is_port(colon + 1) ? resolve(address, host, colon + 1) : EINVAL;
}

int address_parse(union address *address, const char *text)
{
	return text ? parse(address, text, strlen(text)) : EINVAL;
}

int address_parse_path(union address *address, const char **name, const char *path)
{
	const char *slash = path ? strchr(path, '/') : NULL;

	if (!slash || !slash[1])
		return EINVAL;
	*name = slash + 1;
	if (strlen(*name) > RDMA_SYNC_NAME_MAX)
		return ENAMETOOLONG;
	return parse(address, path, slash - path) ?: address_port(address) ? 0 : EINVAL;
}

bool address_is_wildcard(const union address *address)
{
	return address->any.sa_family == AF_INET ?
		       !address->ipv4.sin_addr.s_addr :
		       IN6_IS_ADDR_UNSPECIFIED(&address->ipv6.sin6_addr);
}
