// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "link.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#define FIRST_ADDRESS 0xc0000201 /* 192.0.2.1 */
#define PORT 5000

static struct sockaddr_in address_of(unsigned int end)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons(PORT),
		.sin_addr.s_addr = htonl(FIRST_ADDRESS + end),
	};
}

int link_bind(const char *holder, unsigned int end, int type)
{
	struct sockaddr_in address = address_of(end);
	char path[sizeof("/proc/2147483647/ns/net")];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/ns/net", (int)parse_number(holder, 1, INT32_MAX));
	fd = WORKS(open(path, O_RDONLY | O_CLOEXEC));
	WORKS(setns(fd, CLONE_NEWNET));
	close(fd);

	fd = WORKS(socket(AF_INET, type, 0));
	WORKS(bind(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

void link_connect(int fd, unsigned int end)
{
	struct sockaddr_in address = address_of(end);

	WORKS(connect(fd, (struct sockaddr *)&address, sizeof(address)));
}
