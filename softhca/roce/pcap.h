/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The file that --pcap names, to which any number of processes add Ethernet frames. The caller
 * must serialize the calls on one struct pcap.
 */
#ifndef SOFTHCA_ROCE_PCAP_H
#define SOFTHCA_ROCE_PCAP_H

#include <stdbool.h>
#include <sys/types.h>

struct pcap {
	int fd;
	off_t whole; /* a record ends here, and all before it are whole */
	bool skips_lock; /* the lock's holder seems to be stopped */
};

/* Makes the file if need be, and opens it close-on-exec. Returns 0, or reports an errno. */
int pcap_open(struct pcap *pcap);

/* Cuts off a record whose writer was killed. Returns 0 or an errno. */
int pcap_repair(struct pcap *pcap);

/* Adds all of it or nothing. Returns 0 or an errno. */
int pcap_append(struct pcap *pcap, const void *frame, size_t size);

#endif
