/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The file that --pcap names, to which any number of processes add Ethernet frames. */
#ifndef SOFTHCA_PCAP_H
#define SOFTHCA_PCAP_H

#include <stddef.h>

/* Makes it if need be. Returns a close-on-exec descriptor, or reports a negative errno. */
int pcap_open(void);

void pcap_append(int fd, const void *frame, size_t size);

#endif
