/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Plain sockets at the two ends of the link that driver/link.py makes. */
#ifndef BENCH_LINK_H
#define BENCH_LINK_H

#include "program.h"

/* Enters the network namespace of process `holder`, and returns a socket bound to end 0 or 1. */
int link_bind(const char *holder, unsigned int end, int type);

void link_connect(int fd, unsigned int end);

#endif
