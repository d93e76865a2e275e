// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "tools/sync-perf/address.h"

#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Connecting a datagram socket needs some port, but sends nothing to it. */
#define ANY_SERVICE "9"

static struct addrinfo *resolve(const char *host)
{
	struct addrinfo hints = {
		.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET,
		.ai_flags = strchr(host, ':') ? AI_NUMERICHOST : 0,
		.ai_socktype = SOCK_DGRAM,
	};
	struct addrinfo *found;
	int error = getaddrinfo(host, ANY_SERVICE, &hints, &found);

	if (error)
		errx(EXIT_FAILURE, "'%s' is not a host name or an address: %s", host,
		     gai_strerror(error));
	return found;
}

static struct address format(const struct addrinfo *info)
{
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE];
	struct address address;
	int error = getnameinfo(info->ai_addr, info->ai_addrlen, host, sizeof(host), NULL, 0,
				NI_NUMERICHOST);

	if (error)
		errx(EXIT_FAILURE, "cannot write an address: %s", gai_strerror(error));
	snprintf(address.text, sizeof(address.text), info->ai_family == AF_INET6 ? "[%s]" : "%s",
		 host);
	return address;
}

struct address address_of(const char *host)
{
	struct addrinfo *info = resolve(host);
	struct address address = format(info);

	freeaddrinfo(info);
	return address;
}

struct address address_towards(const char *host)
{
	struct addrinfo *info = resolve(host);
	int fd = socket(info->ai_family, info->ai_socktype, 0);
	struct address address;

	if (fd < 0 || connect(fd, info->ai_addr, info->ai_addrlen) ||
	    getsockname(fd, info->ai_addr, &info->ai_addrlen))
		err(EXIT_FAILURE, "no route to '%s'", host);
	close(fd);
	address = format(info);
	freeaddrinfo(info);
	return address;
}
