/*
 * The hosts of tests/wire/with-hosts. A program that starts on one runs each case in a new
 * process, and peer_fork() puts the child on host 2, so that the wire lies between the two.
 * A child stays with its parent if that has already used the device.
 */
#ifndef TESTS_SUPPORT_HOST_H
#define TESTS_SUPPORT_HOST_H

#include <stdbool.h>

#include "tests/support/test.h"

#define PEER_HOST 2

/* From 1, or 0 if the program was not started on a host. */
unsigned int this_host(void);

static inline bool between_hosts(void)
{
	return this_host();
}

/* Skips a case whose claim does not hold on a wire. Call it before forking. */
#define skip_between_hosts_if(condition)            \
	do {                                        \
		if (between_hosts() && (condition)) \
			skip();                     \
	} while (0)

/* For a process with one thread that has not used the device. */
void host_enter(unsigned int host);
/* Keeps the fabric that it had. */
void host_enter_network(unsigned int host);

/* A socket of that host, until the test ends. */
int host_socket(unsigned int host, int domain, int type, int protocol);

/* Its IPv4 address, which lasts as long as the test. */
const char *host_address(unsigned int host);

/* The index of the GID that endpoints use: $TEST_GID, or that of the IPv4 address. */
uint8_t host_gid_index(void);

/* Runs "ip" with these words, which must succeed. */
#define run_ip(...) run_program((const char *const[]){ "ip", __VA_ARGS__, NULL })
void run_program(const char *const *words);

#endif
