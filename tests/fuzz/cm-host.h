/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A host for the connection manager to run on, with no socket, thread or real time:
 * a port, a fabric with one other member, timers, and a wire that leads to the target.
 */
#ifndef TESTS_FUZZ_CM_HOST_H
#define TESTS_FUZZ_CM_HOST_H

#include "softhca/roce/packet.h"

#define HOST_MTU 3 /* 1024 bytes */
#define HOST_SELF 1
#define NEIGHBOUR_SLOT 1

struct in6_addr host_gid(unsigned int host, bool ipv6);

/* Puts the clock, chance and the fabric as they were at first. */
void host_reset(void);
/* Runs the timers that fall due. */
void host_pass_time(uint64_t nanoseconds);
/* No timer runs, and no connection is in the will. */
bool host_is_idle(void);

#endif
